"""Holds events until their order is final, and then merges them by time."""

from perf_parsers.limits import MAX_TIME
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import NO_SAMPLE, NO_STACK, NO_TASK, EventRow, ExtraRow
from perf_parsers.native import Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Rows

if not cython.compiled:
    from perf_parsers.native.uncompiled import prefetch

_KEY_BITS = 62
_NO_KEY = 1 << _KEY_BITS
_EVENTS_AHEAD = 3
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
        self.keys = zeros("q")  # row 0 has the winner

    def play(self, run: int, key: int) -> None:
        """Enters the next event of the run that has won."""
        node = self.count + run >> 1
        while node:
            other = self.keys[node]
            self.keys[node] = max(key, other)
            key, node = min(key, other), node >> 1
        self.keys[0] = key

    def second_key(self, run: int) -> int:
        """Only the winner can have beaten the runner-up."""
        node, key = self.count + run >> 1, _NO_KEY
        while node:
            key, node = min(key, self.keys[node]), node >> 1
        return key


class Reorderer:
    """Events are numbered as they come, and lie in a ring."""

    def __init__(self, allocate: Allocate) -> None:
        self.ring = EventBatch(allocate)
        self.ring.resize(_LEAST_CAPACITY)
        self.stream = 0  # that events now come from
        self.released_before = 0
        self.added = 0
        self._oldest = self._full_at = self._released = self._highest_stream = 0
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
            self._highest_stream = max(self._highest_stream, stream)

    def add(self, time: int, kind: int, tid: int, other: int) -> EventRow:
        """The row holds until the next is added. Its time is not before any released."""
        if self.added == self._full_at or not 0 <= self._last_time <= time:
            return self._add_after_room(time, kind, tid, other)
        return self._put(time, kind, tid, other)

    def _add_after_room(self, time: int, kind: int, tid: int, other: int) -> EventRow:
        """Apart, so that the usual way makes no call, and saves no registers."""
        if self.added - self._oldest == self.ring.count:
            self._grow()
        self._full_at = self._oldest + self.ring.count
        if not 0 <= self._last_time <= time:
            self._begin_run()
        return self._put(time, kind, tid, other)

    def _put(self, time: int, kind: int, tid: int, other: int) -> EventRow:
        row = self.added & self.ring.count - 1
        event = cython.address(self.ring.events[row])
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
        before = min(before, self._fill(batch, before, most))
        self._drop_merged()
        self._released += batch.count
        batch.complete_until = self.released_before = max(self.released_before, before)

    def peek(self, batch: EventBatch, before: int) -> None:
        """The same, but they stay held, as earlier events may still come."""
        self._fill(batch, before, self.held)
        batch.complete_until = self.released_before

    def _fill(self, batch: EventBatch, before: int, most: int) -> int:
        """Returns the time of the first event that it leaves."""
        self._end_run()
        self._matches.resize(self._runs.count)
        batch.start_over(min(most, self.held))
        # A key is a time, and below it the stream and the run, so ties keep the order of the file.
        self._run_bits = int(self._runs.count).bit_length()
        self._rank_bits = self._run_bits + int(self._highest_stream).bit_length()
        reach = _NO_KEY >> self._rank_bits
        with cython.nogil:
            for run in range(self._runs.count):
                self._runs.next[run] = self._runs.first[run]
            start = self._earliest()
            while start < before and batch.count < most:
                self._merge(batch, start, start + min(before - start, reach), most)
                start = self._earliest()
        return start

    def _earliest(self) -> int:
        time = MAX_TIME
        for run in range(self._runs.count):
            time = min(time, self._next_time(run))
        return time

    def _next_time(self, run: int) -> int:
        number = self._runs.next[run]
        if number == self._runs.stop[run]:
            return MAX_TIME
        return self.ring.events[number & self.ring.count - 1].time

    def _key(self, run: int, start: int, end: int) -> int:
        time = self._next_time(run)
        if time >= end:
            return _NO_KEY
        return time - start << self._rank_bits | self._runs.stream[run] << self._run_bits | run

    def _merge(self, batch: EventBatch, start: int, end: int, most: int) -> None:
        mask, last_time, last_run = self.ring.count - 1, -1, -1
        for run in range(self._runs.count):
            self._matches.keys[run] = -1  # gives way to the first to come
        for run in range(self._runs.count):
            self._matches.play(run, self._key(run, start, end))
        while (key := self._matches.keys[0]) != _NO_KEY:
            time, run = start + (key >> self._rank_bits), key & (1 << self._run_bits) - 1
            if batch.count >= most and time > last_time:
                break
            if batch.count == batch.capacity:
                batch._grow()
            row, number, until = batch.count, self._runs.next[run], 0
            if run == last_run:  # one that wins twice mostly goes on to win many times
                until = start + min(self._matches.second_key(run) >> self._rank_bits, end - start)
            limit = min(self._runs.stop[run], number + most - row)
            while True:
                _copy(self.ring, number & mask, batch, row)
                row, number, last_time = row + 1, number + 1, time
                time = self.ring.events[number & mask].time
                if number >= limit or time >= until:
                    break
            # With hundreds of runs, this one's next events would not be in the cache in time.
            prefetch(cython.address(self.ring.events[number + _EVENTS_AHEAD & mask]))
            if batch.events[row - 1].has_extra:
                prefetch(cython.address(self.ring.extras[number + 1 & mask]))
            batch.count, self._runs.next[run], last_run = row, number, run
            self._matches.play(run, self._key(run, start, end))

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
