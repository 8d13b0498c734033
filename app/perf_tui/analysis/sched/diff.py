"""Two recordings side by side, by thread name."""

from collections.abc import Mapping
from typing import NamedTuple

from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State

TIME_FIGURES = ("max", "p99", "p50", "avg")
FIGURES = (*TIME_FIGURES, "switches", "preempts", "offcpu")


class Side(NamedTuple):
    """All threads of one name in one recording."""

    table: LatencyTable
    row: int
    seconds: float  # of the selected time, so that recordings of different lengths compare

    def figure(self, name: str) -> float | None:
        """Times are ns, switches and preempts are per second, and offcpu is a percentage."""
        table, row = self.table, self.row
        if name in ("switches", "preempts"):
            count = (table.switches if name == "switches" else table.preempts)[row]
            can = table.snapshot.can
            is_known = self.seconds and can.states and (can.tells_kinds or name == "switches")
            return float(count / self.seconds) if is_known else None
        if name == "offcpu":
            off = table.states[row, State.OFF_CPU].sum()
            total = off + table.states[row, State.RUNNING]
            return float(100 * off / total) if total and table.snapshot.can.tells_kinds else None
        value = {
            "max": max(table.worst[row], table.open_wait[row]),  # starving for good is worse
            "p50": table.p50_and_p99[0, row],
            "p99": table.p50_and_p99[1, row],
            "avg": table.average[row],
        }[name]
        return None if value < 0 else int(value)


class Pair(NamedTuple):
    comm: str
    old: Side | None
    new: Side | None

    def rise(self, name: str) -> float | None:
        """None unless both sides have the name. Having no delay counts as a delay of 0."""
        if self.old is None or self.new is None:
            return None
        old, new = self.old.figure(name), self.new.figure(name)
        if name in TIME_FIGURES and self.old.table.snapshot.can.tells_kinds and new is not None:
            old = old or 0
        return None if old is None or new is None else new - old


def compare(old: tuple[Snapshot, Selection], new: tuple[Snapshot, Selection]) -> list[Pair]:
    """The greatest rise of the maximum first; then the names on one side only."""
    before, after = sides_of(*old), sides_of(*new)
    pairs = [Pair(name, before.get(name), after.get(name)) for name in sorted({*before, *after})]

    def rank(pair: Pair) -> tuple[int, float]:
        if pair.old and pair.new:
            return 0, -(pair.rise("max") or 0)
        side = pair.new or pair.old
        assert side
        return 1 if pair.new else 2, -(side.figure("max") or 0)

    return sorted(pairs, key=rank)


def sides_of(
    snapshot: Snapshot, selection: Selection, grouping: str = "name"
) -> Mapping[str, Side]:
    table = LatencyTable(snapshot, selection, grouping)
    start, end = selection.span(snapshot)
    return {name: Side(table, row, (end - start) / 1e9) for row, name in enumerate(table.names)}
