"""A thread's lane, at a cost that follows the columns on screen and not the events in them."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, spans, split_by
from perf_parsers.limits import MAX_TIME
from perf_parsers.native import Allocate, in_memory
from perf_tui.analysis.sched.history import pieces
from perf_tui.analysis.sched.totals import interval_counts, totals
from perf_tui.analysis.selection import Selection
from perf_tui.index.segment import Intervals
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import Edge, State

# Rows between running sums. Few make a lane quick to draw, and many keep a long track small.
_SHORT_BLOCK, _LONG_BLOCK, _LONG_TRACK = 4, 32, 4096
_BLOCKS_AT_ONCE = 2048
_COLUMNS = {"start": "i8", "length": "i8", "state": "u1", "edge": "u1"}
_YIELDS, _PREEMPTS, _OTHER_OUTS, _FIGURES = range(State.COUNT, State.COUNT + 4)
_FIGURE_OF_EDGE = np.full(Edge.COUNT, _FIGURES)
_FIGURE_OF_EDGE[[Edge.SLEEP, Edge.BLOCK, Edge.PREEMPT, Edge.OUT]] = (
    *(_YIELDS, _YIELDS, _PREEMPTS, _OTHER_OUTS),
)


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
        self._block = block = _LONG_BLOCK if count > _LONG_TRACK else _SHORT_BLOCK
        blocks = count // block + 1

        def zeros(dtype: str, width: int) -> Column:
            size = blocks * width * np.dtype(dtype).itemsize
            return np.frombuffer(allocate(size), dtype).reshape(blocks, width)

        columns = {name: zeros(dtype, block) for name, dtype in _COLUMNS.items()}
        stop = 0
        for part in parts:
            first, stop = stop, stop + len(part)
            for name, values in columns.items():
                values.ravel()[first:stop] = getattr(part, name)
        self._start = columns["start"].ravel()[:count]
        self._length, self._state, self._edge = columns["length"], columns["state"], columns["edge"]
        self._sums_before_block = zeros("i8", _FIGURES + 1)
        self._longest_wait_in_block = zeros("i8", 1).ravel()
        so_far = np.zeros(_FIGURES + 1, np.int64)
        for first in range(0, blocks, _BLOCKS_AT_ONCE):
            own = slice(first, first + _BLOCKS_AT_ONCE)
            sums = _sum_rows(self._length[own], self._state[own], self._edge[own])
            through = np.cumsum(sums, axis=0) + so_far
            self._sums_before_block[own], so_far = through - sums, through[-1]
            waits = self._length[own] * State.is_runnable(self._state[own])
            self._longest_wait_in_block[own] = waits.max(axis=1)

    def lane(self, edges: Column) -> Lane:
        """`edges` has the time at which each column begins, and then the end of the last."""
        begun = self._start.searchsorted(edges)
        blocks, inside = np.divmod(begun, self._block)
        counted = np.arange(self._block) < inside[:, None]
        begun_part = (
            self._length[blocks] * counted,
            self._state[blocks],
            np.where(counted, self._edge[blocks], Edge.NONE),
        )
        sums = self._sums_before_block[blocks] + _sum_rows(*begun_part)
        columns = np.flatnonzero(begun)
        last = begun[columns] - 1  # this interval can reach past the edge
        excess = self._start[last] + self._length.ravel()[last] - edges[columns]
        sums[columns, self._state.ravel()[last]] -= excess.clip(0)
        cells = np.diff(sums, axis=0)
        return Lane(
            times=cells[:, : State.COUNT],
            yields=cells[:, _YIELDS],
            preempts=cells[:, _PREEMPTS],
            other_outs=cells[:, _OTHER_OUTS],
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
        waits = self._length.ravel()[rows] * State.is_runnable(self._state.ravel()[rows])
        waits[self._start[rows] + waits <= start] = 0
        if not waits.any():
            return None
        row = rows[waits.argmax()]
        return (
            int(self._start[row]),
            int(self._start[row] + waits.max()),
            int(self._state.flat[row]),
        )


def _sum_rows(length: Column, state: Column, edge: Column) -> Column:
    sums = np.zeros(len(length) * (_FIGURES + 1), np.int64)
    firsts = np.arange(len(length))[:, None] * (_FIGURES + 1)
    np.add.at(sums, (firsts + state).ravel(), length.ravel())
    sums += np.bincount((firsts + _FIGURE_OF_EDGE.take(edge)).ravel(), minlength=len(sums))
    return sums.reshape(len(length), _FIGURES + 1)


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
