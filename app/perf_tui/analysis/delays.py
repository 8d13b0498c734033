"""Individual delays, and their exact percentiles."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, bounds_of, spans
from perf_parsers.limits import MAX_TIME
from perf_tui.analysis.accumulate import accumulate
from perf_tui.analysis.selection import Selection
from perf_tui.index.segment import Intervals, Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State

_WORTH_SELECTING, _MOST_SELECTIONS = 50_000, 16  # a large group needs no sort
_TAIL_SHARE = 25  # a running p99 keeps one delay in so many, four times what it needs


class SegmentDelays(NamedTuple):
    rows: Column
    lengths: Column
    bounds: Column  # of each of the segment's threads


def delays_at(intervals: Intervals, is_delay: Column, bounds: Column) -> SegmentDelays:
    rows = is_delay.nonzero()[0]
    lengths = intervals.length.take(rows)
    if lengths.max(initial=0) < 1 << 31:  # nearly always, and it halves what is kept
        lengths = lengths.astype(np.int32)
    return SegmentDelays(rows.astype(np.int32), lengths, rows.searchsorted(bounds))


def delays_in(segment: Segment) -> SegmentDelays:
    def find() -> SegmentDelays:
        states = segment.intervals.state[: 0 if segment.is_open else None]
        return delays_at(segment.intervals, State.is_runnable(states), segment.bounds)

    return segment.memo("delays", find)


class Picked(NamedTuple):
    segment: Segment
    rows: Column
    lengths: Column


def pick_delays(snapshot: Snapshot, selection: Selection, threads: Column) -> list[Picked]:
    """The delays of these threads that end in the selected time, on the selected CPUs."""
    limits = selection.limits(snapshot)
    pick = partial(_pick, threads=threads, limits=limits, cpus=selection.cpus)
    return list(map(pick, snapshot.segments_during(*limits)))


def _pick(
    segment: Segment, threads: Column, limits: tuple[int, int], cpus: tuple[int, ...]
) -> Picked:
    delays = delays_in(segment)
    chosen: slice | Column = slice(0, 0)
    if len(threads) == 1:
        if (place := segment.place_of(int(threads[0]))) is not None:
            chosen = slice(delays.bounds[place], delays.bounds[place + 1])
    elif (wanted := np.isin(segment.threads, threads, kind="table")).all():
        chosen = slice(None)
    else:
        chosen = spans(delays.bounds[:-1][wanted], np.diff(delays.bounds)[wanted])
    rows, lengths = delays.rows[chosen], delays.lengths[chosen]
    if len(rows) and (cpus or segment.begin < limits[0] or segment.end > limits[1]):
        ends = segment.intervals.start[rows] + lengths
        kept = (ends >= limits[0]) & (ends <= limits[1])
        if cpus:
            kept &= np.isin(segment.intervals.end_cpu[rows], cpus)
        rows, lengths = rows[kept], lengths[kept]
    return Picked(segment, rows, lengths)


def _rank(count: Column | int, percent: int) -> Column:
    """Nearest rank, from 0."""
    return np.asarray((count * percent + 99) // 100 - 1)


def percentiles(
    snapshot: Snapshot,
    selection: Selection,
    group_of: Column,
    sizes: Column,
    percents: Sequence[int],
) -> Column:
    """A row for each percent and a column for each group; -1 for a group with no delay.

    `group_of` has each thread's group, or -1, and `sizes` each group's count of delays.
    """
    count = int(group_of.max(initial=-1)) + 1
    found, group_of = np.full((len(percents), count), -1), group_of.copy()
    for group in np.flatnonzero(sizes >= max(sizes.sum() // _MOST_SELECTIONS, _WORTH_SELECTING)):
        members = np.flatnonzero(group_of == group)
        found[:, group], group_of[members] = _select(snapshot, selection, members, percents), -1
    parts = pick_delays(snapshot, selection, np.flatnonzero(group_of >= 0))
    bits = max((int(part.lengths.max(initial=0)) for part in parts), default=0).bit_length()
    dropped = max(bits + count.bit_length() - 62, 0)  # only for delays of years
    counts, done = np.zeros(count, np.int64), 0
    # One plain sort of the group and the length together is many times faster than a lexsort.
    keys = np.empty(sum(len(part.rows) for part in parts), np.int64)
    for part in parts:
        per_thread = np.diff(part.rows.searchsorted(part.segment.bounds.astype(part.rows.dtype)))
        groups, own = group_of[part.segment.threads], keys[done : done + len(part.rows)]
        np.add.at(counts, groups[per_thread > 0], per_thread[per_thread > 0])
        own[:] = part.lengths >> dropped if dropped else part.lengths
        own |= np.repeat(groups << (bits - dropped), per_thread)
        done += len(own)
    keys.sort()
    for row, percent in enumerate(percents):
        places = (bounds_of(counts)[:-1] + _rank(counts, percent))[counts > 0]
        found[row, counts > 0] = (keys[places] & ((1 << bits - dropped) - 1)) << dropped
    return found


def _select(
    snapshot: Snapshot, selection: Selection, threads: Column, percents: Sequence[int]
) -> list[int]:
    """The percentiles of one group, without sorting it."""
    found = [picked.lengths for picked in pick_delays(snapshot, selection, threads)]
    lengths, values = np.concatenate([np.zeros(0, np.int32), *found]), []
    if not len(lengths):
        return [-1] * len(percents)
    for percent in percents:  # numpy uses SIMD only for one place at a time
        lengths.partition(place := int(_rank(len(lengths), percent)))
        values.append(int(lengths[place]))
    return values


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
    if limits == (0, MAX_TIME):
        pick = partial(_pick, threads=threads, limits=limits, cpus=selection.cpus)
        name, key = f"p99 of {threads[0]}", (threads.tobytes(), selection.cpus)
        tail = accumulate(
            snapshot, name, key, lambda s: _whole(pick(s).lengths), _merge_tails, is_heavy=False
        )
        place = int(_rank(tail.total, 99)) - (tail.total - len(tail.longest))
        if place >= 0 and (value := int(np.partition(tail.longest, place)[place])) >= tail.floor:
            return value
        snapshot.carried.pop(name, None)
    return _select(snapshot, selection, threads, [99])[0]


def _whole(lengths: Column) -> _Tail:
    return _Tail(len(lengths), -1, lengths)
