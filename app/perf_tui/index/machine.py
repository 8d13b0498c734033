"""The state machine, run on whole columns: marks in time order in, intervals by thread out.

An interval's state depends on the mark that opens it and the switch that closes it. So each
thread's last switch, and a wake-up after that, are carried over to lead the next batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perf_parsers.batch import NO_STACK, NO_TASK
from perf_parsers.columns import Column, Table, column, run_starts, stable_order
from perf_tui.index.segment import Intervals
from perf_tui.index.states import IDLE, Edge, State


class Mark(Edge):
    """Besides edges, marks that open no interval."""

    EXIT = 8  # where the recording has no last switch-out
    END = 9  # of the recording
    BLIND_END = 10  # the same, but the thread may have switched unseen
    NOTHING = 11
    NOTE = 16  # added to the edge that a sample gives to a nearby switch-out, with its stack


@dataclass(frozen=True, eq=False)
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
        table[edge, [Edge.IN, Edge.MIGRATED_IN, Mark.END]] = state
    return table.ravel()


_STATES = _state_table()


class _ByThread:
    """Marks grouped by thread. `row` leads back to their other columns, which move only once."""

    def __init__(self, thread: Column, mark: Column, row: Column) -> None:
        self.thread, self.mark, self.row = thread, mark, row
        self.first = run_starts(thread)

    def keep(self, wanted: Column) -> "_ByThread":
        if wanted.all():
            return self
        rows = np.flatnonzero(wanted)
        return _ByThread(self.thread[rows], self.mark[rows], self.row[rows])

    def before(self) -> Column:
        marks = np.roll(self.mark, 1)
        marks[self.first] = Mark.NOTHING
        return marks

    def after(self, marks: Column | None = None) -> Column:
        following = np.roll(self.mark if marks is None else marks, -1)
        following[np.roll(self.first, -1)] = Mark.NOTHING
        return following


def fold(marks: Marks, incoming: Column | None, thread_count: int, notes_lead: bool) -> Folded:
    """`incoming` has, for each mark, a thread that switches in at the same moment.

    `marks` is used as scratch space.
    """
    grouped, notes = _attach_notes(marks, _group(marks, incoming, thread_count), notes_lead)
    grouped = _settle_wakeups(marks, grouped)
    thread, mark, row = grouped.thread, grouped.mark, grouped.row
    time, cpu = marks.time[row], marks.cpu[row]

    after = grouped.after()
    wakes_next = after == Edge.WAKE
    closer = np.where(wakes_next, grouped.after(after), after)
    end_cpu = np.where(wakes_next, np.roll(cpu, -2), np.roll(cpu, -1))
    moved = (cpu != end_cpu) & (cpu >= 0) & (end_cpu >= 0) & (mark != Edge.WAKE)
    migrations = np.flatnonzero(moved & (closer == Edge.IN))
    mark[migrations + 1 + wakes_next[migrations]] = Edge.MIGRATED_IN

    state = _STATES.take(mark * np.uint8(16) + closer)
    state[moved & (state == State.RUNNING)] = State.UNKNOWN  # so switches are missing
    state[marks.woken_early[row] & (after == Edge.IN) & Edge.is_yield(mark)] = State.WOKEN
    length = np.empty_like(time)
    np.subtract(time[1:], time[:-1], out=length[:-1])
    is_death = mark == Edge.DEATH
    length[is_death] = 0

    opens = mark < Edge.COUNT
    settled = opens & ((closer != Mark.NOTHING) | is_death)
    held = np.flatnonzero(opens & ~settled)
    carry = marks[row[held]]
    carry.thread[:], carry.mark[:] = thread[held], mark[held]

    thread, row = thread[settled], row[settled]
    starts = np.flatnonzero(run_starts(thread))
    has_stacks = bool((marks.stack != NO_STACK).any())
    intervals = Intervals(
        *(values[settled] for values in (time, length, state, mark, cpu, end_cpu)),
        peer=marks.peer[row],
        stack=marks.stack[row] if has_stacks else np.broadcast_to(np.int32(NO_STACK), len(row)),
    )
    bounds = np.append(starts, len(thread))
    return Folded(thread[starts], bounds, intervals, Marks.concat([carry, notes]))


def _group(marks: Marks, incoming: Column | None, thread_count: int) -> _ByThread:
    thread, mark = marks.thread, marks.mark
    if incoming is not None:
        thread, mark = np.empty(2 * len(marks), np.int32), np.zeros(2 * len(marks), np.uint8)
        thread[::2], thread[1::2], mark[::2] = marks.thread, incoming, marks.mark
    order = np.flatnonzero(thread > IDLE)
    order = order[stable_order(thread[order], thread_count)]
    return _ByThread(thread[order], mark[order], order if incoming is None else order >> 1)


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
    marks.stack[grouped.row[target[stacks != NO_STACK]]] = stacks[stacks != NO_STACK]

    waiting = notes[~has_switch & notes_lead]
    # A switch-out has at most two: a sched_switch and a context-switches sample.
    threads = np.append(grouped.thread[waiting], [IDLE, IDLE])
    return grouped.keep(~is_note), marks[grouped.row[waiting[threads[2:] != threads[:-2]]]]


def _settle_wakeups(marks: Marks, grouped: _ByThread) -> _ByThread:
    """Leaves only the wake-ups that open an interval, and those that it is too soon to judge."""
    is_wake = grouped.mark == Edge.WAKE
    if not is_wake.any():
        return grouped
    before = grouped.before()
    if (repeated := is_wake & (before == Edge.WAKE)).any():
        # It must have run in between, so the CPU that the first one names says nothing.
        marks.cpu[grouped.row[np.flatnonzero(repeated) - 1]] = -1
        grouped = grouped.keep(~repeated)
        is_wake, before = grouped.mark == Edge.WAKE, grouped.before()
    after = grouped.after()
    running = is_wake & (before <= Edge.MIGRATED_IN)
    early = np.flatnonzero((running | (is_wake & grouped.first)) & Edge.is_yield(after))
    marks.woken_early[grouped.row[early + 1]] = True
    marks.peer[grouped.row[early + 1]] = marks.peer[grouped.row[early]]
    pointless = is_wake & Edge.is_out(before) & ~Edge.is_yield(before)
    return grouped.keep(~(pointless | (running & (after != Mark.NOTHING))))
