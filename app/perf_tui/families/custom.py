"""The user's own spans: a probe with its return probe, and any two events that `--span` names."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from perf_parsers.model.info import TraceInfo
from perf_parsers.model.wishes import Role
from perf_tui.families.rules import Events, Namer, Rule, pair
from perf_tui.index.series import Repeat, Scope, Series

KIND = "custom"
MOST_RULES = 64
BY_CPU = "cpu"
PROBE = Series("probe", repeat=Repeat.NESTS)

_RETURN = "__return"  # which `perf probe` adds to the name of a return probe

NAMERS: dict[Series, Namer] = {
    PROBE: lambda label, names: names.tracepoint(label).partition(":")[2]
}


class SpanRule(NamedTuple):
    name: str
    begin: str  # an event, with or without its system; globs work
    end: str
    key: str = ""  # a field, or BY_CPU; with none, a span ends in the thread in which it began

    @property
    def series(self) -> Series:
        scope = {"": Scope.THREAD, BY_CPU: Scope.CPU}.get(self.key, Scope.MACHINE)
        return Series(KIND, scope, Repeat.NESTS, self.name)

    @property
    def field(self) -> str:
        return "" if self.key == BY_CPU else self.key


def matching(pattern: str, tracepoints: Sequence[str]) -> list[str]:
    pattern = pattern.removeprefix("%")  # as perf marks an SDT event
    return [n for n in tracepoints if fnmatchcase(n, pattern if ":" in pattern else f"*:{pattern}")]


def span_rule_problem(recording: TraceInfo, own: Sequence[SpanRule]) -> str:
    """Why a rule cannot be followed; empty if all can."""
    fields = {event.tracepoint: event.fields for event in recording.events if event.is_readable}
    for rule, pattern in [(each, side) for each in own for side in (each.begin, each.end)]:
        if not (names := matching(pattern, list(fields))):
            return f"--span {rule.name}: no tracepoint {pattern} was recorded. See: perf-tui info"
        for name in names if rule.field else ():
            if not set(rule.field.split("|")) & set(fields[name]):
                known = ", ".join(each for each in fields[name] if not each.startswith("common_"))
                return f"--span {rule.name}: {name} has no field {rule.field}, only: {known}"
    return ""


def rules(events: Events, own: Sequence[SpanRule]) -> Iterator[Rule]:
    for name, number in events.items():
        yield from pair(events, PROBE, name, name + _RETURN, number, number)
    for rule in own:
        ends, begins = (matching(pattern, list(events)) for pattern in (rule.end, rule.begin))
        if begins and ends:  # ends come first, so that one event can end a span and begin the next
            yield from (Rule(rule.series, name, Role.END, rule.field) for name in ends)
            yield from (Rule(rule.series, name, Role.BEGIN, rule.field) for name in begins)
