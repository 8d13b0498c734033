"""The loop over the kernel's records, in the order of the file."""

from perf_parsers.limits import MAX_TID, MAX_TIME
from perf_parsers.model.events import NO_PRIORITY, NO_STACK, NO_TASK, Kind, Remark
from perf_parsers.model.ordering import Reorderer
from perf_parsers.model.stack_table import StackTable
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Rows
from perf_parsers.perf.abi import (
    LAST_KERNEL_RECORD,
    PERF_RECORD_AUX,
    PERF_RECORD_CALLCHAIN_DEFERRED,
    PERF_RECORD_CGROUP,
    PERF_RECORD_COMM,
    PERF_RECORD_EXIT,
    PERF_RECORD_FORK,
    PERF_RECORD_KSYMBOL,
    PERF_RECORD_LOST,
    PERF_RECORD_LOST_SAMPLES,
    PERF_RECORD_MISC_CPUMODE_MASK,
    PERF_RECORD_MISC_KERNEL,
    PERF_RECORD_MISC_MMAP_DATA,
    PERF_RECORD_MISC_SWITCH_OUT,
    PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
    PERF_RECORD_MISC_USER,
    PERF_RECORD_MMAP,
    PERF_RECORD_MMAP2,
    PERF_RECORD_SAMPLE,
    PERF_RECORD_SWITCH,
    PERF_RECORD_SWITCH_CPU_WIDE,
    PERF_SAMPLE_CGROUP,
    PROT_EXEC,
)
from perf_parsers.perf.description import Description
from perf_parsers.perf.layout import Record
from perf_parsers.perf.plans import Plans
from perf_parsers.perf.reading_decoder import ReadingDecoder
from perf_parsers.perf.rounds import Rounds
from perf_parsers.perf.sample_decoder import SampleDecoder
from perf_parsers.perf.skimmer import Skimmer
from perf_parsers.perf.task_decoder import TaskDecoder
from perf_parsers.perf.tracepoint_decoder import TracepointDecoder

_NESTING_NS = 50_000  # an interrupt can write its record before one that was stamped earlier
_NO_END = 1 << 62
_PROTECTION_AT = 64  # in a PERF_RECORD_MMAP2


class RareRecords(Rows):
    """Those of a block that are few enough to be left to Python."""

    def __init__(self) -> None:
        super().__init__()
        self.serial = zeros("q")  # by which its row refers to it
        self.type = zeros("q")
        self.misc = zeros("q")
        self.start = zeros("q")
        self.end = zeros("q")
        self.time = zeros("q")
        self.is_timed = zeros("q")
        self.tid = zeros("q")
        self.cpu = zeros("q")
        self.last_switch = zeros("q")  # on that CPU, in the order of the file


