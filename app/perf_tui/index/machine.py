"""The state machine, run on whole columns: marks in time order in, intervals by thread out.

An interval's state depends on the mark that opens it and the switch that closes it. So each
thread's last switch, and a wake-up after that, are carried over to lead the next batch.
"""

from typing import NamedTuple

import numpy as np

from perf_parsers.batch import NO_STACK, NO_TASK
from perf_parsers.columns import (
    Column,
    Table,
    blend,
    column,
    constant,
    pick,
    run_starts,
    shifted,
    stable_order,
    translate,
    without_rows,
)
from perf_tui.index.segment import Intervals
from perf_tui.index.states import IDLE, Edge, State

_TWINS_APART_NS = 100_000


class Mark(Edge):
    """Besides edges, marks that open no interval."""

    EXIT = 9  # where the recording has no last switch-out
    END = 10  # of the recording
    BLIND_END = 11  # the same, but the thread may have switched unseen
    NOTHING = 12
    NOTE = 16  # added to the edge that a sample gives to a nearby switch-out, with its stack


class Marks(Table):
    time: Column = column("i8")
    thread: Column = column("i4")
    mark: Column = column("u1")
    cpu: Column = column("i2", -1)
    peer: Column = column("i4", NO_TASK)
    stack: Column = column("i4", NO_STACK)
    woken_early: Column = column("?")  # a wake-up came before this yield


class Folded(NamedTuple):
    threads: Column
    bounds: Column
    intervals: Intervals
    carry: Marks


def _state_table() -> Column:
    table = np.full((16, 16), State.UNKNOWN, np.uint8)  # by opening mark, then closing mark
    table[Edge.IN : Edge.PREEMPT, Edge.PREEMPT : Mark.BLIND_END] = State.RUNNING
    for edge, state in (
        (Edge.PREEMPT, State.PREEMPTED),
        (Edge.SLEEP, State.SLEEPING),
        (Edge.BLOCK, State.BLOCKED),
        (Edge.WAKE, State.WOKEN),
    ):
        table[edge, [Edge.IN, Edge.MIGRATED_IN, Edge.NONE, Mark.END]] = state
    return table.ravel()


_STATES = _state_table()


class _ByThread:
    """Marks grouped by thread. `row` leads back to their other columns, which move only once."""

    def __init__(self, thread: Column, mark: Column, row: Column) -> None:
        self.thread, self.mark, self.row = thread, mark, row
        self.firsts = run_starts(thread).nonzero()[0]

    def keep(self, wanted: Column) -> "_ByThread":
        if wanted.all():
            return self
        columns = [self.thread, self.mark, self.row]
        return _ByThread(*without_rows(columns, wanted))

    def before(self) -> Column:
        marks = shifted(self.mark, -1)
        marks[self.firsts] = Mark.NOTHING
        return marks

    def after(self, marks: Column | None = None) -> Column:
        following = shifted(self.mark if marks is None else marks, 1)
        following[self.firsts - 1] = Mark.NOTHING
        return following


def fold(marks: Marks, incoming: Column | None, thread_count: int, notes_lead: bool) -> Folded:
    """`incoming` has, for each mark, a thread that switches in at the same moment.

    `marks` is used as scratch space.
    """
    grouped, notes = _attach_notes(marks, _group(marks, incoming, thread_count), notes_lead)
    grouped = _settle_wakeups(marks, grouped)
    thread, mark, row = grouped.thread, grouped.mark, grouped.row
    cpu = marks.cpu.take(row)

    after = grouped.after()
    wakes_next = after == Edge.WAKE
    closer = blend(wakes_next, grouped.after(after), after)
    end_cpu = blend(wakes_next, shifted(cpu, 2), shifted(cpu, 1))
    state = translate(mark * np.uint8(16) + closer, _STATES)
    moved = ((cpu != end_cpu) & ((cpu | end_cpu) >= 0) & (mark != Edge.WAKE)).nonzero()[0]
    state[moved[state[moved] == State.RUNNING]] = State.UNKNOWN  # so switches are missing
    if marks.woken_early.any():
        is_early = marks.woken_early.take(row) & (after == Edge.IN) & Edge.is_yield(mark)
        state = blend(is_early, State.WOKEN, state)
    migrations = moved[closer[moved] == Edge.IN]
    mark[migrations + 1 + wakes_next[migrations]] = Edge.MIGRATED_IN

    is_death, opens = mark == Edge.DEATH, mark < Edge.COUNT
    settled = opens & ((closer != Mark.NOTHING) | is_death)
    unsettled = (~settled).nonzero()[0]
    held = unsettled[opens[unsettled]]
    carry = marks[row[held]]
    carry.thread[:], carry.mark[:] = thread[held], mark[held]

    bounds = np.append(grouped.firsts, len(row))
    bounds -= unsettled.searchsorted(bounds)
    has_rows = bounds[1:] > bounds[:-1]
    kept, *columns = without_rows([row, state, mark, cpu, end_cpu], settled)
    start = marks.time.take(kept)
    length = np.empty_like(start)
    np.subtract(start[1:], start[:-1], out=length[:-1])
    # Where the next mark was left out, it still ends the interval.
    cut = unsettled[settled[unsettled - 1] & (unsettled > 0)]
    lasts = cut - unsettled.searchsorted(cut) - 1
    length[lasts] = marks.time[row[cut]] - start[lasts]
    if is_death.any():
        length[columns[1] == Edge.DEATH] = 0

    def optional(values: Column, missing: int) -> Column:
        if (values[: None if values.strides[0] else 1] == missing).all():
            return constant(missing, values.dtype, len(kept))
        return pick(values, kept)

    peer, stack = optional(marks.peer, NO_TASK), optional(marks.stack, NO_STACK)
    return Folded(
        thread[grouped.firsts[has_rows]].astype(np.int64),
        np.append(bounds[:-1][has_rows], bounds[-1]),
        Intervals(*[start, length, *columns, peer, stack]),
        Marks.concat([carry, notes]),
    )


