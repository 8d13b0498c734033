"""Runs through the usual samples, and reads no more of each than the schedule and the wishes need.

Nearly all of a large recording is one CPU's tracepoints, in order and in one layout. A record that
is anything else ends the stretch, and is left to the decoder, which reads it whole.
"""

import sys

from perf_parsers.limits import MAX_TID, MAX_TIME
from perf_parsers.model.events import Kind
from perf_parsers.native import LOW_HALF, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.structs import structs
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description
from perf_parsers.perf.framing import TYPE_AND_ODD_BYTES
from perf_parsers.perf.layout import FIXED_FIELDS, Record, offset_of
from perf_parsers.perf.plans import Plans
from perf_parsers.perf.reading_decoder import ReadingDecoder
from perf_parsers.perf.task_decoder import TaskDecoder
from perf_parsers.perf.tracepoint_decoder import TracepointDecoder
from perf_parsers.perf.usual import Usual

_SLOTS = 1 << 12  # an event has an id for each CPU
_MOST_FRAMES = 1 << 13
# Where samples are thinned, one stays after so long with no switch, to show that the machine ran.
_KEPT_AFTER_NS = 100_000
_NEEDED = abi.PERF_SAMPLE_TID | abi.PERF_SAMPLE_TIME | abi.PERF_SAMPLE_CPU
_KNOWN = FIXED_FIELDS | abi.PERF_SAMPLE_CALLCHAIN | abi.PERF_SAMPLE_RAW
_KNOWN |= abi.PERF_SAMPLE_REGS_USER | abi.PERF_SAMPLE_CGROUP