class Decoder:
    def __init__(self, record: Record, order: Reorderer, stacks: StackTable, plans: Plans) -> None:
        self.tasks = TaskDecoder(record, order)
        self.tracepoints = TracepointDecoder(record, order, self.tasks, plans)
        self.samples = SampleDecoder(record, order, stacks, plans)
        self._readings = ReadingDecoder(record, order, self.tasks, plans)
        self._skimmer = Skimmer(record, self.tasks, self.tracepoints, self._readings)
        self.rare = RareRecords()
        self.counts = zeros("q", LAST_KERNEL_RECORD + 1)  # by type
        self.malformed = self.late = 0
        self.first_time, self.last_time = MAX_TIME, 0
        self.has_flagged_switches = False
        self._record = record
        self._order = order
        self._rounds = Rounds()
        self._rare_count = 0
        self._is_timed = False
        self._plans, self._has_times, self._has_switch_tracepoint = plans, True, False

    def follow(self, description: Description, plans: Plans) -> None:
        self._plans = self.tracepoints.plans = self.samples.plans = self._readings.plans = plans
        self._skimmer.follow(description, plans, self.samples.counts)
        self._has_times = description.has_times
        self._has_switch_tracepoint = description.tracepoint("sched:sched_switch") is not None

    def begin(self, data: memoryview, address: int, rounds: Rounds) -> None:
        """With another buffer. `address` is its own among the raw records, or -1."""
        self._record.use(data)
        self.samples.base_address, self._rounds, self.rare.count = address, rounds, 0

    def decode(self, starts: memoryview, round_ends: memoryview) -> None:
        """The records that begin at these places of the buffer."""
        with cython.nogil:
            self.decode_records(starts, round_ends)

    def decode_records(self, starts: memoryview, round_ends: memoryview) -> None:
        row = 0
        for ended in range(len(round_ends)):
            row = self._decode_before(round_ends[ended], starts, row)
            self._rounds.end_round()
        self._decode_before(_NO_END, starts, row)

    def _decode_before(self, stop: int, starts: memoryview, row: int) -> int:
        while row < len(starts) and starts[row] < stop:
            row += 1
            if self._decode_record(starts[row - 1]) and row < len(starts) and self._skimmer.learn():
                row += self._skim(starts[row], min(stop, starts[len(starts) - 1] + 1))
        return row

    def _decode_record(self, start: int) -> bool:
        """Returns whether it was a sample, with a time, and not late."""
        added, is_sample = self._order.added, False
        if not self._record.read(start):
            self.malformed += 1
            time, self._is_timed = self._rounds.latest, False
        elif self._record.type == PERF_RECORD_SAMPLE:
            time, is_sample = self._place_in_time(), True
            self._note_activity(time, True)
            self._sample(self._record.event, time, max(time, self._order.released_before))
        else:
            time = self._place_in_time()
            self._side_record(time)
        self.counts[self._record.type] += 1
        self._extend_run(time, self._record.end - start)
        if time < self._order.released_before:
            self.late += self._order.added > added
            return False
        return is_sample and self._is_timed

    def _skim(self, start: int, stop: int) -> int:
        cpu = self._rounds.last_cpu
        count = self._skimmer.skim(start, stop, self._rounds.last_time, cpu)
        if self._skimmer.last_switch:
            self._rounds.note_switch(self._skimmer.last_switch, cpu)
        time = self._skimmer.last_time
        self.last_time = max(self.last_time, time)
        self._note_activity(time, True)
        self._extend_run(time, self._skimmer.size)
        self.counts[PERF_RECORD_SAMPLE] += count
        return count

    def _extend_run(self, time: int, size: int) -> None:
        """Where time goes back, another CPU's records begin."""
        if self._rounds.last_time - time > _NESTING_NS:
            self._rounds.end_run()
        self._rounds.last_time, self._rounds.latest = time, max(self._rounds.latest, time)
        self._rounds.run_bytes += size
        if self._is_timed:
            self._rounds.run_latest = max(self._rounds.run_latest, time)

    def _place_in_time(self) -> int:
        """A record without a time borrows one, to keep its place."""
        time = self._record.time
        self._is_timed = 0 < time < MAX_TIME
        if self._is_timed:
            self.last_time = max(self.last_time, time)
            return time
        return self._rounds.latest if self._has_times else self._rounds.latest + 1

    def _note_activity(self, time: int, shows_start: bool) -> None:
        if self._is_timed:
            if shows_start:
                self.first_time = min(self.first_time, time)
            if self._rounds.seeks_pauses:
                self._rounds.note_activity(time)

    def _sample(self, event: int, time: int, earliest_open: int) -> None:
        """One that is late moves up to `earliest_open`."""
        kind = self._plans.kind[event]
        tells_cgroup = kind != Kind.NONE and self._record.fields & PERF_SAMPLE_CGROUP != 0
        if tells_cgroup or (self._plans.with_samples and not self._plans.is_bpf_off_cpu[event]):
            self.tasks.note_sampled(earliest_open)
        is_whole = self._record.payload_size >= self._plans.payload_size[event]
        if not is_whole and kind not in (Kind.NONE, Kind.OUT_STACK):
            self.malformed += 1
            kind = Kind.NONE
        if kind == Kind.OUT_STACK:
            row = self._order.add(earliest_open, kind, self._record.tid, NO_TASK)
        elif kind != Kind.NONE:
            row = self.tracepoints.decode(
                kind, earliest_open, self._record.start, self._record.payload_at, self._record.cpu
            )
        if kind == Kind.SWITCH:
            self._rounds.note_switch(time, self._record.cpu)
        if kind != Kind.NONE:
            row.has_callers = self._plans.with_samples and self._plans.has_stacks[event]
            if time < earliest_open:  # the states around it have been settled
                row.kind = Kind.NONE
        if self._plans.with_samples or not self._plans.is_plain[event]:
            self.samples.decode(earliest_open, self._is_timed, kind != Kind.NONE)
        else:
            self.samples.counts[event] += 1
        if self._plans.argument_place[event] >= 0 and time == earliest_open:
            self._readings.decode_argument(time, self._plans.argument_place[event])
        if self._plans.wish_count[event] and is_whole and self._is_timed:
            self._read_wishes(event, time, earliest_open)

    def _read_wishes(self, event: int, time: int, earliest_open: int) -> None:
        tid, cpu, payload = self._record.tid, self._record.cpu, self._record.payload_at
        self._readings.is_late = time < earliest_open
        self._readings.stack = self.samples.stack if self._plans.has_stacks[event] else NO_STACK
        self._readings.decode(event, earliest_open, tid, cpu, payload, self._record.end)
        self._readings.is_late, self._readings.stack = False, NO_STACK
        if not self._plans.has_switches:
            self._rounds.note_switch(time, cpu)

    def _side_record(self, time: int) -> None:
        kind, earliest_open = self._record.type, max(time, self._order.released_before)
        if kind in (PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE):
            self._switch_record(time, earliest_open)
        elif kind == PERF_RECORD_COMM:
            self.malformed += not self.tasks.comm(earliest_open)
        elif kind == PERF_RECORD_FORK:
            self.malformed += not self.tasks.fork(earliest_open)
        elif kind == PERF_RECORD_EXIT:
            self.malformed += not self.tasks.exit(earliest_open)
        elif kind in (PERF_RECORD_LOST, PERF_RECORD_LOST_SAMPLES):
            self._leave_to_python(time)
        elif kind in (PERF_RECORD_AUX, PERF_RECORD_CGROUP, PERF_RECORD_KSYMBOL):
            tid = self._record.tid if kind == PERF_RECORD_AUX else NO_TASK
            self._order.add_fact(earliest_open, Kind.NOTE, tid, self._leave_to_python(time))
        elif self._plans.with_samples:  # the rest only serve to name the samples' addresses
            if kind == PERF_RECORD_CALLCHAIN_DEFERRED:
                self.samples.add_deferred_chain()
            elif kind in (PERF_RECORD_MMAP, PERF_RECORD_MMAP2) and not self._maps_only_data():
                self._mapping(time, earliest_open)
        if self.samples.base_address >= 0 and (
            self._record.time > 0 or kind in (PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE)
        ):
            self.samples.list_record(earliest_open, self._is_timed)

    def _switch_record(self, time: int, earliest_open: int) -> None:
        # perf notes tasks, maps and CPU-wide switches for a while before it turns the events on.
        self._note_activity(
            time, self._record.type == PERF_RECORD_SWITCH or not self._has_switch_tracepoint
        )
        self._rounds.note_switch(time, self._record.cpu)
        self.tasks.note_running(earliest_open)
        kind = (
            Kind.SWITCH_OUT if self._record.misc & PERF_RECORD_MISC_SWITCH_OUT else Kind.SWITCH_IN
        )
        if time < earliest_open:
            kind = Kind.NONE
        row = self._order.add(earliest_open, kind, self._record.tid, NO_TASK)
        row.cpu, row.priority_in, row.priority_out = self._record.cpu, NO_PRIORITY, NO_PRIORITY
        self.tracepoints.highest_cpu = max(self.tracepoints.highest_cpu, self._record.cpu)
        if self._record.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT:
            row.remark = Remark.FLAGGED
            self.has_flagged_switches = True

    def _mapping(self, time: int, earliest_open: int) -> None:
        serial, pid = self._leave_to_python(time), -1
        if self._record.misc & PERF_RECORD_MISC_CPUMODE_MASK != PERF_RECORD_MISC_KERNEL:
            at = self._record.start + 8
            pid = self._record.half(at) if at + 4 <= self._record.end else -2
        if -1 <= pid <= MAX_TID:
            self._order.add_fact(earliest_open, Kind.MAPPING, NO_TASK, serial).other = pid

    def _maps_only_data(self) -> bool:
        """With DWARF stacks perf records those too, and they are most."""
        at = self._record.start + _PROTECTION_AT
        if self._record.type == PERF_RECORD_MMAP2 and at + 4 <= self._record.end:
            bits = self._record.misc & (PERF_RECORD_MISC_MMAP_DATA | PERF_RECORD_MISC_CPUMODE_MASK)
            is_data = bits == PERF_RECORD_MISC_MMAP_DATA | PERF_RECORD_MISC_USER
            return is_data and not self._record.half(at) & PROT_EXEC
        return False

    def _leave_to_python(self, time: int) -> int:
        row = self.rare.add()
        self._rare_count += 1
        self.rare.serial[row] = self._rare_count
        self.rare.type[row], self.rare.misc[row] = self._record.type, self._record.misc
        self.rare.start[row], self.rare.end[row] = self._record.start, self._record.end
        self.rare.time[row], self.rare.is_timed[row] = time, self._is_timed
        self.rare.tid[row], self.rare.cpu[row] = self._record.tid, self._record.cpu
        self.rare.last_switch[row] = self._rounds.last_switch[self._record.cpu + 1]
        return self._rare_count
