"""Turns into `unknown` whatever could have happened where the recording is blind."""

from collections.abc import Sequence

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.capabilities import Capabilities
from perf_parsers.model.events import ANY_CPU, Blindness, Gap
from perf_tui.index.segment import Handovers, Intervals, Moves, Segment
from perf_tui.index.states import IDLE, Edge, State
from perf_tui.index.timed_lookup import TimedLookup


def states_in_doubt(
    segment: Segment,
    history: Sequence[Segment],
    gaps: list[Gap],
    can: Capabilities,
    cpus_seen: Column,
) -> Column | None:
    """The states that its intervals should show; None if their own stand. `gaps` is sorted."""
    spans, begun = segment.intervals, [gap for gap in gaps if gap.since <= segment.end]
    if not len(spans) or not (begun or can.some_cpus_only or can.wakeups > can.all_wakeups):
        return None
    state = spans.state.copy()
    _undo_early_wakeups(state, spans, gaps, can)

    suspect = np.full(len(state), can.some_cpus_only)
    if begun:
        rows = np.flatnonzero(spans.start < begun[-1].until)  # few, in a segment after a loss
        some = spans if len(rows) == len(state) else spans[rows]
        is_near, is_hidden = _in_gaps(some, state[rows], begun)
        suspect[rows[is_near]], state[rows[is_hidden]] = True, State.UNKNOWN

    waits = np.flatnonzero(suspect & State.is_runnable(state))
    if len(waits):
        unseen = _may_have_run(
            segment.owners(waits), spans[waits], segment.is_open, history, cpus_seen
        )
        state[waits[unseen]] = State.UNKNOWN
    return None if np.array_equal(state, spans.state) else state


def _undo_early_wakeups(
    state: Column, spans: Intervals, gaps: list[Gap], can: Capabilities
) -> None:
    """With a wake-up missing, one from before the yield would pass for the one that ended it."""
    rows = np.flatnonzero((state == State.WOKEN) & Edge.is_yield(spans.edge))
    early, doubtful = spans[rows], np.full(len(rows), not can.all_wakeups)
    patchy = [gap for gap in gaps if gap.kind in (Blindness.LOSS, Blindness.OVERWRITTEN)]
    for gap in (min(patchy, key=lambda gap: gap.since), patchy[-1]) if patchy else ():
        doubtful |= (early.end > gap.since) & (gap.is_loss | (early.start < gap.until))
    is_block = early.edge[doubtful] == Edge.BLOCK
    state[rows[doubtful]] = np.where(is_block, State.BLOCKED, State.SLEEPING)


def _in_gaps(spans: Intervals, state: Column, gaps: list[Gap]) -> tuple[Column, Column]:
    """Masks of those that overlap a gap on any CPU, and of those that a gap hides."""
    start, end = spans.start, spans.end
    earliest = start.min(initial=MAX_TIME)
    near = [gap for gap in gaps if gap.until > earliest]
    is_near = _overlap(start, end, near)
    losses = np.array([gap.until for gap in near if gap.is_loss], np.int64)
    is_hidden = losses.searchsorted(start, "right") < losses.searchsorted(end, "right")
    is_hidden &= state != State.RUNNING
    for cpu in {gap.cpu for gap in near}:
        there = (spans.cpu == cpu) | (spans.end_cpu == cpu) | (spans.cpu < 0) | (cpu == ANY_CPU)
        rows = np.flatnonzero(is_near & there)
        is_hidden[rows] |= _overlap(start[rows], end[rows], [g for g in near if g.cpu == cpu])
    return is_near, is_hidden


def _overlap(start: Column, end: Column, gaps: list[Gap]) -> Column:
    until = np.array([gap.until for gap in gaps])
    since = np.array([*(gap.since for gap in gaps), MAX_TIME])
    earliest_since = np.minimum.accumulate(since[::-1])[::-1]
    return np.asarray(earliest_since[until.searchsorted(start, "right")] < end)


def _may_have_run(
    threads: Column, waits: Intervals, is_open: bool, history: Sequence[Segment], cpus_seen: Column
) -> Column:
    """A wait is sure only if its CPU was recorded, stayed busy, kept the thread and then ran it."""
    earliest, latest = waits.start.min(), waits.end.max()
    near = [old for old in history if old.end >= earliest and old.begin <= latest]
    tables = [old.handovers for old in near]
    idling = Handovers.concat(
        [table[(table.thread == IDLE) & (table.cpu >= 0)] for table in tables]
    )
    last_idled = TimedLookup(idling.time, idling.cpu, idling.time).at(waits.cpu, waits.end - 1, -1)
    moves = Moves.concat([old.moves[old.moves.thread > IDLE] for old in near])
    last_moved = TimedLookup(moves.time, moves.thread, moves.time).at(threads, waits.end, -1)
    elsewhere = ~np.isin(waits.cpu, cpus_seen) if is_open else waits.cpu != waits.end_cpu
    return np.asarray(elsewhere | (np.maximum(last_idled, last_moved) >= waits.start))
