"""A thread's lane, at a cost that follows the columns on screen and not the events in them."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, spans, split_by
from perf_parsers.limits import MAX_TIME
from perf_parsers.native import Allocate, in_memory
from perf_tui.analysis.sched.history import pieces
from perf_tui.analysis.sched.running_sums import RunningSums
from perf_tui.analysis.sched.sums import Figure
from perf_tui.analysis.sched.totals import interval_counts, totals
from perf_tui.analysis.selection import Selection
from perf_tui.index.segment import Intervals
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import Edge, State

# Rows between running sums. Few make a lane quick to draw, and many keep a long track small.
_SHORT_BLOCK, _LONG_BLOCK, _LONG_TRACK = 4, 32, 4096
_COLUMNS = {"start": "i8", "length": "i8", "state": "u1", "edge": "u1"}


class Lane(NamedTuple):
    """A value for each column."""

    times: Column  # and in it, one for each state
    yields: Column
    preempts: Column
    other_outs: Column
    worst: tuple[int, int, int] | None  # the start, end and state of the longest wait in view


class Track:
    """Consecutive intervals of one thread, with running sums at every few of them."""

    def __init__(
        self, parts: Iterable[Intervals], count: int, allocate: Allocate = in_memory
    ) -> None:
        """The parts have `count` rows in all. Each is used in turn, so that little is held."""
        self._block = _LONG_BLOCK if count > _LONG_TRACK else _SHORT_BLOCK
        columns = {
            name: np.frombuffer(allocate(count * np.dtype(dtype).itemsize), dtype)
            for name, dtype in _COLUMNS.items()
        }
        stop = 0
        for part in parts:
            first, stop = stop, stop + len(part)
            for name, values in columns.items():
                values[first:stop] = getattr(part, name)
        self._start, self._length, self._state, self._edge = columns.values()
        self._sums = RunningSums(
            self._length.data, self._state.data, self._edge.data, self._block, allocate
        )
        self._longest_wait_in_block = np.asarray(self._sums.longest_waits)

    def lane(self, edges: Column) -> Lane:
        """`edges` has the time at which each column begins, and then the end of the last."""
        begun = self._start.searchsorted(edges)
        sums = np.asarray(self._sums.before(begun.data)).reshape(len(edges), Figure.COUNT)
        columns = np.flatnonzero(begun)
        last = begun[columns] - 1  # this interval can reach past the edge
        excess = self._start[last] + self._length[last] - edges[columns]
        sums[columns, self._state[last]] -= excess.clip(0)
        cells = np.diff(sums, axis=0)
        return Lane(
            times=cells[:, : State.COUNT],
            yields=cells[:, Figure.YIELDS],
            preempts=cells[:, Figure.PREEMPTS],
            other_outs=cells[:, Figure.OTHER_OUTS],
            worst=self._longest_wait(int(edges[0]), int(edges[-1])),
        )

    def _longest_wait(self, start: int, end: int) -> tuple[int, int, int] | None:
        first = max(int(self._start.searchsorted(start, "right")) - 1, 0)
        stop = int(self._start.searchsorted(end))
        size = self._block
        blocks = {first // size, stop // size}
        if len(between := self._longest_wait_in_block[first // size + 1 : stop // size]):
            blocks.add(first // size + 1 + int(between.argmax()))
        rows = (np.array(sorted(blocks))[:, None] * size + np.arange(size)).ravel()
        rows = rows[(rows >= first) & (rows < stop)]
        waits = self._length[rows] * State.is_runnable(self._state[rows])
        waits[self._start[rows] + waits <= start] = 0
        if not waits.any():
            return None
        row = rows[waits.argmax()]
        return int(self._start[row]), int(self._start[row] + waits.max()), int(self._state[row])


def track_of(snapshot: Snapshot, thread: int, first: int = 0, last: int = MAX_TIME) -> Track:
    """One that covers at least this time. Those of a whole life are kept with the snapshot."""

    def build(allocate: Allocate = in_memory) -> Track:
        found = list(pieces(snapshot, thread, first, last))
        count = sum(rows.stop - rows.start for _, rows in found)
        return Track((segment.intervals[rows] for segment, rows in found), count, allocate)

    if (first, last) != (0, MAX_TIME):
        return build()
    if interval_counts(snapshot)[thread] > _LONG_TRACK:  # it is stored as the index is
        return snapshot.memo(("track", thread), lambda: build(snapshot.store.allocate))
    return snapshot.large_memos.get(("track", thread), build)


def prepare_tracks(snapshot: Snapshot, least_switches: int) -> None:
    """Builds those of the busy threads now, so that no frame has to."""
    switches = totals(snapshot, Selection()).edges[:, Edge.LIVING_OUTS].sum(axis=1)
    for thread in np.flatnonzero(switches >= least_switches).tolist():
        track_of(snapshot, thread)


def prepare_short_tracks(snapshot: Snapshot, threads: Sequence[int]) -> None:
    """Their cost is a visit to each segment, which they can share."""
    counts, memos = interval_counts(snapshot), snapshot.large_memos
    lacking = {n for n in threads if counts[n] <= _LONG_TRACK and ("track", n) not in memos.values}
    if len(lacking) < 2:
        return
    wanted, parts = np.array(sorted(lacking)), []
    for segment in snapshot.segments:
        firsts, stops = (
            segment.bounds[segment.threads.searchsorted(n)] for n in (wanted, wanted + 1)
        )
        rows, intervals = spans(firsts, stops - firsts), segment.intervals
        owners = np.repeat(wanted, stops - firsts)
        parts.append([owners, *(intervals.take(name, rows) for name in _COLUMNS)])
    owners, *columns = map(np.concatenate, zip(*parts, strict=True))
    every = Intervals.build(len(owners), **dict(zip(_COLUMNS, columns, strict=True)))
    for thread, rows in split_by(owners, np.arange(len(owners))):
        memos.get(("track", thread), partial(Track, [every[rows]], len(rows)))
