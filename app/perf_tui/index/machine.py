"""What a batch's events mean for threads and CPUs, given where the switches come from."""

from perf_parsers.limits import MAX_CPUS
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.capabilities import Capabilities, Source
from perf_parsers.model.events import (
    INTERRUPT,
    NO_SAMPLE,
    NO_STACK,
    NO_TASK,
    EventRow,
    ExtraRow,
    Kind,
    Remark,
)
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers
from perf_tui.index.life_rows import Life
from perf_tui.index.lives import Lives
from perf_tui.index.states import IDLE, Closer, Edge
from perf_tui.index.task_tables import NO_PID, Threads
from perf_tui.index.unsealed import NewHandovers, NewSamples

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
    """It writes the large tables, and lists the batch's rows for each other table."""

    def __init__(self, threads: Threads, lives: Lives, with_causes: bool) -> None:
        self.threads = threads
        self.lives = lives
        self.on_cpu = zeros("i", MAX_CPUS + 1)  # by CPU plus one; the thread less UNSEEN
        self.cpu_count = 0
        self.handovers, self.samples = NewHandovers(lives.allocate), NewSamples(lives.allocate)
        self.moves = Numbers()
        self.remarks = Numbers()
        self.readings = Numbers()  # for `pairing`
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
        self.lives.begin_segment(self.threads.count)
        self.moves.count = self.remarks.count = self.readings.count = 0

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
                    self.lives.open(self._life(thread), start, Edge.NONE, -1)

    def fold(self, batch: EventBatch, silent_ends: Numbers) -> None:
        """Its tids have been numbered."""
        self._make_room(batch)
        events = batch.events
        with cython.nogil:
            self._bury_exited(batch.events[0].time - _SURELY_DEAD_NS)
            for row in range(batch.count):
                event = cython.address(events[row])
                if event.has_extra:
                    self._apply_with_extra(event, cython.address(batch.extras[row]), row)
                else:
                    self._apply(event, NO_STACK, row)
            for place in range(silent_ends.count):
                thread = silent_ends.values[place]
                ended = self.threads.ended[thread]
                self.lives.settle(self._life(thread), ended, Closer.SWITCH_OUT, -1)
                self.lives.clear(thread)

    def _make_room(self, batch: EventBatch) -> None:
        """An event opens one interval at most for its thread, and a switch one for the next too."""
        events, lives = batch.events, self.lives.rows
        with cython.nogil:
            for row in range(batch.count):
                event = cython.address(events[row])
                if event.kind == Kind.SWITCH and event.other > IDLE:
                    lives[event.other].room += 1
                if event.tid > IDLE and event.kind in (
                    Kind.SWITCH,
                    Kind.WAKE,
                    Kind.SWITCH_IN,
                    Kind.SWITCH_OUT,
                    Kind.WAKE_NEW,
                    Kind.TAKE_OVER,
                ):
                    lives[event.tid].room += 1
        if self._from_cpu_records:
            self._make_room_for_reaped(batch)
        self.lives.make_room()
        self.handovers.start_over(batch.count)
        self.samples.start_over(batch.count)

    def _make_room_for_reaped(self, batch: EventBatch) -> None:
        """Their switch-outs name no thread, so this looks ahead as `_reaped_task` will."""
        on_cpu = zeros("i", MAX_CPUS + 1)
        on_cpu[:] = self.on_cpu
        with cython.nogil:
            for row in range(batch.count):
                event = cython.address(batch.events[row])
                if event.kind == Kind.SWITCH_IN:
                    on_cpu[event.cpu + 1] = event.tid - UNSEEN
                elif event.kind == Kind.SWITCH_OUT and event.tid == NO_TASK:
                    self._life(max(on_cpu[event.cpu + 1] + UNSEEN, IDLE)).room += 1

    def _apply_with_extra(self, event: EventRow, extra: ExtraRow, row: int) -> None:
        is_sample = extra.event != NO_SAMPLE
        if is_sample and extra.sampled_tid == NO_TASK and self._whole_cpus:
            extra.sampled_tid = self._reaped_task(extra.sampled_cpu)
        self._apply(event, extra.stack if event.has_callers else NO_STACK, row)
        if is_sample:
            if extra.sampled_cpu < 0 and extra.sampled_tid > IDLE:
                extra.sampled_cpu = self._life(extra.sampled_tid).cpu
            self._add_sample(event, extra)

    def _add_sample(self, event: EventRow, extra: ExtraRow) -> None:
        row = self.samples.count
        self.samples.count += 1
        self.samples.time[row], self.samples.subject[row] = event.time, event.tid
        self.samples.event[row], self.samples.period[row] = extra.event, extra.value
        self.samples.tid[row], self.samples.cpu[row] = extra.sampled_tid, extra.sampled_cpu
        self.samples.stack[row], self.samples.flags[row] = extra.stack, extra.flags
        self.samples.address[row] = extra.address

    def _apply(self, event: EventRow, stack: int, row: int) -> None:
        kind, thread = event.kind, event.tid
        if kind == Kind.SWITCH:
            self._switch(event, stack, row)
        elif kind in (Kind.WAKE, Kind.WAKE_NEW):
            self._wake(event, stack, row)
        elif kind in (Kind.SWITCH_IN, Kind.SWITCH_OUT):
            self._note_traced(thread)
            if not self._from_tracepoint:
                self._switch_record(event)
        elif kind == Kind.OUT_STACK and self._is_living(thread, event.time):
            if self._from_tracepoint:
                self.lives.tell_of_last_switch_out(self._life(thread), stack)
            else:
                self.lives.tell_of_next_switch_out(self._life(thread), Edge.OUT, stack)
        elif kind == Kind.MIGRATE and self._has_migrations:
            self.moves.append(row)
        elif kind == Kind.READING:
            self.readings.append(row)
        elif kind == Kind.TAKE_OVER and self._has_switches:
            self.lives.switch_in(self._life(thread), event.time, -1)

    def _switch(self, event: EventRow, stack: int, row: int) -> None:
        time, cpu, leaving, entering = event.time, event.cpu, event.tid, event.other
        edge = self._traced_edges[event.remark]
        if event.remark == Remark.STOPPED and self._with_causes:
            self.remarks.append(row)
        self._note_traced(leaving)
        if self._from_tracepoint:
            if self._is_living(leaving, time):
                self.lives.switch_out(self._life(leaving), time, edge, cpu, entering, stack)
            if self._is_living(entering, time):
                self.lives.switch_in(self._life(entering), time, cpu)
            self._hand_over(event, entering)
        elif self._is_living(leaving, time):
            self.lives.tell_of_next_switch_out(self._life(leaving), edge, stack)

    def _wake(self, event: EventRow, stack: int, row: int) -> None:
        time, thread, waker = event.time, event.tid, event.other
        if event.remark == Remark.IN_SOFTIRQ:
            waker = INTERRUPT  # only a stack can tell whether it is its host's doing
            if self._with_causes:
                self.remarks.append(row)
        if (self._has_wakeups or event.kind == Kind.WAKE_NEW) and self._is_living(thread, time):
            self.lives.wake(self._life(thread), time, event.cpu, waker, stack)

    def _switch_record(self, event: EventRow) -> None:
        time, cpu, thread = event.time, event.cpu, event.tid
        if event.kind == Kind.SWITCH_IN:
            if self._is_living(thread, time):
                self.lives.switch_in(self._life(thread), time, cpu)
            self._hand_over(event, thread)
        else:
            if thread == NO_TASK and self._from_cpu_records:
                thread = self._reaped_task(cpu)
            if self._is_living(thread, time):
                edge = self._flagged_edge if event.remark == Remark.FLAGGED else self._plain_edge
                self.lives.switch_out(self._life(thread), time, edge, cpu, NO_TASK, NO_STACK)
            if not self._whole_cpus:  # nobody that we know has the CPU now
                self._hand_over(event, NO_TASK)

    def _life(self, thread: int) -> Life:
        return cython.address(self.lives.rows[thread])

    def _is_living(self, thread: int, time: int) -> bool:
        return self._has_switches and thread > IDLE and time <= self.threads.ended[thread]

    def _note_traced(self, thread: int) -> None:
        if not self._whole_cpus and thread >= IDLE:
            self.threads.is_traced[thread] = True

    def _reaped_task(self, cpu: int) -> int:
        """Its tid reads -1. It is whoever has the CPU."""
        return max(self.on_cpu[cpu + 1] + UNSEEN, NO_TASK) if cpu >= 0 else NO_TASK

    def _hand_over(self, event: EventRow, thread: int) -> None:
        self.on_cpu[event.cpu + 1] = thread - UNSEEN
        self.cpu_count = max(self.cpu_count, event.cpu + 1)
        if self._with_causes or thread == IDLE:  # blind spots are judged by when CPUs idled
            row = self.handovers.count
            self.handovers.count += 1
            self.handovers.time[row], self.handovers.cpu[row] = event.time, event.cpu
            self.handovers.thread[row] = thread
            self.handovers.priority_in[row] = event.priority_in
            self.handovers.priority_out[row] = event.priority_out

    def _bury_exited(self, before: int) -> None:
        """Switch records do not say which switch-out after EXIT is the last. Only time does."""
        for thread in range(self.lives.count if self._from_cpu_records else 0):
            life = self._life(thread)
            if self.lives.is_out(life) and self.threads.exited[thread] <= life.since < before:
                self.lives.bury(life)

    def close(self, end: int, blind_after: int, is_cut: bool) -> None:
        """Settles all that is open."""
        self._make_room(EventBatch())
        with cython.nogil:
            self._bury_exited(end + 1)
            for thread in range(self.lives.count):
                if self.lives.is_open(self._life(thread)):
                    self._close(self._life(thread), end, blind_after, is_cut)

    def _close(self, life: Life, end: int, blind_after: int, is_cut: bool) -> None:
        latest = life.woken_at if life.wakeups else life.since
        if self._may_have_switched(life, is_cut):
            if self.threads.exited[life.thread] < end:  # its last switch-out is missing
                end = max(self.threads.exited[life.thread], latest)
            self.lives.settle(life, end, Closer.BLINDNESS, -1)
        else:
            if latest <= blind_after < end:
                self.lives.settle(life, blind_after, Closer.SILENCE, -1)
                self.lives.open(life, blind_after, Edge.NONE, -1)
            self.lives.settle(life, end, Closer.SILENCE, -1)

    def _may_have_switched(self, life: Life, is_cut: bool) -> bool:
        if self.lives.is_running(life):
            cpu = life.cpu
            return self._whole_cpus and cpu >= 0 and self.on_cpu[cpu + 1] + UNSEEN != life.thread
        if self._misses_switch_ins:  # other tasks' switches bring it back unseen
            return True
        # Only its end shows that a wait is no switch that the kernel dropped, and that is cut off.
        return is_cut and (life.edge == Edge.PREEMPT or life.wakeups > 0)


def first_switch_time(batch: EventBatch) -> int | None:
    """Or that of any other event of the scheduler's."""
    for row in range(batch.count):
        kind = batch.events[row].kind
        if kind in (Kind.SWITCH, Kind.SWITCH_IN, Kind.SWITCH_OUT, Kind.WAKE, Kind.WAKE_NEW):
            return batch.events[row].time
    return None