class Skimmer:
    def __init__(
        self,
        record: Record,
        tasks: TaskDecoder,
        tracepoints: TracepointDecoder,
        readings: ReadingDecoder,
    ) -> None:
        # Of the last stretch.
        self.last_time = self.last_switch = self.size = 0
        self._record, self._tasks, self._tracepoints = record, tasks, tracepoints
        self._readings = readings
        self._longest = MAX_TIME
        self._is_usual = zeros("b")  # by event
        self._id_word = self._tid_word = self._time_word = self._cpu_word = self._fixed_words = 0
        self._usual, self._counts = structs(Usual), zeros("q")

    def follow(self, description: Description, plans: Plans, counts: memoryview) -> None:
        events = description.events
        self._plans, self._counts = plans, counts
        self._longest = _KEPT_AFTER_NS if self._plans.with_samples else MAX_TIME
        self._is_usual = zeros("b", len(events))
        # By an id's low bits. No id leads to the slot that it is in at first.
        self._usual = structs(Usual, _SLOTS)
        self._usual[0].id = 1
        usual = description.tracepoint("sched:sched_switch")
        usual = usual or next((event for event in events if event.format), None)
        if not usual or description.order != "<" or sys.byteorder != "little":
            return
        layout = usual.attr.sample_type & FIXED_FIELDS
        if layout & _NEEDED != _NEEDED or description.written_backward:
            return
        if self._record.id_offset > 8 * layout.bit_count():  # only a damaged header says so
            return
        self._id_word = self._record.id_offset // 8  # with one event, its header stands in
        self._tid_word = offset_of(abi.PERF_SAMPLE_TID, layout) // 8
        self._time_word = offset_of(abi.PERF_SAMPLE_TIME, layout) // 8
        self._cpu_word = offset_of(abi.PERF_SAMPLE_CPU, layout) // 8
        self._fixed_words = 1 + layout.bit_count()
        for number, event in enumerate(events):
            fields = event.attr.sample_type
            has_layout = fields & FIXED_FIELDS == layout and not fields & ~_KNOWN
            self._is_usual[number] = has_layout and plans.may_be_skimmed[number] > 0

    def learn(self) -> bool:
        """From the sample that `record` is at. Returns whether others like it can be skimmed."""
        event, fields = self._record.event, self._record.fields
        kind, has_wishes = self._plans.kind[event], self._plans.wish_count[event] > 0
        is_read = kind != Kind.NONE or has_wishes
        if not self._is_usual[event] or (is_read and not fields & abi.PERF_SAMPLE_RAW):
            return False
        event_id = self._record.word(self._record.start + 8 * self._id_word)
        usual = cython.address(self._usual[event_id & _SLOTS - 1])
        usual.id, usual.event, usual.payload_size = event_id, event, self._plans.payload_size[event]
        usual.kind, usual.has_wishes, usual.is_read = kind, has_wishes, is_read
        usual.has_chain = fields & abi.PERF_SAMPLE_CALLCHAIN != 0
        usual.has_cgroup = fields & abi.PERF_SAMPLE_CGROUP != 0
        usual.registers_size = -1
        if fields & abi.PERF_SAMPLE_REGS_USER:
            usual.registers_size = self._record.layouts.user_registers_size[event]
        return True

    def skim(self, start: int, stop: int, time: int, switching_cpu: int) -> int:
        """Those from `start` and before `stop` that go on from one at `time`. Returns how many."""
        self.last_time, self.last_switch, self.size = time, 0, 0
        if start & 7:
            return 0
        return self._skim(self._record.words, start >> 3, stop + 7 >> 3, time, switching_cpu)

    def _skim(self, words: memoryview, at: int, stop: int, time: int, switching_cpu: int) -> int:
        first, count, shown = at, 0, time
        while at < stop:
            end = at + (words[at] >> 51 & 0x1FFF)
            if (
                words[at] & TYPE_AND_ODD_BYTES != abi.PERF_RECORD_SAMPLE
                or at + self._fixed_words > end
            ):
                break
            event_id, now = words[at + self._id_word], words[at + self._time_word]
            usual = cython.address(self._usual[event_id & _SLOTS - 1])
            if usual.id != event_id or not time <= now < MAX_TIME or now - shown >= self._longest:
                break
            if usual.is_read:
                payload = self._payload(words, at, end, usual)
                if not payload or words[at + self._cpu_word] & LOW_HALF != switching_cpu:
                    break
                if usual.kind == Kind.SWITCH:
                    self.last_switch = shown = now
                if usual.kind != Kind.NONE:
                    self._tracepoints.decode(usual.kind, now, 8 * at, payload, switching_cpu)
                if usual.has_wishes:
                    self._read_wishes(usual.event, at, end, payload, switching_cpu)
            event = usual.event
            self._counts[event] += 1
            at, time, count = end, now, count + 1
        self.last_time, self.size = time, 8 * (at - first)
        return count

    def _read_wishes(self, event: int, at: int, end: int, payload: int, cpu: int) -> None:
        tid = self._record.words[at + self._tid_word] >> 32
        time = self._record.words[at + self._time_word]
        self._readings.decode(
            event, time, tid if 0 <= tid <= MAX_TID else -1, cpu, payload, 8 * end
        )
        if not self._plans.has_switches:
            self.last_switch = time

    def _payload(self, words: memoryview, at: int, end: int, usual: Usual) -> int:
        """Where it begins; 0 if it is not whole, or if the sample has news of its task."""
        rest = at + self._fixed_words
        if usual.has_chain and rest < end:
            depth = words[rest]
            rest = rest + 1 + depth if 0 <= depth < _MOST_FRAMES else end
        if rest >= end:
            return 0
        payload, size = 8 * rest + 4, words[rest] & LOW_HALF
        if size < usual.payload_size or payload + size > 8 * end:
            return 0
        if usual.has_cgroup:
            tid = words[at + self._tid_word] >> 32
            cgroup, after = words[end - 1], payload + size
            if usual.registers_size >= 0 and after + 8 <= 8 * end:
                after += 8 + usual.registers_size * (words[after >> 3] > 0)
            if after != 8 * end - 8 or self._tasks.is_new_cgroup(tid, cgroup):
                return 0
        return payload
