"""One thread's intervals, read across segments."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.limits import MAX_TIME
from perf_tui.index.segment import Intervals, Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import Edge, State

_ROWS_AROUND = 128


class Interval(NamedTuple):
    thread: int
    start: int
    end: int
    state: int
    edge: int
    cpu: int
    end_cpu: int
    peer: int
    stack: int
    is_open: bool

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def is_runnable(self) -> bool:
        return self.state in (State.PREEMPTED, State.WOKEN)

    @property
    def is_asleep(self) -> bool:
        return self.state in (State.SLEEPING, State.BLOCKED)


@dataclass
class TimeAway:
    """A sleep, a wait for the CPU, or one after the other."""

    absence: list[Interval]

    @property
    def thread(self) -> int:
        return self.absence[0].thread

    @property
    def start(self) -> int:
        return self.absence[0].start

    @property
    def end(self) -> int:
        return self.absence[-1].end

    @property
    def length(self) -> int:
        return self.end - self.start


def intervals_in(segment: Segment, thread: int, rows: slice) -> list[Interval]:
    picked = segment.intervals[rows]
    columns = (picked.start, picked.end, picked.state, picked.edge, picked.cpu, picked.end_cpu)
    values = zip(*(c.tolist() for c in (*columns, picked.peer, picked.stack)), strict=True)
    return [Interval._make((thread, *row, segment.is_open)) for row in values]


def interval_at(intervals: Intervals, row: int, thread: int, is_open: bool) -> Interval:
    start, length, *rest = (values.item(row) for values in intervals.columns().values())
    return Interval._make((thread, start, start + length, *rest, is_open))


def pieces(
    snapshot: Snapshot, thread: int, first: int, last: int
) -> Iterator[tuple[Segment, slice]]:
    """The thread's rows in each segment, from those that reach `first` to those past `last`."""
    for segment in snapshot.segments[snapshot.first_segment_from(first) :]:
        rows = segment.rows_of(thread)
        if rows.stop > rows.start:
            yield segment, rows
            if segment.end > last and segment.intervals[rows.stop - 1 : rows.stop].end[0] > last:
                return


def intervals_at(snapshot: Snapshot, threads: Column, times: Column) -> Intervals:
    """The one that holds each thread's nanosecond; an UNKNOWN one where there is none."""
    found = Intervals.build(len(times), state=State.UNKNOWN, edge=Edge.NONE)
    sought = np.flatnonzero(times >= 0)
    earliest = int(times[sought].min(initial=MAX_TIME))
    for segment in snapshot.segments[snapshot.first_segment_from(earliest) :]:
        if not len(sought):
            break
        places = segment.threads.searchsorted(threads[sought])
        is_near = (np.append(segment.threads, -1)[places] == threads[sought]) & (
            times[sought] <= segment.end
        )
        if not len(near := np.flatnonzero(is_near)):
            continue
        spans, wanted, firsts = segment.intervals, times[sought[near]], segment.bounds[places[near]]
        rows = _last_begun(spans.start, firsts, segment.bounds[places[near] + 1], wanted)
        there = spans[rows.clip(0)]
        is_over = (rows < firsts) | (wanted < there.end + segment.is_open)
        hits = np.flatnonzero(is_over & (rows >= firsts))
        for name, values in found.columns().items():
            values[sought[near[hits]]] = getattr(there, name)[hits]
        sought = np.delete(sought, near[is_over])
    return found


def _last_begun(starts: Column, firsts: Column, stops: Column, times: Column) -> Column:
    """In each stretch of rows, the last that starts by its time; or else the row before them."""
    rows = firsts - 1
    for bit in reversed(range(int((stops - firsts).max()).bit_length())):
        further = np.minimum(rows + (1 << bit), stops - 1)
        rows += (further - rows) * (starts.take(further) <= times)
    return rows


class History:
    """Keeps the intervals near the last look-up in each thread, as the next is mostly close."""

    def __init__(self, snapshot: Snapshot, rows_around: int = _ROWS_AROUND) -> None:
        """For scattered look-ups, the fewer rows around the better."""
        self.snapshot, self._around = snapshot, rows_around
        self._near: dict[int, tuple[list[int], list[Interval]]] = {}

    def at(self, thread: int, time: int) -> Interval | None:
        """The interval that holds this nanosecond, or an open one that ends at it."""
        if found := self._among_near(thread, time):
            return found
        for segment, rows in pieces(self.snapshot, thread, time, time):
            place = rows.start + segment.intervals[rows].search("start", [time + 1])[0]
            near = slice(
                max(place - self._around, rows.start), min(place + self._around, rows.stop)
            )
            intervals = intervals_in(segment, thread, near)
            self._near[thread] = [interval.start for interval in intervals], intervals
        return self._among_near(thread, time)

    def absence(self, thread: int, time: int) -> list[Interval]:
        """The thread's whole time off the CPU around then: a sleep, a wait, or both."""
        here = self.at(thread, time)
        if here is None or here.state == State.RUNNING:
            return []
        if here.edge == Edge.WAKE:
            before = self.at(thread, here.start - 1)
            return [before, here] if before and before.is_asleep else [here]
        after = self.at(thread, here.end) if here.is_asleep else None
        return [here, after] if after and after != here and after.edge == Edge.WAKE else [here]

    def switch_near(self, thread: int, time: int, is_forward: bool) -> int | None:
        """The time of the thread's next switch, or of its last one before."""
        here = self.at(thread, time if is_forward else time - 1)
        if here is None:  # before its first interval, or after its last
            found = list(pieces(self.snapshot, thread, 0, self.snapshot.end))
            if not found:
                return None
            segment, rows = found[0 if is_forward else -1]
            edge = int(
                segment.intervals[rows].start[0] if is_forward else segment.intervals[rows].end[-1]
            )
            return edge if (edge > time if is_forward else edge < time) else None
        parts = self.absence(thread, here.start) or [here]
        if is_forward:
            return None if parts[-1].is_open else parts[-1].end
        return parts[0].start

    def _among_near(self, thread: int, time: int) -> Interval | None:
        starts, intervals = self._near.get(thread, ([], []))
        place = bisect_right(starts, time) - 1
        if place < 0:
            return None
        found = intervals[place]
        return found if time < found.end + found.is_open else None
