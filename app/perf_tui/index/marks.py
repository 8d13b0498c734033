"""What a batch's events mean, given where the recording's switches come from."""

from dataclasses import replace
from functools import cache

import numpy as np

from perf_parsers.batch import NO_TASK, Kind, Samples, SchedEvents
from perf_parsers.columns import Column, blend, constant, distinct, translate
from perf_parsers.limits import MAX_TIME
from perf_parsers.recording import Ending
from perf_tui.index.capabilities import Capabilities, Source
from perf_tui.index.machine import Mark, Marks
from perf_tui.index.numbering import outlived
from perf_tui.index.segment import Handovers
from perf_tui.index.states import IDLE, Edge
from perf_tui.index.tasks import Tasks
from perf_tui.index.timed_lookup import TimedLookup

_SURELY_DEAD_NS = 60_000_000_000


def marks_of(
    carry: Marks, sched: SchedEvents, tasks: Tasks, can: Capabilities, with_causes: bool
) -> tuple[Marks, Column | None]:
    """The carry and the batch's own marks; and for each, a thread that switches in with it."""
    mark = translate(sched.kind, _mark_table(can))
    thread = sched.tid * (mark != Mark.NOTHING)  # IDLE is 0
    thread[outlived(tasks, thread, sched.time)] = IDLE
    never = np.zeros(len(mark), bool)
    peers = sched.other if with_causes else constant(NO_TASK, "i4", len(sched))
    marks = Marks(sched.time, thread, mark, sched.cpu, peers, sched.stack, never)
    starts, ends = _silent(tasks.silent_starts, Edge.IN), _silent(tasks.silent_ends, Mark.EXIT)
    if not can.switches:
        starts = starts[:0]
    incoming = None
    if can.from_tracepoint:
        handed = sched.other * (sched.kind <= Kind.SWITCH_DEAD)
        if tasks.exit_ends_thread:
            handed[outlived(tasks, handed, sched.time)] = IDLE
        before, after = np.zeros(len(carry) + len(starts), "i4"), np.zeros(len(ends), "i4")
        incoming = np.concatenate([before, handed, after])
    return Marks.joined([carry, *filter(len, [starts]), marks, *filter(len, [ends])]), incoming


def _silent(moments: list[tuple[int, int]], mark: int) -> Marks:
    """Empties the list."""
    times, threads = np.array(moments, np.int64).reshape(-1, 2).T
    moments.clear()
    return Marks.build(len(times), time=times, thread=threads, mark=mark)


def closing_marks(
    carry: Marks, end: int, ending: Ending, on_cpu: Column, tasks: Tasks, can: Capabilities
) -> Marks:
    """The carry, and what ends each thread's open intervals."""
    carry = with_burials(carry, MAX_TIME, tasks, can)
    carry = carry[carry.mark < Edge.COUNT]
    threads, is_running = distinct(carry.thread), carry.mark <= Edge.MIGRATED_IN
    ends = Marks.build(len(threads), time=end, thread=threads, mark=Mark.END)
    if can.source is Source.TASK_TRACEPOINT:  # other tasks' switches bring it back unseen
        ends.mark[~np.isin(threads, carry.thread[is_running])] = Mark.BLIND_END
    elif can.whole_cpus:
        replaced = is_running & (on_cpu[carry.cpu] != carry.thread) & (carry.cpu >= 0)
        ends.mark[np.isin(threads, carry.thread[replaced])] = Mark.BLIND_END
    if ending.is_cut:
        # Only its end shows that a wait is no switch that the kernel dropped, and that is cut off.
        is_waiting = (carry.mark == Edge.PREEMPT) | (carry.mark == Edge.WAKE)
        waiting = np.setdiff1d(carry.thread[is_waiting], carry.thread[is_running])
        ends.mark[np.isin(threads, waiting)] = Mark.BLIND_END
    blind_after = end if ending.blind_after is None else ending.blind_after
    latest = np.zeros(len(threads), np.int64)
    np.maximum.at(latest, threads.searchsorted(carry.thread), carry.time)
    # Its last switch-out is missing, but it did not live on.
    has_exited = (ends.mark == Mark.BLIND_END) & (tasks.exited[threads] < end)
    ends.time[has_exited] = np.maximum(tasks.exited[threads], latest)[has_exited]
    seen = threads[(ends.mark == Mark.END) & (latest <= blind_after) & (blind_after < end)]
    blindings = Marks.build(len(seen), time=min(blind_after, end), thread=seen, mark=Edge.NONE)
    return Marks.joined([carry, blindings, ends])


