"""Tracepoints' payloads, read by the recording's own format text."""

from perf_parsers.limits import MAX_CPUS, MAX_TID
from perf_parsers.model.events import INTERRUPT, NO_PRIORITY, PRIORITY_BASE, Kind, Remark
from perf_parsers.model.ordering import Reorderer
from perf_parsers.perf.abi import PERF_SAMPLE_CGROUP
from perf_parsers.perf.layout import Record
from perf_parsers.perf.plans import NameLayout, Plans, SchedLayout
from perf_parsers.perf.task_decoder import TaskDecoder
from perf_parsers.tracefs.formats import IN_INTERRUPT, TRACE_FLAG_SOFTIRQ


class TracepointDecoder:
    """For the sample that `record` is at, whose payload is as long as its format says."""

    def __init__(self, record: Record, order: Reorderer, tasks: TaskDecoder, plans: Plans) -> None:
        self.plans = plans
        self.highest_cpu = -1
        self.has_impossible_states = False
        self._record = record
        self._order = order
        self._ring = order.ring
        self._tasks = tasks

    def decode(self, kind: int, time: int) -> int:
        """Returns the event's row."""
        if kind == Kind.SWITCH:
            return self._switch(time, self.plans.switch_layout)
        if kind == Kind.WAKE:
            return self._wake(kind, time, self.plans.wake_layout)
        if kind == Kind.WAKE_NEW:
            return self._wake(kind, time, self.plans.wake_new_layout)
        self._record.read_payload(self.plans.migrate_layout)
        row = self._order.add(time, kind, _tid(self._record.task), _cpu(self._record.other))
        return self._on_cpu(row, _cpu(self._record.target_cpu))

    def read_wanted(self, time: int) -> None:
        """A row for each field that a family wants, or one for the mere event."""
        event = self._record.event
        count = self.plans.wanted_count[event]
        for place in range(max(count, 1)):
            row = self._order.add(time, Kind.READING, self._record.tid, event)
            self._ring.cpu[row], self._ring.remark[row] = self._record.cpu, place
            self._ring.value[row] = (
                self._wanted(self.plans.first_wanted[event] + place) if count else 0
            )

    def _wanted(self, field: int) -> int:
        at, size = self.plans.wanted.offset[field], self.plans.wanted.size[field]
        is_signed = self.plans.wanted.is_signed[field]
        return self._record.integer(self._record.payload_at + at, size, is_signed > 0)

    def _switch(self, time: int, where: SchedLayout) -> int:
        self._record.read_payload(where)
        leaving, entering, state = (
            _tid(self._record.task),
            _tid(self._record.other),
            self._record.state,
        )
        if not self._has_comm_record(leaving):
            self._note_name(time, leaving, where.task_name)
        if not self._has_comm_record(entering):
            self._note_name(time, entering, where.other_name)
        self._note_running(time, leaving)
        # The kernels that get prev_state wrong set two bits, or have the idle task sleep.
        if state & state - 1 & 0xFF or (not leaving and state & 0xFF):
            self.has_impossible_states = True
        row = self._order.add(time, Kind.SWITCH, leaving, entering)
        self._ring.remark[row] = _meaning(state, where)
        self._ring.priority_in[row] = _priority(self._record.priority_in)
        self._ring.priority_out[row] = _priority(self._record.priority_out)
        return self._on_cpu(row, self._record.cpu)

    def _wake(self, kind: int, time: int, where: SchedLayout) -> int:
        self._record.read_payload(where)
        woken, waker = _tid(self._record.task), _tid(self._record.other)
        if not self._has_comm_record(woken):
            self._note_name(time, woken, where.task_name)
        self._note_running(time, waker)
        context, remark = self._record.state & IN_INTERRUPT, Remark.NONE
        if context == TRACE_FLAG_SOFTIRQ and where.bystander == INTERRUPT:
            remark = Remark.IN_SOFTIRQ
        elif context or not waker:
            waker = where.bystander
        row = self._order.add(time, kind, woken, waker)
        self._ring.remark[row] = remark
        return self._on_cpu(row, _cpu(self._record.target_cpu))

    def _on_cpu(self, row: int, cpu: int) -> int:
        self._ring.cpu[row] = cpu
        self.highest_cpu = max(self.highest_cpu, cpu)
        return row

    def _has_comm_record(self, global_tid: int) -> bool:
        """Or needs none. In a pid namespace, those records go by other numbers."""
        return global_tid <= 0 or (
            self._tasks.has_one_numbering and self._tasks.has_comm[global_tid] > 0
        )

    def _note_running(self, time: int, global_tid: int) -> None:
        if not self._has_comm_record(global_tid) or self._record.fields & PERF_SAMPLE_CGROUP:
            self._tasks.note_sampled(time)
            self._tasks.note_numbering(time, global_tid)

    def _note_name(self, time: int, global_tid: int, where: NameLayout) -> None:
        payload, offset = self._record.payload_at, where.offset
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
