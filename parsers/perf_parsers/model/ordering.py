"""Holds events until their order is final, and then merges them by time."""

from perf_parsers.limits import MAX_TIME
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import NO_SAMPLE, NO_STACK, NO_TASK, EventRow, ExtraRow
from perf_parsers.native import Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Rows

_MOST_RUNS = 1 << 40
_LEAST_CAPACITY, _USUAL_CAPACITY = 1 << 10, 1 << 18


class Runs(Rows):
    """Stretches of events that came in order, as one CPU's do."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.first = zeros("q")  # of those that are still held
        self.stop = zeros("q")
        self.stream = zeros("q")


class Heap(Rows):
    """The runs, by their next events. Events of one time keep the order of the file."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.time = zeros("q")
        self.rank = zeros("q")  # the stream, and below it the run
        self.next = zeros("q")


class Reorderer:
    """Events are numbered as they come, and lie in a ring."""

    def __init__(self, allocate: Allocate) -> None:
        self.ring = EventBatch(allocate)
        self.ring.resize(_LEAST_CAPACITY)
        self.stream = 0  # that events now come from
        self.released_before = 0
        self.added = 0
        self._oldest = self._released = 0
        self._has_open_run = False
        self._last_time = -1  # of the last run, if that can go on
        self._runs = Runs(allocate)
        self._heap = Heap(allocate)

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
        if self._heap.count and self._heap.time[0] < before:
            before = self._heap.time[0]
        batch.complete_until = self.released_before = max(self.released_before, before)

    def peek(self, batch: EventBatch, before: int) -> None:
        """The same, but they stay held, as earlier events may still come."""
        self._fill(batch, before, self.held, False)
        batch.complete_until = self.released_before

    def _fill(self, batch: EventBatch, before: int, most: int, releases: bool) -> None:
        self._end_run()
        self._heap.resize(self._runs.count)
        batch.start_over(min(most, self.held))
        with cython.nogil:
            self._merge(batch, before, most)
            if releases:
                self._drop_merged()
                self._released += batch.count

    def _merge(self, batch: EventBatch, before: int, most: int) -> None:
        mask, last = self.ring.count - 1, -1
        for run in range(self._runs.count):
            self._heap.next[run] = self._runs.first[run]
            self._heap.time[run] = self.ring.events[self._runs.first[run] & mask].time
            self._heap.rank[run] = self._runs.stream[run] * _MOST_RUNS + run
        for place in range(self._heap.count // 2 - 1, -1, -1):
            self._sink(place, self._heap.time[place], self._heap.rank[place])
        while self._heap.count:
            time, rank = self._heap.time[0], self._heap.rank[0]
            if time >= before or (batch.count >= most and time > last):
                break
            if batch.count == batch.capacity:
                batch._grow()
            run, row = rank & _MOST_RUNS - 1, batch.count
            number, stop = self._heap.next[run], self._runs.stop[run]
            # A run's next events mostly come before those of any other.
            until, limit = min(self._second_time(), before), min(stop, number + most - row)
            while True:
                _copy(self.ring, number & mask, batch, row)
                row, number, last = row + 1, number + 1, time
                time = self.ring.events[number & mask].time
                if number >= limit or time >= until:
                    break
            batch.count, self._heap.next[run] = row, number
            if number < stop:
                self._sink(0, time, rank)
            else:
                self._heap.count -= 1
                self._sink(0, self._heap.time[self._heap.count], self._heap.rank[self._heap.count])

    def _second_time(self) -> int:
        if self._heap.count > 2:
            return min(self._heap.time[1], self._heap.time[2])
        return self._heap.time[1] if self._heap.count == 2 else MAX_TIME

    def _sink(self, place: int, time: int, rank: int) -> None:
        """Puts a run at this place of the heap, or as far below as it belongs."""
        while 2 * place + 1 < self._heap.count:
            child = 2 * place + 1
            if child + 1 < self._heap.count:
                child += self._precedes(child + 1, self._heap.time[child], self._heap.rank[child])
            if not self._precedes(child, time, rank):
                break
            self._heap.time[place] = self._heap.time[child]
            self._heap.rank[place] = self._heap.rank[child]
            place = child
        self._heap.time[place], self._heap.rank[place] = time, rank

    def _precedes(self, place: int, time: int, rank: int) -> bool:
        """With no branch, which could not be predicted."""
        return self._heap.time[place] < time + (self._heap.rank[place] < rank)

    def _drop_merged(self) -> None:
        kept = 0
        for run in range(self._runs.count):
            if self._heap.next[run] < self._runs.stop[run]:
                self._runs.first[kept] = self._heap.next[run]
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