def _group(marks: Marks, incoming: Column | None, thread_count: int) -> _ByThread:
    sides = [marks.thread] if incoming is None else [marks.thread, incoming]
    threads = np.empty((len(marks), len(sides)), np.min_scalar_type(thread_count))
    edges = np.full(threads.shape, Edge.IN, np.uint8)
    edges[:, 0] = marks.mark
    for side, numbers in enumerate(sides):
        threads[:, side] = np.maximum(numbers, IDLE)
    order = stable_order(threads.ravel(), thread_count)[threads.size - np.count_nonzero(threads) :]
    thread, mark = threads.take(order), edges.take(order)
    order >>= len(sides) - 1
    return _ByThread(thread, mark, order)


def _attach_notes(marks: Marks, grouped: _ByThread, notes_lead: bool) -> tuple[_ByThread, Marks]:
    """Gives each note to its switch-out. Returns the rest, and the notes that are still to give."""
    is_note = grouped.mark >= Mark.NOTE
    if not is_note.any():
        return grouped, Marks.build()
    notes = np.flatnonzero(is_note)
    switches = np.flatnonzero(~is_note & (grouped.mark != Edge.WAKE))
    place = np.searchsorted(switches, notes) - (not notes_lead)
    target = np.append(switches, -1)[place]
    has_switch = (target >= 0) & (grouped.thread[target] == grouped.thread[notes])
    found = has_switch & Edge.is_out(grouped.mark[target])
    source, target = notes[found], target[found]

    edges, stacks = grouped.mark[source] - Mark.NOTE, marks.stack[grouped.row[source]]
    grouped.mark[target[edges != Edge.OUT]] = edges[edges != Edge.OUT]
    if (has_stack := stacks != NO_STACK).any():
        marks.stack[grouped.row[target[has_stack]]] = stacks[has_stack]

    waiting = notes[~has_switch & notes_lead]
    # A switch-out has at most two: a sched_switch and a context-switches sample.
    threads = np.append(grouped.thread[waiting], [IDLE, IDLE])
    return grouped.keep(~is_note), marks[grouped.row[waiting[threads[2:] != threads[:-2]]]]


def _join_twin_wakeups(marks: Marks, grouped: _ByThread, repeats: Column) -> _ByThread:
    """One event can record a wake-up, and another its stack. The kernel fires either first."""
    before, after = grouped.row[repeats - 1], grouped.row[repeats]
    leads, follows = marks.stack[before] != NO_STACK, marks.stack[after] != NO_STACK
    is_twin = (leads != follows) & (marks.time[after] - marks.time[before] < _TWINS_APART_NS)
    if not is_twin.any():
        return grouped
    with_stack, plain = (repeats - leads)[is_twin], (repeats - follows)[is_twin]
    marks.stack[grouped.row[plain]] = marks.stack[grouped.row[with_stack]]
    kept = np.ones(len(grouped.row), bool)
    kept[with_stack] = False
    return grouped.keep(kept)


def _settle_wakeups(marks: Marks, grouped: _ByThread) -> _ByThread:
    """Leaves only the wake-ups that open an interval, and those that it is too soon to judge."""
    is_wake = grouped.mark == Edge.WAKE
    if not is_wake.any():
        return grouped
    before = grouped.before()
    if (repeated := is_wake & (before == Edge.WAKE)).any():
        grouped = _join_twin_wakeups(marks, grouped, repeated.nonzero()[0])
        is_wake, before = grouped.mark == Edge.WAKE, grouped.before()
    if (repeated := is_wake & (before == Edge.WAKE)).any():
        # It must have run in between, so the CPU that the first one names says nothing.
        marks.cpu[grouped.row[np.flatnonzero(repeated) - 1]] = -1
        grouped = grouped.keep(~repeated)
        is_wake, before = grouped.mark == Edge.WAKE, grouped.before()
    after = grouped.after()
    running = is_wake & (before <= Edge.MIGRATED_IN)
    is_first = is_wake & ((before == Mark.NOTHING) | (before == Edge.NONE))
    early = ((running | is_first) & Edge.is_yield(after)).nonzero()[0]
    marks.woken_early[grouped.row[early + 1]] = True
    if marks.peer.flags.writeable:
        marks.peer[grouped.row[early + 1]] = marks.peer[grouped.row[early]]
    pointless = is_wake & Edge.is_out(before) & ~Edge.is_yield(before)
    return grouped.keep(~(pointless | (running & (after != Mark.NOTHING))))
