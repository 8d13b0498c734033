"""Tracepoints' payloads, read by the recording's own format text."""

from perf_parsers.limits import MAX_CPUS, MAX_TID
from perf_parsers.model.events import (
    IN_INTERRUPT,
    INTERRUPT,
    NO_PRIORITY,
    PRIORITY_BASE,
    TRACE_FLAG_SOFTIRQ,
    EventRow,
    Kind,
    Remark,
)
from perf_parsers.model.ordering import Reorderer
from perf_parsers.perf.layout import Record
from perf_parsers.perf.plans import NameLayout, Plans, SchedLayout
from perf_parsers.perf.task_decoder import TaskDecoder

_ABSENT = -0xFFFF  # is no task, no CPU and no priority


class TracepointDecoder:
    def __init__(self, record: Record, order: Reorderer, tasks: TaskDecoder, plans: Plans) -> None:
        self.plans = plans
        self.highest_cpu = -1
        self.has_impossible_states = False
        self._record = record
        self._order = order
        self._tasks = tasks
        self._start = self._payload = 0

    def decode(self, kind: int, time: int, start: int, payload: int, cpu: int) -> EventRow:
        """Of the record at `start`, whose payload is whole."""
        self._start, self._payload = start, payload
        # With a constant for `is_direct`, the compiler makes a version that only reads words.
        if kind == Kind.SWITCH:
            if self._is_direct(self.plans.switch_layout):
                return self._switch(time, cpu, self.plans.switch_layout, True)
            return self._switch(time, cpu, self.plans.switch_layout, False)
        if kind == Kind.WAKE:
            if self._is_direct(self.plans.wake_layout):
                return self._wake(kind, time, self.plans.wake_layout, True)
            return self._wake(kind, time, self.plans.wake_layout, False)
        if kind == Kind.WAKE_NEW:
            return self._wake(kind, time, self.plans.wake_new_layout, False)
        return self._migrate(time, self.plans.migrate_layout)

    def _switch(self, time: int, cpu: int, where: SchedLayout, is_direct: bool) -> EventRow:
        leaving = _tid(self._field(where.task, is_direct))
        entering = _tid(self._field(where.other, is_direct))
        state = self._field(where.state, is_direct)
        priority_in = _priority(self._field(where.priority_in, is_direct))
        priority_out = _priority(self._field(where.priority_out, is_direct))
        if not (self._has_comm_record(leaving) and self._has_comm_record(entering)):
            self._note_name(time, leaving, where.task_name)
            self._note_name(time, entering, where.other_name)
            self._note_running(time, leaving)
        # The kernels that get prev_state wrong set two bits, or have the idle task sleep.
        if state & state - 1 & 0xFF or (not leaving and state & 0xFF):
            self.has_impossible_states = True
        row = self._order.add(time, Kind.SWITCH, leaving, entering)
        row.priority_in, row.priority_out = priority_in, priority_out
        row.remark = _meaning(state, where)
        return self._on_cpu(row, cpu)

    def _wake(self, kind: int, time: int, where: SchedLayout, is_direct: bool) -> EventRow:
        woken = _tid(self._field(where.task, is_direct))
        waker = _tid(self._field(where.other, is_direct))
        cpu = _cpu(self._field(where.target_cpu, is_direct))
        if not (self._has_comm_record(woken) and self._has_comm_record(waker)):
            self._note_running(time, waker)
            # A name would make a thread of the global tid, before this event links it to its child.
            if kind != Kind.WAKE_NEW or not self._tasks.in_pid_namespace:
                self._note_name(time, woken, where.task_name)
        context, remark = (
            self._record.octets[self._payload + where.flags] & IN_INTERRUPT,
            Remark.NONE,
        )
        if context == TRACE_FLAG_SOFTIRQ and where.bystander == INTERRUPT:
            remark = Remark.IN_SOFTIRQ
        elif context or not waker:
            waker = where.bystander
        row = self._order.add(time, kind, woken, waker)
        row.remark = remark
        return self._on_cpu(row, cpu)

    def _migrate(self, time: int, where: SchedLayout) -> EventRow:
        moved, origin = _tid(self._field(where.task, False)), _cpu(self._field(where.other, False))
        row = self._order.add(time, Kind.MIGRATE, moved, origin)
        return self._on_cpu(row, _cpu(self._field(where.target_cpu, False)))

    def _is_direct(self, where: SchedLayout) -> bool:
        """Whether it has every field, each where a 32-bit number can be read as it is."""
        return not (self._payload | where.misalignment | self._record.misalignment) & 3

    def _field(self, offset: int, is_direct: bool) -> int:
        if is_direct:
            place = self._payload + offset
            return self._record.halves[place >> 2]
        return self._record.half(self._payload + offset) if offset >= 0 else _ABSENT

    def _on_cpu(self, row: EventRow, cpu: int) -> EventRow:
        row.cpu = cpu
        if cpu > self.highest_cpu:
            self.highest_cpu = cpu
        return row

    def _has_comm_record(self, global_tid: int) -> bool:
        """Or needs none. In a pid namespace, those records go by other numbers."""
        return global_tid <= 0 or (
            self._tasks.has_one_numbering and self._tasks.has_comm[global_tid] > 0
        )

    def _read_whole(self) -> None:
        if self._record.start != self._start:  # it has only been skimmed
            self._record.read(self._start)

    def _note_running(self, time: int, global_tid: int) -> None:
        if not self._has_comm_record(global_tid):
            self._read_whole()
            self._tasks.note_sampled(time)
            self._tasks.note_numbering(time, global_tid)

    def _note_name(self, time: int, global_tid: int, where: NameLayout) -> None:
        if not self._has_comm_record(global_tid):
            self._read_whole()
            self._note_traced_name(time, global_tid, where)

    def _note_traced_name(self, time: int, global_tid: int, where: NameLayout) -> None:
        payload, offset = self._payload, where.offset
        if offset >= 0 and where.origin >= 0:
            offset = where.origin + (self._record.half(payload + offset) & 0xFFFF)
        if 0 <= offset < self._record.payload_size:
            self._tasks.note_name(
                time, global_tid, payload + offset, self._record.payload_size - offset
            )


def _meaning(state: int, where: SchedLayout) -> int:
    if not state & where.sleep_bits:
        return Remark.NONE
    if state & where.dead_bits:
        return Remark.DIES
    if state & where.block_bits and not state & where.idle_bits:
        return Remark.BLOCKS
    return Remark.STOPPED if state & where.stop_bits else Remark.SLEEPS


def _tid(number: int) -> int:
    return number if 0 <= number <= MAX_TID else -1


def _cpu(number: int) -> int:
    return number if 0 <= number < MAX_CPUS else -1


def _priority(number: int) -> int:
    return number - PRIORITY_BASE if -27 <= number < 227 else NO_PRIORITY
