"""Each thread's time by state and its counts of switches and delays, for any selection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from perf_parsers.columns import Column, run_starts, shifted
from perf_parsers.limits import MAX_TIME
from perf_tui.analysis.accumulate import accumulate
from perf_tui.analysis.delays import delays_at, delays_in
from perf_tui.analysis.selection import Selection
from perf_tui.index.segment import Intervals, Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import Edge, State

_EDGES = State.COUNT
_DELAYS = _EDGES + Edge.COUNT
_DELAY_TOTAL, _ABSENCES, _OPEN_WAIT, _SUM_COUNT = range(_DELAYS + 1, _DELAYS + 5)
_NO_SWITCH = -2


@dataclass(frozen=True, eq=False, repr=False)
class Totals:
    """A row for each of `threads`. After a merge, for each thread of the snapshot."""

    threads: Column
    sums: Column
    worst: Column  # the longest delay, or -1
    worst_end: Column
    last_cpu: Column

    @property
    def states(self) -> Column:
        return self.sums[:, :_EDGES]

    @property
    def edges(self) -> Column:
        return self.sums[:, _EDGES:_DELAYS]

    @property
    def delays(self) -> Column:
        return self.sums[:, _DELAYS]

    @property
    def delay_total(self) -> Column:
        return self.sums[:, _DELAY_TOTAL]

    @property
    def absences(self) -> Column:
        return self.sums[:, _ABSENCES]

    @property
    def open_wait(self) -> Column:
        return self.sums[:, _OPEN_WAIT]


def totals(snapshot: Snapshot, selection: Selection) -> Totals:
    """For every thread, in the selected time and CPUs.

    States are cut to the range. A delay belongs, whole, to the range in which it ends, and a wait
    that is still going on at the range's end is open.
    """
    limits, cpus = selection.limits(snapshot), selection.cpus
    kept: dict[object, Totals] = snapshot.memo("totals", dict)
    if (found := kept.get((limits, cpus))) is None:
        if len(kept) > 8:
            kept.clear()
        merge = partial(_merge, count=len(snapshot.threads))
        if limits == (0, MAX_TIME):
            part = partial(whole_segment, cpus=cpus)  # for all CPUs, loading has worked ahead
            found = accumulate(snapshot, "totals", cpus, part, merge, is_heavy=bool(cpus))
        else:
            found = merge(list(_parts(snapshot, limits, cpus)))
        kept[limits, cpus] = found
    return found


def whole_segment(segment: Segment, cpus: tuple[int, ...] = ()) -> Totals:
    compute = partial(_summarize, segment, None, (0, MAX_TIME), cpus)
    return segment.memo(("totals", bool(cpus)), compute, cpus)


def carried_rows(segment: Segment) -> Column:
    """The intervals that began before the segment did."""
    return segment.memo("carried", lambda: np.flatnonzero(segment.intervals.start < segment.begin))


def continues_absence(segment: Segment) -> Column:
    """A mask of the woken intervals that follow their own sleep."""
    spans = segment.intervals
    mask: Column = (spans.edge == Edge.WAKE) & shifted(State.is_off_cpu(spans.state), -1)
    mask[segment.bounds[:-1]] = False
    return mask


def on_cpus(spans: Intervals, is_open: bool, cpus: tuple[int, ...]) -> Column:
    """A wait belongs to the CPU that ended it, and anything else to the one where it began."""
    ended_there = State.is_runnable(spans.state) & (not is_open)
    return np.isin(np.where(ended_there, spans.end_cpu, spans.cpu), cpus)


def _parts(snapshot: Snapshot, limits: tuple[int, int], cpus: tuple[int, ...]) -> Iterator[Totals]:
    first, last = limits
    for segment in snapshot.segments[snapshot.first_segment_from(first) :]:
        rows = carried_rows(segment)
        starts = segment.intervals.start[rows]
        if segment.begin > last:
            if len(rows := rows[starts <= last]):
                yield _summarize(segment, rows, limits, cpus)
        elif first < max(segment.begin, 1) and segment.end <= last:
            yield whole_segment(segment, cpus)
            # Swap the few intervals that reach back out of the range for their clipped selves.
            if len(early := rows[starts <= first]):
                rows = rows[np.isin(segment.owners(rows), segment.owners(early), kind="table")]
                clipped = _summarize(segment, rows, limits, cpus)
                unclipped = _summarize(segment, rows, (0, MAX_TIME), cpus)
                no_cpu = np.full(len(clipped.threads), _NO_SWITCH)
                yield replace(clipped, sums=clipped.sums - unclipped.sums, last_cpu=no_cpu)
        else:
            yield _summarize(segment, None, limits, cpus)


def _summarize(
    segment: Segment, rows: Column | None, limits: tuple[int, int], cpus: tuple[int, ...]
) -> Totals:
    spans, threads, bounds = segment.intervals, segment.threads, segment.bounds
    continues = continues_absence(segment)
    if rows is not None:
        spans, continues, owners = spans[rows], continues[rows], segment.owners(rows)
        bounds = np.append(np.flatnonzero(run_starts(owners)), len(rows))
        threads = owners[bounds[:-1]]
    count, starts = len(threads), bounds[:-1]
    sums = np.zeros((count, _SUM_COUNT), np.int64)
    if not count:
        return Totals(threads, sums, *np.zeros((3, 0), np.int64))

    first, last = limits
    length, edge, is_waiting = spans.length, spans.edge, State.is_runnable(spans.state)
    is_absent = State.is_off_cpu(spans.state)
    never = np.zeros(len(spans), bool)
    is_open, is_delay = (is_waiting, never) if segment.is_open else (never, is_waiting)
    if limits != (0, MAX_TIME):
        start, end = spans.start, spans.end
        length = (np.minimum(end, last) - np.maximum(start, first)).clip(0)
        edge = np.where((start > first) & (start <= last), edge, np.uint8(Edge.COUNT))
        is_delay = is_delay & (end > first) & (end <= last)
        is_open = is_waiting & (start <= last) & (end > first) & (is_open | (end > last))
        is_absent &= (length > 0) | (edge != Edge.COUNT)
        continues = continues & (start > first)
    if cpus:
        there = on_cpus(spans, segment.is_open, cpus)
        edge = np.where(np.isin(spans.cpu, cpus), edge, np.uint8(Edge.COUNT))
        length = length * there
        is_delay, is_open, is_absent = is_delay & there, is_open & there, is_absent & there

    keys = np.repeat(np.arange(count) * (Edge.COUNT + 1), np.diff(bounds))
    by_state = np.zeros(count * (Edge.COUNT + 1), np.int64)
    np.add.at(by_state, keys + spans.state, length)
    sums[:, :_EDGES] = by_state.reshape(count, -1)[:, : State.COUNT]
    keys += edge
    sums[:, _EDGES:_DELAYS] = np.bincount(keys, minlength=len(by_state)).reshape(count, -1)[:, :-1]
    sums[:, _ABSENCES] = np.add.reduceat(is_absent & ~continues, starts, dtype=np.int32)
    waiting = is_open.nonzero()[0]
    waited = np.minimum(spans.start[waiting] + spans.length[waiting], last) - spans.start[waiting]
    sums[bounds.searchsorted(waiting, "right") - 1, _OPEN_WAIT] = waited

    worst, worst_end = np.full(count, -1), np.zeros(count, np.int64)
    is_whole = rows is None and limits == (0, MAX_TIME) and not cpus
    delays = is_delay.nonzero()[0]
    lengths, places = delays_in(segment, delays) if is_whole else delays_at(spans, delays, bounds)
    sums[:, _DELAYS] = np.diff(places)
    if len(delayed := np.flatnonzero(sums[:, _DELAYS])):
        places = places[delayed]
        sums[delayed, _DELAY_TOTAL] = np.add.reduceat(lengths, places, dtype=np.int64)
        worst[delayed] = longest = np.maximum.reduceat(lengths, places)
        peaks = (lengths == np.repeat(longest, sums[delayed, _DELAYS])).nonzero()[0]
        worst_end[delayed] = spans.start[delays[peaks[peaks.searchsorted(places)]]] + longest

    if limits == (0, MAX_TIME) and not cpus and not segment.is_open:
        latest = bounds[1:] - 1 - (edge[bounds[1:] - 1] == Edge.WAKE)  # two are never in a row
    else:
        switches = np.flatnonzero(edge < Edge.WAKE)
        latest = np.append(switches, -1)[switches.searchsorted(bounds[1:]) - 1]
    last_cpu = np.where((latest >= starts) & (latest < bounds[1:]), spans.cpu[latest], _NO_SWITCH)
    return Totals(threads, sums, worst, worst_end, last_cpu)


def _merge(parts: Sequence[Totals], count: int) -> Totals:
    sums = np.zeros((count, _SUM_COUNT), np.int64)
    worst, worst_end = np.full(count, -1), np.zeros(count, np.int64)
    last_cpu = np.full(count, _NO_SWITCH)
    for part in parts:
        if len(part.threads) > count:  # merged for a provisional snapshot that had more threads
            part = Totals(*(values[:count] for values in vars(part).values()))
        low, high = part.threads[[0, -1]].tolist() if len(part.threads) else (0, -1)
        is_run = high - low + 1 == len(part.threads)  # a slice is three times as fast
        sums[slice(low, high + 1) if is_run else part.threads] += part.sums
        worse = np.flatnonzero(part.worst > worst[part.threads])
        worst[part.threads[worse]] = part.worst[worse]
        worst_end[part.threads[worse]] = part.worst_end[worse]
        switched = part.last_cpu != _NO_SWITCH
        last_cpu[part.threads[switched]] = part.last_cpu[switched]
    return Totals(np.arange(count), sums, worst, worst_end, last_cpu)
