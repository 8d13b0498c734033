"""Families of events beyond the scheduler's. Each is a module that knows no other.

A family says what `record --with` adds (`RECORDED`), which fields of a recording's tracepoints to
keep and how they pair into spans (`rules`), and what its spans are called (`NAMERS`).
"""

from collections.abc import Sequence
from functools import lru_cache

from perf_parsers.model.wishes import CALL_ARGUMENTS, Wish
from perf_tui.families import block, custom, irq, lock, memory, syscall, timer
from perf_tui.families.custom import SpanRule
from perf_tui.families.rules import Namer
from perf_tui.index.series import ARGUMENTS, Series

# By their names in `--with`.
FAMILIES = {
    **{"syscalls": syscall, "disk": block, "locks": lock},
    **{"irqs": irq, "memory": memory, "timers": timer},
}
NAMERS: dict[Series, Namer] = {
    series: namer for each in (*FAMILIES.values(), custom) for series, namer in each.NAMERS.items()
}
SPAN_KINDS = (*dict.fromkeys(series.kind for series in NAMERS), custom.KIND)


class Wishlist:
    """Of one load. A pipe describes its events bit by bit, so a series keeps its first number."""

    def __init__(self, own: Sequence[SpanRule] = ()) -> None:
        self.series: list[Series] = []
        self.series.insert(CALL_ARGUMENTS, ARGUMENTS)
        self.wishes = lru_cache(maxsize=4)(self._wishes)
        self._own = own

    def _wishes(self, tracepoints: tuple[str, ...]) -> list[Wish]:
        events = {name: number for number, name in enumerate(tracepoints) if name}
        rules = [rule for family in FAMILIES.values() for rule in family.rules(events)]
        rules += custom.rules(events, self._own)
        self.series += dict.fromkeys(r.series for r in rules if r.series not in self.series)
        return [
            Wish(events[tracepoint], self.series.index(series), *rest)
            for series, tracepoint, *rest in rules
        ]
