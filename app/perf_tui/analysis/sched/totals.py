"""Each thread's time by state and its counts of switches and delays, for any selection."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from perf_parsers.columns import Column, run_starts, shifted
from perf_parsers.limits import MAX_TIME
from perf_parsers.quick_start import frozen_record
from perf_tui.analysis.accumulate import accumulate
from perf_tui.analysis.sched.summing import Cut, add_up
from perf_tui.analysis.sched.sums import NO_SWITCH, Sum
from perf_tui.analysis.selection import Selection, listed_threads
from perf_tui.index.segment import Intervals, Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import Edge, State


@frozen_record
class Totals:
    """A row for each of `threads`. After a merge, for each thread of the snapshot."""

    threads: Column
    sums: Column
    worst: Column  # the longest delay, or -1
    worst_end: Column
    last_cpu: Column

    @property
    def states(self) -> Column:
        return self.sums[:, Sum.STATES : Sum.STATES + State.COUNT]

    @property
    def edges(self) -> Column:
        return self.sums[:, Sum.EDGES : Sum.EDGES + Edge.COUNT]

    @property
    def delays(self) -> Column:
        return self.sums[:, Sum.DELAYS]

    @property
    def delay_total(self) -> Column:
        return self.sums[:, Sum.DELAY_TOTAL]

    @property
    def absences(self) -> Column:
        return self.sums[:, Sum.ABSENCES]

    @property
    def open_wait(self) -> Column:
        return self.sums[:, Sum.OPEN_WAIT]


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
        merge = partial(_merge, count=snapshot.tasks.count)
        if limits == (0, MAX_TIME):
            part = partial(whole_segment, cpus=cpus)
            found = accumulate(snapshot, "totals", cpus, part, merge)
        else:
            found = merge(list(_parts(snapshot, limits, cpus)))
        kept[limits, cpus] = found
    return found


def interval_counts(snapshot: Snapshot) -> Column:
    """By thread. Each begins with an edge."""
    every = totals(snapshot, Selection())
    return np.asarray(snapshot.memo("intervals", lambda: every.edges.sum(axis=1)))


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


def selected_intervals(
    snapshot: Snapshot, selection: Selection
) -> Iterator[tuple[Column, Intervals, bool]]:
    """Those that `totals` counts, uncut: their threads, themselves, and whether they have ended."""
    first, last = selection.limits(snapshot)
    listed = listed_threads(snapshot, selection) & snapshot.can.states
    for segment in snapshot.segments[snapshot.first_segment_from(first) :]:
        every, owners = segment.intervals, segment.owners()
        wanted = listed[owners] & (every.end > first) & (every.start <= last)
        wanted &= every.edge != Edge.DEATH
        if selection.cpus:
            wanted &= on_cpus(every, segment.is_open, selection.cpus)
        if wanted.any():
            yield owners[wanted], every[wanted], not segment.is_open


def _parts(snapshot: Snapshot, limits: tuple[int, int], cpus: tuple[int, ...]) -> Iterator[Totals]:
    first, last = limits
    for segment in snapshot.segments[snapshot.first_segment_from(first) :]:
        rows = carried_rows(segment)
        starts = segment.intervals.take("start", rows)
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
                no_cpu = np.full(len(clipped.threads), NO_SWITCH)
                yield replace(clipped, sums=clipped.sums - unclipped.sums, last_cpu=no_cpu)
        else:
            yield _summarize(segment, None, limits, cpus)


def _summarize(
    segment: Segment, rows: Column | None, limits: tuple[int, int], cpus: tuple[int, ...]
) -> Totals:
    spans, threads, bounds = segment.intervals, segment.threads, segment.bounds
    if rows is not None:
        spans, owners = spans[rows], segment.owners(rows)
        bounds = np.append(np.flatnonzero(run_starts(owners)), len(rows))
        threads = owners[bounds[:-1]]
    cut = None
    if cpus or limits != (0, MAX_TIME):
        cut = Cut(-1 if limits == (0, MAX_TIME) else limits[0], limits[1], cpus)
        cut.use(spans.start.data, spans.cpu.data, spans.end_cpu.data)
    sums = np.zeros((len(threads), Sum.WIDTH), np.int64)
    if len(threads):
        columns = (bounds.data, spans.state.data, spans.edge.data, spans.unwidened("length").data)
        add_up(*columns, segment.is_open, cut, sums.ravel().data)
    worst, switch = sums[:, Sum.WORST_ROW], sums[:, Sum.LAST_SWITCH_ROW]
    length, start = (spans.take(name, worst.clip(0)) for name in ("length", "start"))
    return Totals(
        threads,
        sums[:, : Sum.COUNT],
        np.where(worst < 0, -1, length),
        np.where(worst < 0, 0, start + length),
        np.where(switch < 0, NO_SWITCH, spans.take("cpu", switch.clip(0))).astype(np.int64),
    )


def _merge(parts: Sequence[Totals], count: int) -> Totals:
    sums = np.zeros((count, Sum.COUNT), np.int64)
    worst, worst_end = np.full(count, -1), np.zeros(count, np.int64)
    last_cpu = np.full(count, NO_SWITCH)
    for part in parts:
        if len(part.threads) > count:  # merged for a provisional snapshot that had more threads
            part = Totals(*(values[:count] for values in vars(part).values()))
        low, high = part.threads[[0, -1]].tolist() if len(part.threads) else (0, -1)
        is_run = high - low + 1 == len(part.threads)  # a slice is three times as fast
        sums[slice(low, high + 1) if is_run else part.threads] += part.sums
        worse = np.flatnonzero(part.worst > worst[part.threads])
        worst[part.threads[worse]] = part.worst[worse]
        worst_end[part.threads[worse]] = part.worst_end[worse]
        switched = part.last_cpu != NO_SWITCH
        last_cpu[part.threads[switched]] = part.last_cpu[switched]
    return Totals(np.arange(count), sums, worst, worst_end, last_cpu)
