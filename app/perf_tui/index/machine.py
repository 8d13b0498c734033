"""What a batch's events mean for threads and CPUs, given where the switches come from."""

from typing import TYPE_CHECKING

from perf_parsers.limits import MAX_CPUS
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.capabilities import Capabilities, Source
from perf_parsers.model.events import INTERRUPT, NO_SAMPLE, NO_STACK, NO_TASK, Kind, Remark
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers
from perf_tui.index.lives import Lives
from perf_tui.index.states import IDLE, Closer, Edge
from perf_tui.index.task_tables import NO_PID, Threads

if TYPE_CHECKING:
    import cython
else:
    from perf_parsers.native import uncompiled as cython

UNSEEN = -3
_SURELY_DEAD_NS = 60_000_000_000
_TRACED_EDGES = {
    Remark.NONE: Edge.PREEMPT,
    Remark.SLEEPS: Edge.SLEEP,
    Remark.STOPPED: Edge.SLEEP,
    Remark.BLOCKS: Edge.BLOCK,
    Remark.DIES: Edge.DEATH,
}
# A switch record's edge without its flag, and with it.
RECORD_EDGES = {
    "preempt": (Edge.SLEEP, Edge.PREEMPT),
    "yield": (Edge.PREEMPT, Edge.SLEEP),
    None: (Edge.OUT, Edge.OUT),
}


