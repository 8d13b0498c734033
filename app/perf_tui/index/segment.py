"""One stretch of the recording, sealed."""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from perf_parsers.batch import NO_PRIORITY, NO_STACK, NO_TASK, Samples
from perf_parsers.columns import Column, Table, column, run_starts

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


class Interrupts(Table):
    time: Column = column("i8")
    cpu: Column = column("i2")
    kind: Column = column("u1")


class Remarks(Table):
    """Wake-ups from a softirq that ran on `host`'s stack, and stops. See `Remark`."""

    time: Column = column("i8")
    thread: Column = column("i4")
    remark: Column = column("u1")
    host: Column = column("i4", NO_TASK)


@dataclass(frozen=True, eq=False, repr=False)
class Segment:
    """The events from `begin` to `end`, and the intervals that those events settled.

    So a thread's first two intervals here can start before `begin`: an absence settles as a
    whole, at the next switch. The last segment of a snapshot holds the intervals still open.
    """

    begin: int
    end: int
    threads: Column  # those that have intervals, ascending
    bounds: Column  # of each thread's rows in `intervals`
    intervals: Intervals
    handovers: Handovers = field(default_factory=Handovers.build)
    moves: Moves = field(default_factory=Moves.build)
    interrupts: Interrupts = field(default_factory=Interrupts.build)
    samples: Samples = field(default_factory=Samples.build)  # `tid` holds thread numbers here
    holders: Column = field(default_factory=lambda: np.zeros(0, np.int32))  # by CPU, at `begin`
    remarks: Remarks = field(default_factory=Remarks.build)
    is_open: bool = False
    _memos: dict[Hashable, tuple[Hashable, Any]] = field(default_factory=dict, init=False)

    def memo(self, name: Hashable, compute: Callable[[], _Value], key: Hashable = None) -> _Value:
        """A derived value. One is kept for each name, until it is asked for with another key."""
        kept = self._memos.get(name)
        if kept is None or kept[0] != key:
            kept = self._memos[name] = (key, compute())
        return cast(_Value, kept[1])

    def hollowed(self) -> "Segment":
        """Without its intervals. Only what has been derived from them can still be asked for."""
        hollow = replace(self, intervals=Intervals.build())
        hollow._memos.update(self._memos)
        return hollow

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

    def starting_by(self, time: int) -> "Segment":
        """Only the intervals that had begun by then."""
        rows = np.flatnonzero(self.intervals.start <= time)
        owners = self.owners(rows)
        starts = np.flatnonzero(run_starts(owners))
        kept = owners[starts], np.append(starts, len(rows)), self.intervals[rows]
        return Segment(self.begin, self.end, *kept, is_open=self.is_open)
