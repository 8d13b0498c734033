"""One stretch of the recording, sealed."""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from perf_parsers.columns import Column, Table, column
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.details import Samples
from perf_parsers.model.events import NO_PRIORITY, NO_STACK, NO_TASK
from perf_tui.index.builder import Sealed
from perf_tui.index.memos import Budget, Memos
from perf_tui.index.states import State

_Value = TypeVar("_Value")


class Intervals(Table):
    start: Column = column("i8")
    length: Column = column("i8")
    state: Column = column("u1")
    edge: Column = column("u1")
    cpu: Column = column("i2", -1)  # of the edge; for a wake-up, the CPU that the thread last had
    end_cpu: Column = column("i2", -1)  # of the next switch
    peer: Column = column("i4", NO_TASK)  # the waker of a woken interval; else who took the CPU
    stack: Column = column("i4", NO_STACK)  # at the edge; for a wake-up, the waker's

    @property
    def end(self) -> Column:
        return self.start + self.length


class Handovers(Table):
    """`thread` takes `cpu`, and holds it until that CPU's next row."""

    time: Column = column("i8")
    cpu: Column = column("i2", -1)
    thread: Column = column("i4", NO_TASK)
    priority_in: Column = column("i1", NO_PRIORITY)
    priority_out: Column = column("i1", NO_PRIORITY)  # of the thread before


class Moves(Table):
    time: Column = column("i8")
    thread: Column = column("i4")
    origin: Column = column("i2")
    cpu: Column = column("i2")


class Readings(Table):
    """Those that stand alone. Their series' family knows what their values mean."""

    time: Column = column("i8")
    cpu: Column = column("i2")
    thread: Column = column("i4")
    series: Column = column("u1")
    key: Column = column("i8")
    label: Column = column("i8")
    amount: Column = column("i4")
    stack: Column = column("i4", NO_STACK)


class Spans(Table):
    """In the order in which they ended. Their values are those of the reading that began them."""

    start: Column = column("i8")
    length: Column = column("i8")
    queued: Column = column("i8", -1)  # the part of it before it was served, or -1
    series: Column = column("u1")
    key: Column = column("i8")
    label: Column = column("i8")
    amount: Column = column("i4")
    result: Column = column("i4")  # the amount of its end
    thread: Column = column("i4", NO_TASK)
    cpu: Column = column("i2", -1)
    stack: Column = column("i4", NO_STACK)

    @property
    def end(self) -> Column:
        return self.start + self.length


class Remarks(Table):
    """Wake-ups from a softirq that ran on `host`'s stack, and stops. See `Remark`."""

    time: Column = column("i8")
    thread: Column = column("i4")
    remark: Column = column("u1")
    host: Column = column("i4", NO_TASK)


class Segment:
    """The events from `begin` to `end`, and the intervals that those events settled.

    So a thread's first two intervals here can start before `begin`: an absence settles as a
    whole, at the next switch. The last segment of a snapshot holds the intervals still open.

    Its tables are packed. Each use of one unpacks the columns that it needs, for as long as the
    table is held, so pick rows before columns.
    """

    def __init__(self, sealed: Sealed, budget: Budget) -> None:
        self.sealed = sealed
        self.begin, self.end, self.is_open = sealed.begin, sealed.end, sealed.is_open
        self.threads: Column = np.asarray(sealed.threads)  # those that have intervals, ascending
        self.bounds: Column = np.asarray(sealed.bounds)  # of each thread's rows in `intervals`
        self._memos = Memos(budget)

    @property
    def intervals(self) -> Intervals:
        return Intervals.stored(self.sealed.tables["intervals"])

    @property
    def handovers(self) -> Handovers:
        return Handovers.stored(self.sealed.tables.get("handovers", {}))

    @property
    def moves(self) -> Moves:
        return Moves.stored(self.sealed.tables.get("moves", {}))

    @property
    def remarks(self) -> Remarks:
        return Remarks.stored(self.sealed.tables.get("remarks", {}))

    @property
    def readings(self) -> Readings:
        return Readings.stored(self.sealed.tables.get("readings", {}))

    @property
    def spans(self) -> Spans:
        """Those that ended here."""
        return Spans.stored(self.sealed.tables.get("spans", {}))

    @property
    def samples(self) -> Samples:
        """`tid` holds thread numbers here."""
        return Samples.stored(self.sealed.tables.get("samples", {}))

    @property
    def holders(self) -> Column:
        """By CPU, at `begin`."""
        return np.array(self.sealed.holders, np.int32).clip(NO_TASK)

    @property
    def earliest_wait(self) -> int:
        """When the first of its waits for a CPU began, which can be long before `begin`."""

        def find() -> int:
            rows = np.flatnonzero(State.is_runnable(self.intervals.state))
            return int(self.intervals.take("start", rows).min(initial=MAX_TIME))

        return self.memo("earliest wait", find)

    def memo(self, name: Hashable, compute: Callable[[], _Value], key: Hashable = None) -> _Value:
        """A derived value. One is kept for each name, while there is room, with its key."""
        return self._memos.get(name, compute, key)

    def place_of(self, thread: int) -> int | None:
        threads = self.threads.data  # for one value, numpy's own search is several times slower
        place = bisect_left(threads, thread)
        return place if place < len(threads) and threads[place] == thread else None

    def rows_of(self, thread: int) -> slice:
        place = self.place_of(thread)
        return slice(0, 0) if place is None else slice(*self.bounds.data[place : place + 2])

    def owners(self, rows: Column | None = None) -> Column:
        """The thread of each of these intervals, or of all."""
        if rows is None:
            return np.repeat(self.threads, np.diff(self.bounds))
        return self.threads[np.searchsorted(self.bounds, rows, "right") - 1]