class Machine:
    """Besides the intervals that it settles, it lists the batch's rows for each other table."""

    def __init__(self, threads: Threads, lives: Lives, with_causes: bool) -> None:
        self.threads = threads
        self.lives = lives
        self.on_cpu = zeros("i", MAX_CPUS + 1)  # by CPU plus one; the thread less UNSEEN
        self.cpu_count = 0
        self.handovers = Numbers()  # `other` takes `cpu`
        self.moves = Numbers()
        self.remarks = Numbers()
        self.readings = Numbers()  # for `pairing`
        self.samples = Numbers()
        self._with_causes = with_causes
        self._traced_edges = zeros("b", Remark.COUNT)

    def learn(self, can: Capabilities) -> None:
        self._has_switches, self._has_wakeups = can.switches, can.wakeups
        self._has_migrations = can.migrations
        self._whole_cpus, self._from_tracepoint = can.whole_cpus, can.from_tracepoint
        self._from_cpu_records = can.source is Source.CPU_RECORDS
        self._misses_switch_ins = can.source is Source.TASK_TRACEPOINT
        self._plain_edge, self._flagged_edge = RECORD_EDGES[can.switch_bit]
        for remark, edge in _TRACED_EDGES.items():
            # If they do not tell, they are thinned, and give only their stacks.
            self._traced_edges[remark] = edge if can.tells_blocked else Edge.OUT
        self.lives.cover(self.threads.count)
        self.lives.settled.count = self.handovers.count = self.moves.count = 0
        self.remarks.count = self.readings.count = self.samples.count = 0

    def holders(self) -> list[int]:
        """By CPU; UNSEEN for one that has had no switch."""
        return [held + UNSEEN for held in memoryview(self.on_cpu)[1 : self.cpu_count + 1]]

    def attach(self, tids: frozenset[int], start: int) -> None:
        """These were traced from the start. perf also describes tasks that it does not trace."""
        seen = set()
        for thread in range(1, self.threads.count):
            tid = self.threads.tid[thread]
            if tid in tids and tid not in seen and self.threads.pid[thread] != NO_PID:
                seen.add(tid)
                if self.threads.exited[thread] >= start:
                    self.threads.is_traced[thread] = True
                    self.lives.open(thread, start, Edge.NONE, -1)

    def fold(self, batch: EventBatch, silent_ends: Numbers) -> None:
        """Its tids have been numbered."""
        self._make_room(batch.count)
        with cython.nogil:
            self._bury_exited(batch.time[0] - _SURELY_DEAD_NS)
            for row in range(batch.count):
                is_sample = batch.with_samples and batch.event[row] != NO_SAMPLE
                if is_sample and batch.sampled_tid[row] == NO_TASK and self._whole_cpus:
                    batch.sampled_tid[row] = self._reaped_task(batch.sampled_cpu[row])
                if batch.kind[row] == Kind.SWITCH:
                    self._switch(batch, row)
                elif batch.kind[row] != Kind.NONE:
                    self._other(batch, row)
                if is_sample:
                    self._sample(batch, row)
            for place in range(silent_ends.count):
                thread = silent_ends.values[place]
                self.lives.settle(thread, self.threads.ended[thread], Closer.SWITCH_OUT, -1)
                self.lives.clear(thread)

    def _make_room(self, events: int) -> None:
        """An event opens two intervals at most. What is open, or ends unseen, makes up to three."""
        needed = 2 * events + 3 * self.lives.count
        if needed > self.lives.settled.capacity:
            self.lives.settled.reserve(2 * needed)  # growing costs fresh pages, and room does not

    def _switch(self, batch: EventBatch, row: int) -> None:
        time, cpu, leaving, entering = (
            batch.time[row],
            batch.cpu[row],
            batch.tid[row],
            batch.other[row],
        )
        edge, stack = self._traced_edges[batch.remark[row]], _stack_of(batch, row)
        if batch.remark[row] == Remark.STOPPED and self._with_causes:
            self.remarks.append(row)
        self._note_traced(leaving)
        if self._from_tracepoint:
            if self._is_living(leaving, time):
                self.lives.switch_out(leaving, time, edge, cpu, entering, stack)
            if self._is_living(entering, time):
                self.lives.switch_in(entering, time, cpu)
            self._hand_over(batch, row, entering)
        elif self._is_living(leaving, time):
            self.lives.tell_of_next_switch_out(leaving, edge, stack)

    def _other(self, batch: EventBatch, row: int) -> None:
        kind, thread = batch.kind[row], batch.tid[row]
        if kind in (Kind.WAKE, Kind.WAKE_NEW):
            self._wake(batch, row)
        elif kind in (Kind.SWITCH_IN, Kind.SWITCH_OUT):
            self._note_traced(thread)
            if not self._from_tracepoint:
                self._switch_record(batch, row)
        elif kind == Kind.OUT_STACK and self._is_living(thread, batch.time[row]):
            if self._from_tracepoint:
                self.lives.tell_of_last_switch_out(thread, _stack_of(batch, row))
            else:
                self.lives.tell_of_next_switch_out(thread, Edge.OUT, _stack_of(batch, row))
        elif kind == Kind.MIGRATE and self._has_migrations:
            self.moves.append(row)
        elif kind == Kind.READING:
            self.readings.append(row)
        elif kind == Kind.TAKE_OVER and self._has_switches:
            self.lives.switch_in(thread, batch.time[row], -1)

    def _wake(self, batch: EventBatch, row: int) -> None:
        time, thread, waker = batch.time[row], batch.tid[row], batch.other[row]
        if batch.remark[row] == Remark.IN_SOFTIRQ:
            waker = INTERRUPT  # only a stack can tell whether it is its host's doing
            if self._with_causes:
                self.remarks.append(row)
        if (self._has_wakeups or batch.kind[row] == Kind.WAKE_NEW) and self._is_living(
            thread, time
        ):
            self.lives.wake(thread, time, batch.cpu[row], waker, _stack_of(batch, row))

    def _switch_record(self, batch: EventBatch, row: int) -> None:
        time, cpu, thread = batch.time[row], batch.cpu[row], batch.tid[row]
        if batch.kind[row] == Kind.SWITCH_IN:
            if self._is_living(thread, time):
                self.lives.switch_in(thread, time, cpu)
            self._hand_over(batch, row, thread)
        else:
            if thread == NO_TASK and self._from_cpu_records:
                thread = self._reaped_task(cpu)
            if self._is_living(thread, time):
                edge = (
                    self._flagged_edge if batch.remark[row] == Remark.FLAGGED else self._plain_edge
                )
                self.lives.switch_out(thread, time, edge, cpu, NO_TASK, NO_STACK)
            if not self._whole_cpus:  # nobody that we know has the CPU now
                self._hand_over(batch, row, NO_TASK)

    def _sample(self, batch: EventBatch, row: int) -> None:
        thread = batch.sampled_tid[row]
        if batch.sampled_cpu[row] < 0 and thread > IDLE:
            batch.sampled_cpu[row] = self.lives.cpu[thread]
        self.samples.append(row)

    def _is_living(self, thread: int, time: int) -> bool:
        return self._has_switches and thread > IDLE and time <= self.threads.ended[thread]

    def _note_traced(self, thread: int) -> None:
        if not self._whole_cpus and thread >= IDLE:
            self.threads.is_traced[thread] = True

    def _reaped_task(self, cpu: int) -> int:
        """Its tid reads -1. It is whoever has the CPU."""
        return max(self.on_cpu[cpu + 1] + UNSEEN, NO_TASK) if cpu >= 0 else NO_TASK

    def _hand_over(self, batch: EventBatch, row: int, thread: int) -> None:
        cpu = batch.cpu[row]
        batch.other[row], self.on_cpu[cpu + 1] = thread, thread - UNSEEN
        self.cpu_count = max(self.cpu_count, cpu + 1)
        if self._with_causes or thread == IDLE:  # blind spots are judged by when CPUs idled
            self.handovers.append(row)

    def _bury_exited(self, before: int) -> None:
        """Switch records do not say which switch-out after EXIT is the last. Only time does."""
        for thread in range(self.lives.count if self._from_cpu_records else 0):
            since = self.lives.since[thread]
            if self.lives.is_out(thread) and self.threads.exited[thread] <= since < before:
                self.lives.bury(thread)

    def close(self, end: int, blind_after: int, is_cut: bool) -> None:
        """Settles all that is open."""
        self._make_room(0)
        with cython.nogil:
            self._bury_exited(end + 1)
            for thread in range(self.lives.count):
                if self.lives.is_open(thread):
                    self._close(thread, end, blind_after, is_cut)

    def _close(self, thread: int, end: int, blind_after: int, is_cut: bool) -> None:
        latest = (
            self.lives.woken_at[thread] if self.lives.wakeups[thread] else self.lives.since[thread]
        )
        if self._may_have_switched(thread, is_cut):
            if self.threads.exited[thread] < end:  # its last switch-out is missing
                end = max(self.threads.exited[thread], latest)
            self.lives.settle(thread, end, Closer.BLINDNESS, -1)
        else:
            if latest <= blind_after < end:
                self.lives.settle(thread, blind_after, Closer.SILENCE, -1)
                self.lives.open(thread, blind_after, Edge.NONE, -1)
            self.lives.settle(thread, end, Closer.SILENCE, -1)

    def _may_have_switched(self, thread: int, is_cut: bool) -> bool:
        if self.lives.is_running(thread):
            cpu = self.lives.cpu[thread]
            return self._whole_cpus and cpu >= 0 and self.on_cpu[cpu + 1] + UNSEEN != thread
        if self._misses_switch_ins:  # other tasks' switches bring it back unseen
            return True
        # Only its end shows that a wait is no switch that the kernel dropped, and that is cut off.
        return is_cut and (
            self.lives.edge[thread] == Edge.PREEMPT or self.lives.wakeups[thread] > 0
        )


def _stack_of(batch: EventBatch, row: int) -> int:
    return batch.stack[row] if batch.with_samples and batch.has_callers[row] else NO_STACK


def first_switch_time(batch: EventBatch) -> int | None:
    """Or that of any other event of the scheduler's."""
    for row in range(batch.count):
        if batch.kind[row] in (
            Kind.SWITCH,
            Kind.SWITCH_IN,
            Kind.SWITCH_OUT,
            Kind.WAKE,
            Kind.WAKE_NEW,
        ):
            return batch.time[row]
    return None
