"""Holds events until their order is final, and then merges them by time."""

from perf_parsers.limits import MAX_TIME
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import NO_SAMPLE, NO_STACK, NO_TASK, EventRow, ExtraRow
from perf_parsers.native import Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Rows

_MOST_RUNS = 1 << 40
_EVENTS_AHEAD = 4
_LEAST_CAPACITY, _USUAL_CAPACITY = 1 << 10, 1 << 18


class Runs(Rows):
    """Stretches of events that came in order, as one CPU's do."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.first = zeros("q")  # of those that are still held
        self.next = zeros("q")  # while they are merged
        self.stop = zeros("q")
        self.stream = zeros("q")


class Matches(Rows):
    """A tournament of the runs' next events, as a binary tree whose root is 1. Each has its loser.

    Unlike a heap's, the way up does not depend on the results, so it costs no wrong guesses.
    """

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.time = zeros("q")  # row 0 has the winner
        self.rank = zeros("q")  # the stream, and below it the run; ties keep the order of the file

    def play(self, time: int, rank: int) -> None:
        """Enters the next event of the run that has won."""
        node = self.count + (rank & _MOST_RUNS - 1) >> 1
        while node:
            its_time, its_rank = self.time[node], self.rank[node]
            lost = -(its_time < time + (its_rank < rank))  # as a mask, to swap without a branch
            times, ranks = (time ^ its_time) & lost, (rank ^ its_rank) & lost
            self.time[node], self.rank[node] = its_time ^ times, its_rank ^ ranks
            time, rank, node = time ^ times, rank ^ ranks, node >> 1
        self.time[0], self.rank[0] = time, rank

    def second_time(self) -> int:
        """Only the winner can have beaten the runner-up."""
        node, time = self.count + (self.rank[0] & _MOST_RUNS - 1) >> 1, MAX_TIME
        while node:
            time, node = min(time, self.time[node]), node >> 1
        return time


class Reorderer:
    """Events are numbered as they come, and lie in a ring."""

    def __init__(self, allocate: Allocate) -> None:
        self.ring = EventBatch(allocate)
        self.ring.resize(_LEAST_CAPACITY)
        self.stream = 0  # that events now come from
        self.released_before = 0
        self.added = 0
        self._oldest = self._released = self._fetched = 0
        self._has_open_run = False
        self._last_time = -1  # of the last run, if that can go on
        self._runs = Runs(allocate)
        self._matches = Matches(allocate)

    @property
    def held(self) -> int:
        return self.added - self._released

    def begin(self, stream: int) -> None:
        if stream != self.stream:
            self.stream, self._last_time = stream, -1

    def add(self, time: int, kind: int, tid: int, other: int) -> EventRow:
        """The row holds until the next is added. Its time is not before any released."""
        if self.added - self._oldest == self.ring.count:
            self._grow()
        if not 0 <= self._last_time <= time:
            self._begin_run()
        event = cython.address(self.ring.events[self.added & self.ring.count - 1])
        self.added += 1
        self._last_time = time
        event.time, event.kind, event.tid, event.other = time, kind, tid, other
        event.remark, event.has_extra, event.has_callers = 0, False, False
        return event

    def extra(self) -> ExtraRow:
        """Of the last event."""
        row = self.added - 1 & self.ring.count - 1
        event, extra = cython.address(self.ring.events[row]), cython.address(self.ring.extras[row])
        if not event.has_extra:
            event.has_extra, extra.event, extra.stack = True, NO_SAMPLE, NO_STACK
        return extra

    def _begin_run(self) -> None:
        self._end_run()
        run = self._runs.add()
        self._runs.first[run], self._runs.stream[run] = self.added, self.stream
        self._has_open_run = True

    def _end_run(self) -> None:
        if self._has_open_run:
            self._runs.stop[self._runs.count - 1] = self.added

    def add_fact(self, time: int, kind: int, tid: int, value: int) -> EventRow:
        event = self.add(time, kind, tid, NO_TASK)
        self.extra().value = value
        return event

    def _grow(self) -> None:
        """Fresh pages are costly, so the steps are few, and nothing else is written."""
        ring = EventBatch(self.ring.allocate)
        ring.resize(self.ring.count * (16 if self.ring.count < _USUAL_CAPACITY else 2))
        with cython.nogil:
            for number in range(self._oldest, self.added):
                _copy(self.ring, number & self.ring.count - 1, ring, number & ring.count - 1)
        self.ring = ring

    def release(self, batch: EventBatch, before: int, most: int) -> None:
        """Moves the events from before that time into the batch. One time is never split."""
        self._fill(batch, before, most, True)
        if self._matches.count:
            before = min(before, self._matches.time[0])
        batch.complete_until = self.released_before = max(self.released_before, before)

    def peek(self, batch: EventBatch, before: int) -> None:
        """The same, but they stay held, as earlier events may still come."""
        self._fill(batch, before, self.held, False)
        batch.complete_until = self.released_before

    def _fill(self, batch: EventBatch, before: int, most: int, releases: bool) -> None:
        self._end_run()
        self._matches.resize(self._runs.count)
        batch.start_over(min(most, self.held))
        with cython.nogil:
            self._merge(batch, before, most)
            if releases:
                self._drop_merged()
                self._released += batch.count

    def _merge(self, batch: EventBatch, before: int, most: int) -> None:
        mask, last, last_rank = self.ring.count - 1, -1, -1
        for run in range(self._runs.count):
            self._matches.time[run] = self._matches.rank[run] = -1  # gives way to the first to come
        for run in range(self._runs.count):
            self._runs.next[run] = self._runs.first[run]
            time = self.ring.events[self._runs.first[run] & mask].time
            self._matches.play(time, self._runs.stream[run] * _MOST_RUNS + run)
        while self._matches.count:
            time, rank = self._matches.time[0], self._matches.rank[0]
            if time >= before or (batch.count >= most and time > last):
                break
            if batch.count == batch.capacity:
                batch._grow()
            run, row = rank & _MOST_RUNS - 1, batch.count
            number, stop = self._runs.next[run], self._runs.stop[run]
            # A run that wins twice mostly goes on to win many times.
            until = min(self._matches.second_time(), before) if rank == last_rank else 0
            limit = min(stop, number + most - row)
            while True:
                _copy(self.ring, number & mask, batch, row)
                row, number, last = row + 1, number + 1, time
                time = self.ring.events[number & mask].time
                if number >= limit or time >= until:
                    break
            # With hundreds of runs, this one's next events would not be in the cache in time.
            self._fetched ^= self.ring.events[number + _EVENTS_AHEAD & mask].time
            batch.count, self._runs.next[run], last_rank = row, number, rank
            self._matches.play(time if number < stop else MAX_TIME, rank)

    def _drop_merged(self) -> None:
        kept = 0
        for run in range(self._runs.count):
            if self._runs.next[run] < self._runs.stop[run]:
                self._runs.first[kept] = self._runs.next[run]
                self._runs.stop[kept] = self._runs.stop[run]
                self._runs.stream[kept] = self._runs.stream[run]
                kept += 1
        self._runs.count, self._last_time, self._has_open_run = kept, -1, False
        self._oldest = self._runs.first[0] if kept else self.added


def _copy(source: EventBatch, row: int, target: EventBatch, to: int) -> None:
    has_extra = source.events[row].has_extra
    target.events[to] = source.events[row]
    if has_extra:
        target.extras[to] = source.extras[row]