def with_burials(carry: Marks, now: int, tasks: Tasks, can: Capabilities) -> Marks:
    """The carry, in which a long-past switch-out after EXIT has turned out to be the last."""
    if can.source is not Source.CPU_RECORDS:
        return carry
    is_last = Edge.is_out(carry.mark) & (tasks.exited[carry.thread] <= carry.time)
    is_last &= carry.time < now - _SURELY_DEAD_NS
    return replace(carry, mark=np.where(is_last, np.uint8(Edge.DEATH), carry.mark))


@cache
def _mark_table(can: Capabilities) -> Column:
    """The mark for each kind of event. Whatever is not the source of switches only adds notes."""
    table = np.full(Kind.COUNT + 1, Mark.NOTHING, np.uint8)
    if not can.switches:
        return table
    table[Kind.WAKE_NEW] = Edge.WAKE
    table[Kind.WAKE] = Edge.WAKE if can.wakeups else Mark.NOTHING
    table[Kind.OUT_STACK] = Mark.NOTE + Edge.OUT
    traced = [Kind.SWITCH_RUNNABLE, Kind.SWITCH_SLEEP, Kind.SWITCH_BLOCK, Kind.SWITCH_DEAD]
    table[traced] = [Edge.PREEMPT, Edge.SLEEP, Edge.BLOCK, Edge.DEATH]
    if not can.tells_blocked:  # if there are any, they are thinned, and give only their stacks
        table[traced] = Edge.OUT
    if not can.from_tracepoint:
        table[traced] += np.uint8(Mark.NOTE)
        table[Kind.RECORD_IN] = Edge.IN
        table[[Kind.RECORD_OUT, Kind.RECORD_OUT_FLAGGED]] = {
            "preempt": (Edge.SLEEP, Edge.PREEMPT),
            "yield": (Edge.PREEMPT, Edge.SLEEP),
            None: (Edge.OUT, Edge.OUT),
        }[can.switch_bit]
    return table


def handovers_of(sched: SchedEvents, can: Capabilities) -> tuple[Handovers, Column]:
    """A row for each event, and the rows in which a CPU does change hands."""
    if can.from_tracepoint:
        thread, is_real = sched.other, sched.kind <= Kind.SWITCH_DEAD
    else:
        is_real = sched.kind == Kind.RECORD_IN
        thread = blend(~is_real, NO_TASK, sched.tid)
        if not can.whole_cpus:  # nobody that we know has the CPU after a switch-out
            is_real = (sched.kind >= Kind.RECORD_IN) & Kind.is_switch(sched.kind)
    every = Handovers(sched.time, sched.cpu, thread, sched.priority_in, sched.priority_out)
    return every, is_real.nonzero()[0]


def place_samples(samples: Samples, marks: Marks, incoming: Column | None) -> Samples:
    """A sample that carries no CPU is on its thread's current one."""
    rows = np.flatnonzero((samples.cpu < 0) & (samples.tid > IDLE))
    if not len(rows):
        return samples
    threads = np.where(marks.mark <= Edge.DEATH, marks.thread, IDLE)
    known = np.tile(np.arange(len(marks)), 1 if incoming is None else 2)
    threads = threads if incoming is None else np.concatenate([threads, incoming])
    useful = np.flatnonzero((threads > IDLE) & (marks.cpu[known] >= 0))
    useful = useful[np.argsort(marks.time[known[useful]], kind="stable")]
    current = TimedLookup(marks.time[known[useful]], threads[useful], marks.cpu[known[useful]])
    cpus = samples.cpu.copy()
    cpus[rows] = current.at(samples.tid[rows], samples.time[rows], -1)
    return replace(samples, cpu=cpus)
