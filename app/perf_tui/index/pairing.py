"""Pairs the readings that begin and end spans."""

from collections.abc import Sequence

from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import EventRow, ExtraRow
from perf_parsers.model.wishes import Role
from perf_parsers.native import ALL_BITS, HASH_FACTOR, Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers, Rows
from perf_tui.index.series import MOST_SERIES, Repeat, Scope, Series
from perf_tui.index.states import IDLE
from perf_tui.index.task_tables import Threads

NOT_SERVED = -1
_OPEN, _DROPPED = -1, -2  # in place of a length
_NONE = -1
_MOST_OPEN = 1 << 16  # the oldest are taken to have no end
_MOST_SEARCHED = 64


class Begun(Rows):
    """The spans that were open when the batch began, and those that have begun in it."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.start = zeros("q")
        self.length = zeros("q")
        self.queued = zeros("q")  # the part of it before it was served
        self.series = zeros("b")
        self.key = zeros("q")
        self.label = zeros("q")
        self.amount = zeros("i")
        self.result = zeros("i")  # the amount of its end
        self.thread = zeros("i")
        self.cpu = zeros("h")
        self.stack = zeros("i")
        self.place = zeros("Q")  # a hash of all that its end has in common with it
        self.below = zeros("i")  # the span that was open in that place before


class Pairer:
    def __init__(self, allocate: Allocate) -> None:
        self.begun = Begun(allocate)
        # Of the last batch.
        self.ended = Numbers()  # rows of `begun`
        self.points = Numbers()  # rows of the batch
        self.unpaired = zeros("q", MOST_SERIES)  # so far, by series
        self._scope, self._repeat = zeros("b", MOST_SERIES), zeros("b", MOST_SERIES)
        self._has_empty_key, self._empty_key = zeros("b", MOST_SERIES), zeros("q", MOST_SERIES)
        self._places = HashTable()
        self._tops = Numbers()  # by place: the newest span that is open there

    def fork(self, allocate: Allocate) -> "Pairer":
        twin = Pairer(allocate)
        twin.begun.replace(self.begun.columns())
        memoryview(twin.unpaired)[:] = memoryview(self.unpaired)
        return twin

    def learn(self, every: Sequence[Series]) -> None:
        for number, series in enumerate(every):
            self._scope[number], self._repeat[number] = series.scope, series.repeat
            self._has_empty_key[number] = series.empty_key is not None
            self._empty_key[number] = series.empty_key or 0

    def pair(self, batch: EventBatch, readings: Numbers) -> None:
        """Its tids have been numbered. Call `keep_open` once `ended` has been used."""
        self._places, self._tops.count = HashTable(), 0
        self.begun.reserve(self.begun.count + readings.count)
        with cython.nogil:
            for span in range(self.begun.count):
                self._push(self._number(self.begun.place[span]), span)
            for reading in range(readings.count):
                row = readings.values[reading]
                extra = cython.address(batch.extras[row])
                if extra.role == Role.POINT:
                    self.points.append(row)
                else:
                    self._apply(cython.address(batch.events[row]), extra)

    def keep_open(self, threads: Threads, time: int) -> None:
        """Drops all other spans, and those that only a thread that is gone by now could end."""
        kept, excess = 0, -_MOST_OPEN
        self.ended.count = self.points.count = 0
        if not self.begun.count:
            return
        with cython.nogil:
            for span in range(self.begun.count):
                thread = self.begun.thread[span]
                if self.begun.length[span] != _OPEN:
                    continue
                if (
                    self._scope[self.begun.series[span]] == Scope.THREAD
                    and thread > IDLE
                    and threads.exited[thread] < time
                ):
                    self.begun.length[span] = _DROPPED
                else:
                    excess += 1
            for span in range(self.begun.count):
                if self.begun.length[span] == _OPEN:
                    if excess > 0:
                        self.unpaired[self.begun.series[span]] += 1
                    else:
                        self._move(span, kept)
                        kept += 1
                    excess -= 1
        self.begun.count = kept

    def _apply(self, event: EventRow, extra: ExtraRow) -> None:
        series, role, key = event.remark, extra.role, extra.value
        if role != Role.END and self._has_empty_key[series] and not event.other:
            key = self._empty_key[series]
        place = self._number(self._place_of(event, extra, key))
        top = self._tops.values[place]
        if role == Role.END:
            self._end(event, extra, place)
        elif role == Role.CANCEL:
            if top != _NONE:
                self._pop(place, _DROPPED)
        elif role == Role.SERVE and top != _NONE and self.begun.queued[top] == NOT_SERVED:
            self.begun.queued[top] = event.time - self.begun.start[top]
            self.begun.amount[top] = event.other
        elif top == _NONE or self._repeat[series] == Repeat.NESTS:
            self._begin(event, extra, place, key)
        elif self._repeat[series] == Repeat.REPLACES:
            self._pop(place, _DROPPED)
            self.unpaired[series] += 1
            self._begin(event, extra, place, key)

    def _place_of(self, event: EventRow, extra: ExtraRow, key: int) -> int:
        series = event.remark
        scope, owner = self._scope[series], extra.label
        if scope != Scope.MACHINE:
            # Each CPU has an idle task, and all have one number.
            is_threads = scope == Scope.THREAD and event.tid > IDLE
            owner = event.tid if is_threads else -2 - event.cpu
            if self._repeat[series] == Repeat.REPLACES:
                key = 0
        hashed = (owner * MOST_SERIES + series) * HASH_FACTOR & ALL_BITS
        return (hashed ^ hashed >> 29) * HASH_FACTOR + key & ALL_BITS

    def _number(self, hashed: int) -> int:
        place = self._places.number(hashed)
        if place == self._tops.count:
            self._tops.append(_NONE)
        return place

    def _begin(self, event: EventRow, extra: ExtraRow, place: int, key: int) -> None:
        span = self.begun.add()
        self.begun.start[span], self.begun.length[span] = event.time, _OPEN
        self.begun.queued[span] = 0 if extra.role == Role.SERVE else NOT_SERVED
        self.begun.series[span], self.begun.key[span] = event.remark, key
        self.begun.label[span], self.begun.amount[span] = extra.label, event.other
        self.begun.thread[span], self.begun.cpu[span] = event.tid, event.cpu
        self.begun.stack[span], self.begun.place[span] = extra.stack, self._places.keys[place]
        self._push(place, span)

    def _end(self, event: EventRow, extra: ExtraRow, place: int) -> None:
        series = event.remark
        if self._scope[series] == Scope.MACHINE:
            self._raise_own(place, event.tid)
        span = self._tops.values[place]
        if span != _NONE and self.begun.key[span] == extra.value:
            self._pop(place, event.time - self.begun.start[span])
            self.begun.result[span] = event.other
            self.ended.append(span)
        else:
            # An empty request is completed by the flush that it brings about, and is never issued.
            self.unpaired[series] += event.other != 0 or not self._has_empty_key[series]
            if span != _NONE:
                self._pop(place, _DROPPED)

    def _raise_own(self, place: int, thread: int) -> None:
        """Of several spans with one key, a thread ends its own."""
        above, span, steps = _NONE, self._tops.values[place], 0
        while span != _NONE and self.begun.thread[span] != thread and steps < _MOST_SEARCHED:
            above, span, steps = span, self.begun.below[span], steps + 1
        if above != _NONE and span != _NONE and self.begun.thread[span] == thread:
            self.begun.below[above] = self.begun.below[span]
            self._push(place, span)

    def _push(self, place: int, span: int) -> None:
        self.begun.below[span], self._tops.values[place] = self._tops.values[place], span

    def _pop(self, place: int, length: int) -> None:
        span = self._tops.values[place]
        self.begun.length[span], self._tops.values[place] = length, self.begun.below[span]

    def _move(self, span: int, to: int) -> None:
        self.begun.start[to], self.begun.length[to] = self.begun.start[span], _OPEN
        self.begun.queued[to], self.begun.key[to] = self.begun.queued[span], self.begun.key[span]
        self.begun.series[to], self.begun.cpu[to] = self.begun.series[span], self.begun.cpu[span]
        self.begun.label[to], self.begun.place[to] = self.begun.label[span], self.begun.place[span]
        self.begun.amount[to], self.begun.stack[to] = (
            self.begun.amount[span],
            self.begun.stack[span],
        )
        self.begun.thread[to] = self.begun.thread[span]
