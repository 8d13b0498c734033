"""Individual delays, and their exact percentiles."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, bounds_of, spans
from perf_parsers.limits import MAX_TIME
from perf_tui.analysis.accumulate import accumulate, on_both_cores
from perf_tui.analysis.sched.ranks import Runs, exact_percentiles, nearest_rank
from perf_tui.analysis.sched.scanning import pick_waits
from perf_tui.analysis.selection import Selection
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State

_TAIL_SHARE = 25  # a running p99 keeps one delay in so many, four times what it needs


class Delays(NamedTuple):
    """Some of a segment's delays."""

    lengths: Column
    bounds: Column  # of each thread's rows


def delays_in(segment: Segment) -> Delays:
    def find() -> Delays:
        spans, bounds = segment.intervals, segment.bounds * (not segment.is_open)
        every = spans.unwidened("length")
        lengths = np.empty(np.count_nonzero(State.is_runnable(spans.state)) + 1, every.dtype)
        bounds = np.asarray(pick_waits(bounds.data, spans.state.data, every.data, lengths.data))
        lengths = lengths[: bounds[-1]]
        is_small = lengths.max(initial=0) < 1 << 31  # nearly always, and it halves what is kept
        if is_small and lengths.itemsize == 4:
            return Delays(lengths.view(np.int32), bounds)
        return Delays(lengths.astype(np.int32 if is_small else np.int64), bounds)

    return segment.memo("delays", find)


def prepare_delays(snapshot: Snapshot) -> None:
    """Finds them now, so that no frame has to."""
    for segment in snapshot.segments:
        delays_in(segment)


def _rows(segment: Segment) -> Column:
    states = segment.intervals.state[: 0 if segment.is_open else None]
    return np.flatnonzero(State.is_runnable(states))


def _pick(
    segment: Segment, threads: Column, limits: tuple[int, int], cpus: tuple[int, ...]
) -> Delays:
    """The delays that end in this time, on these CPUs, of threads in ascending order."""
    lengths, bounds = delays_in(segment)
    chosen: slice | Column
    if len(threads) == 1:
        place = segment.place_of(int(threads[0]))
        first, stop = (0, 0) if place is None else bounds[place : place + 2].tolist()
        chosen, bounds = slice(first, stop), np.array([0, stop - first])
    else:
        firsts, stops = (bounds[segment.threads.searchsorted(n)] for n in (threads, threads + 1))
        bounds = bounds_of(stops - firsts)
        chosen = slice(None) if bounds[-1] == len(lengths) else spans(firsts, stops - firsts)
    lengths = lengths[chosen]
    if len(lengths) and (cpus or max(segment.begin, 1) <= limits[0] or segment.end > limits[1]):
        rows = segment.memo("delay rows", lambda: _rows(segment).astype(np.int32))[chosen]
        ends = segment.intervals.take("start", rows) + lengths
        is_kept = (ends > limits[0]) & (ends <= limits[1])
        if cpus:
            is_kept &= np.isin(segment.intervals.take("end_cpu", rows), cpus)
        kept = is_kept.nonzero()[0]
        return Delays(lengths.take(kept), kept.searchsorted(bounds))
    return Delays(lengths, bounds)


def percentiles(
    snapshot: Snapshot, selection: Selection, group_of: Column, percents: Sequence[int]
) -> Column:
    """A row for each percent and a column for each group; -1 for a group with no delay.

    `group_of` has each thread's group, or -1.
    """
    limits, threads = selection.limits(snapshot), np.flatnonzero(group_of >= 0)
    groups = group_of[threads]

    def runs(segment: Segment) -> Runs:
        lengths, bounds = _pick(segment, threads, limits, selection.cpus)
        return Runs(lengths, groups, np.diff(bounds))

    parts = on_both_cores(runs, snapshot.segments_during(*limits), is_heavy=True)
    return exact_percentiles(parts, int(group_of.max(initial=-1)) + 1, percents)


class _Tail(NamedTuple):
    """The longest of some delays: all that are longer than `floor`, and maybe more."""

    total: int
    floor: int
    longest: Column


def _merge_tails(tails: Sequence[_Tail]) -> _Tail:
    total, floor = sum(tail.total for tail in tails), max(tail.floor for tail in tails)
    longest = np.concatenate([tail.longest for tail in tails])
    if (dropped := len(longest) - max(total // _TAIL_SHARE, 64)) > len(longest) // 4:
        longest = np.partition(longest, dropped)
        floor, longest = max(floor, int(longest[dropped])), longest[dropped:].copy()
    return _Tail(total, floor, longest)


def p99(snapshot: Snapshot, selection: Selection, threads: Column) -> int:
    """Of one row of the table; -1 if it has no delay. On a live recording it costs what is new."""
    limits = selection.limits(snapshot)
    pick = partial(_pick, threads=threads, limits=limits, cpus=selection.cpus)
    if limits == (0, MAX_TIME):
        name, key = f"p99 of {threads[0]}", (threads.tobytes(), selection.cpus)
        tail = accumulate(
            snapshot, name, key, lambda s: _whole(pick(s).lengths), _merge_tails, is_heavy=False
        )
        place = int(nearest_rank(tail.total, 99)) - (tail.total - len(tail.longest))
        if place >= 0 and (value := int(np.partition(tail.longest, place)[place])) >= tail.floor:
            return value
        snapshot.carried.pop(name, None)
    found = [pick(segment).lengths for segment in snapshot.segments_during(*limits)]
    parts = [Runs(each, np.zeros(1, np.int64), np.array([len(each)])) for each in found]
    return int(exact_percentiles(parts, 1, [99])[0, 0])


def _whole(lengths: Column) -> _Tail:
    return _Tail(len(lengths), -1, lengths)
