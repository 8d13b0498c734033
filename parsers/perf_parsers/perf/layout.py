"""Reads the fields of one record after another."""

import sys

from perf_parsers.limits import MAX_CPUS, MAX_TID
from perf_parsers.native import ALL_BITS, HASH_FACTOR, LOW_HALF, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers, Rows
from perf_parsers.perf.abi import (
    PERF_FORMAT_GROUP,
    PERF_FORMAT_ID,
    PERF_FORMAT_LOST,
    PERF_FORMAT_TOTAL_TIME_ENABLED,
    PERF_FORMAT_TOTAL_TIME_RUNNING,
    PERF_RECORD_SAMPLE,
    PERF_SAMPLE_ADDR,
    PERF_SAMPLE_BRANCH_COUNTERS,
    PERF_SAMPLE_BRANCH_HW_INDEX,
    PERF_SAMPLE_BRANCH_STACK,
    PERF_SAMPLE_CALLCHAIN,
    PERF_SAMPLE_CGROUP,
    PERF_SAMPLE_CPU,
    PERF_SAMPLE_DATA_SRC,
    PERF_SAMPLE_ID,
    PERF_SAMPLE_IDENTIFIER,
    PERF_SAMPLE_IP,
    PERF_SAMPLE_PERIOD,
    PERF_SAMPLE_PHYS_ADDR,
    PERF_SAMPLE_RAW,
    PERF_SAMPLE_READ,
    PERF_SAMPLE_REGS_ABI_SIMD,
    PERF_SAMPLE_REGS_INTR,
    PERF_SAMPLE_REGS_USER,
    PERF_SAMPLE_STACK_USER,
    PERF_SAMPLE_STREAM_ID,
    PERF_SAMPLE_TID,
    PERF_SAMPLE_TIME,
    PERF_SAMPLE_TRANSACTION,
    PERF_SAMPLE_WEIGHT,
    PERF_SAMPLE_WEIGHT_STRUCT,
)
from perf_parsers.perf.attr import Attr
from perf_parsers.perf.description import Event

_TOO_MANY = 1 << 16  # more than a record can hold, and too few to overflow
_IN_ORDER = (
    *(PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP, PERF_SAMPLE_TID, PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR),
    *(PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU, PERF_SAMPLE_PERIOD),
)
_AFTER_ID = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU
_IDS = PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER
FIXED_FIELDS = sum(_IN_ORDER)
_TRAILER = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | _IDS | _AFTER_ID
_AFTER_RAW = ~(FIXED_FIELDS | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)


def _bytes_of(fields: int) -> int:
    return 8 * int(fields).bit_count()


def offset_of(field: int, fields: int) -> int:
    """In a sample that has these `fields`."""
    before = _IN_ORDER[: _IN_ORDER.index(field)]
    return 8 + _bytes_of(fields & sum(before))


class Layouts(Rows):
    """A row for each event."""

    def __init__(self) -> None:
        super().__init__()
        self.fields = zeros("q")
        self.fixed_size = zeros("q")  # with the header
        self.trailer_size = zeros("q")
        self.is_group = zeros("q")
        self.clocks_size = zeros("q")  # of a read block
        self.counter_size = zeros("q")
        self.branch_options = zeros("q")
        self.least_after_branches = zeros("q")
        self.user_registers_size = zeros("q")
        self.interrupt_registers_size = zeros("q")

    def add_attr(self, attr: Attr) -> None:
        row, fields, reads = self.add(), attr.sample_type & LOW_HALF, attr.read_format
        self.fields[row] = fields
        self.fixed_size[row] = 8 + _bytes_of(fields & FIXED_FIELDS)
        self.trailer_size[row] = _bytes_of(fields & _TRAILER) * ("sample_id_all" in attr.flags)
        self.is_group[row] = reads & PERF_FORMAT_GROUP
        clocks = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING
        self.clocks_size[row] = _bytes_of(reads & clocks)
        self.counter_size[row] = 8 + _bytes_of(reads & (PERF_FORMAT_ID | PERF_FORMAT_LOST))
        self.branch_options[row] = attr.branch_sample_type & LOW_HALF
        self.least_after_branches[row] = _bytes_of(fields & _AFTER_RAW & ~PERF_SAMPLE_BRANCH_STACK)
        self.user_registers_size[row] = _bytes_of(attr.sample_regs_user)
        self.interrupt_registers_size[row] = _bytes_of(attr.sample_regs_intr)


class Record:
    """A cursor over a buffer. Its attributes are the fields of the record that it was moved to.

    A list that would run past its record's end counts as empty.
    """

    def __init__(self, order: str) -> None:
        self.is_big_endian = order == ">"
        # The other byte order counts as misaligned, as both have to be put together from bytes.
        self.misalignment = 0 if self.is_big_endian == (sys.byteorder == "big") else 1
        self.layouts = Layouts()
        self._ids = HashTable()
        self._event_of_id = Numbers()
        self._recent_ids = zeros("q", 256)  # by their low bits, with their events plus one
        self._recent_events = zeros("h", 256)
        self.id_offset = self._id_offset_from_end = 0
        self.use(zeros("B"))

        self.end = self.type = self.misc = 0
        self.event = self.fields = self.time = self.ip = self.period = 0
        self.pid = self.tid = self.cpu = self.cpu_reserved = 0
        # Where lists begin, and how many items they have.
        self.counters_at = self.counter_count = self.chain_at = self.chain_depth = 0
        self.payload_at = self.payload_size = self.branches_at = self.branch_count = 0
        self.registers_at = self.stack_at = self.stack_room = self.stack_size = 0
        self.weight = self.data_source = self.cgroup = 0

    def describe(self, events: list[Event]) -> None:
        """Events are only ever added."""
        if events and not self.layouts.count:
            self._name_event(0, 0)  # perf's synthesized records have no id
        for event in events[self.layouts.count :]:
            for event_id in event.ids:
                self._name_event(event_id, self.layouts.count)
            self.layouts.add_attr(event.attr)
        if len(events) > 1:
            fields, has_trailer = self.layouts.fields[0], self.layouts.trailer_size[0] > 0
            if fields & PERF_SAMPLE_IDENTIFIER:
                self.id_offset, self._id_offset_from_end = 8, 8 * has_trailer
            elif fields & PERF_SAMPLE_ID:
                self.id_offset = offset_of(PERF_SAMPLE_ID, fields)
                self._id_offset_from_end = (8 + _bytes_of(fields & _AFTER_ID)) * has_trailer

    def _name_event(self, event_id: int, event: int) -> None:
        number = self._ids.number(event_id)
        self._event_of_id.resize(self._ids.count)
        self._event_of_id.values[number] = event
        self._recent_events[event_id & 255] = 0

    def use(self, data: memoryview) -> None:
        """Its length is a multiple of 8."""
        self.start, self.octets = -1, data
        self.halves = memoryview(data).cast("i")
        self.words = memoryview(data).cast("q")

    def bytes_at(self, at: int, size: int) -> bytes:
        return bytes(memoryview(self.octets)[at : at + size])

    def word(self, at: int) -> int:
        """64 bits, with a sign."""
        if not (at | self.misalignment) & 7:
            return self.words[at >> 3]
        return self._join_halves(at)

    def _join_halves(self, at: int) -> int:
        if self.is_big_endian:
            return self.half(at) << 32 | self.half(at + 4) & LOW_HALF
        return self.half(at + 4) << 32 | self.half(at) & LOW_HALF

    def half(self, at: int) -> int:
        """32 bits, with a sign."""
        if not (at | self.misalignment) & 3:
            return self.halves[at >> 2]
        return self._assemble(at, 4)

    def integer(self, at: int, size: int, is_signed: bool) -> int:
        """One of 64 bits always has a sign."""
        if size == 8:
            return self.word(at)
        value = self.half(at) if size == 4 else self._assemble(at, size)
        return value if is_signed else value & LOW_HALF >> 32 - 8 * size

    def _assemble(self, at: int, size: int) -> int:
        value = 0
        for place in range(size):
            value = (
                value << 8 | self.octets[at + (place if self.is_big_endian else size - 1 - place)]
            )
        return value - (value >> 8 * size - 1 << 8 * size)

    def hash_words(self, at: int, count: int, hashed: int) -> int:
        for place in range(count):
            hashed = (hashed ^ self.word(at + 8 * place)) * HASH_FACTOR & ALL_BITS
            hashed ^= hashed >> 29
        return hashed

    def hash_bytes(self, at: int, size: int, is_text: bool) -> int:
        """Text ends at its first NUL."""
        hashed = HASH_FACTOR
        for place in range(at, at + size):
            if is_text and not self.octets[place]:
                break
            hashed = (hashed ^ self.octets[place]) * HASH_FACTOR & ALL_BITS
            hashed ^= hashed >> 29
        return hashed

    def event_of(self, event_id: int) -> int:
        """-1 for an unknown id."""
        slot = event_id & 255
        if self._recent_ids[slot] != event_id or not self._recent_events[slot]:
            number = self._ids.find(event_id & ALL_BITS)
            self._recent_ids[slot] = event_id
            self._recent_events[slot] = self._event_of_id.values[number] + 1 if number >= 0 else 0
        return self._recent_events[slot] - 1

    def _first_of(self, pair: int) -> int:
        """Of two 32-bit fields that were read as one word. It has no sign."""
        return pair >> 32 & LOW_HALF if self.is_big_endian else pair & LOW_HALF

    def _second_of(self, pair: int) -> int:
        return pair & LOW_HALF if self.is_big_endian else pair >> 32 & LOW_HALF

    def _size_in(self, header: int) -> int:
        return header & 0xFFFF if self.is_big_endian else header >> 48 & 0xFFFF

    def move_to(self, start: int) -> None:
        header = self.word(start)
        self.start, self.end, self.type = (
            start,
            start + self._size_in(header),
            self._first_of(header),
        )
        self.misc = header >> 16 & 0xFFFF if self.is_big_endian else header >> 32 & 0xFFFF

    def read(self, start: int) -> bool:
        """A kernel record. False for a sample that is too short, or of no known event."""
        self.move_to(start)
        if self.type != PERF_RECORD_SAMPLE:
            self._read_trailer()
            return True
        event = 0
        if self.id_offset:
            if start + self.id_offset + 8 > self.end:
                return False
            event = self.event_of(self.word(start + self.id_offset))
        if event < 0:
            return False
        fields, rest = self.layouts.fields[event], start + self.layouts.fixed_size[event]
        if rest > self.end:
            return False
        self.event, self.fields = event, fields
        self._read_sample(start + 8, fields)
        self._locate(rest, fields)
        return True

    def _read_sample(self, at: int, fields: int) -> None:
        """The fields of fixed size."""
        if fields & PERF_SAMPLE_IDENTIFIER:
            at += 8
        self.ip = 0
        if fields & PERF_SAMPLE_IP:
            self.ip = self.word(at)
            at += 8
        at = self._read_context(at, fields)
        if fields & PERF_SAMPLE_PERIOD:
            self.period = self.word(at)

    def _read_trailer(self) -> None:
        """Of a kernel record that is no sample. The first event stands in for an unknown one."""
        event = 0
        if self._id_offset_from_end and self.end - self._id_offset_from_end >= self.start:
            event = max(self.event_of(self.word(self.end - self._id_offset_from_end)), 0)
        at = self.end - self.layouts.trailer_size[event]
        if self.start + 8 <= at < self.end:
            self._read_context(at, self.layouts.fields[event] & _TRAILER)
        else:
            self._read_context(at, 0)

    def _read_context(self, at: int, fields: int) -> int:
        """The fields that samples and trailers share. Returns where they end."""
        self.pid = self.tid = self.cpu = -1
        self.time = 0
        if fields & PERF_SAMPLE_TID:
            pair = self.word(at)
            pid, tid = self._first_of(pair), self._second_of(pair)
            self.pid = pid if pid <= MAX_TID else -1
            self.tid = tid if tid <= MAX_TID else -1  # as a reaped task's already is
            at += 8
        if fields & PERF_SAMPLE_TIME:
            self.time = self.word(at)
            at += 8
        if fields & PERF_SAMPLE_ADDR:
            at += 8
        if fields & PERF_SAMPLE_ID:
            at += 8
        if fields & PERF_SAMPLE_STREAM_ID:
            at += 8
        if fields & PERF_SAMPLE_CPU:
            pair = self.word(at)
            cpu, self.cpu_reserved = self._first_of(pair), self._second_of(pair)
            self.cpu = cpu if cpu < MAX_CPUS else -1
            at += 8
        return at

    def _locate(self, at: int, fields: int) -> None:
        """The fields of a sample that follow those of fixed size, in the order of the file."""
        self.chain_depth = self.payload_size = self.stack_room = self.weight = 0
        if fields & PERF_SAMPLE_READ:
            at = self._locate_counters(at)
        if fields & PERF_SAMPLE_CALLCHAIN:
            count = self._count(at)
            self.chain_at, at = at + 8, at + 8 + 8 * count
            self.chain_depth = count if at <= self.end else 0
        if fields & PERF_SAMPLE_RAW:
            count = self.half(at) & LOW_HALF if at + 4 <= self.end else 0
            self.payload_at, at = at + 4, at + 4 + count
            self.payload_size = count if at <= self.end else 0
        if fields & _AFTER_RAW:
            self._locate_rest(at)

    def _locate_rest(self, at: int) -> None:
        fields = self.fields
        if fields & PERF_SAMPLE_BRANCH_STACK:
            at = self._locate_branches(at)
        if fields & PERF_SAMPLE_REGS_USER:
            self.registers_at = at
            at = self._skip_registers(at, self.layouts.user_registers_size[self.event])
        if fields & PERF_SAMPLE_STACK_USER:
            room = self._count(at)
            self.stack_at, at = at + 8, at + (16 + room if room else 8)
            self.stack_room = room if self.stack_at + room <= self.end else 0
            self.stack_size = max(min(self._optional(at - 8), self.stack_room), 0)
        if fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT):
            self.weight = self._optional(at) & (
                LOW_HALF if fields & PERF_SAMPLE_WEIGHT_STRUCT else -1
            )
            at += 8
        if fields & PERF_SAMPLE_DATA_SRC:
            self.data_source = self._optional(at)
            at += 8
        if fields & PERF_SAMPLE_TRANSACTION:
            at += 8
        if fields & PERF_SAMPLE_REGS_INTR:
            at = self._skip_registers(at, self.layouts.interrupt_registers_size[self.event])
        if fields & PERF_SAMPLE_PHYS_ADDR:
            at += 8
        if fields & PERF_SAMPLE_CGROUP:
            self.cgroup = self._optional(at)

    def _optional(self, at: int) -> int:
        return self.word(at) if at + 8 <= self.end else 0

    def _count(self, at: int) -> int:
        count = self._optional(at)
        return count if 0 <= count < _TOO_MANY else _TOO_MANY

    def _locate_counters(self, at: int) -> int:
        """A group has its clocks before its counters. A lone counter has them after its value."""
        clocks, count = self.layouts.clocks_size[self.event], 1
        self.counters_at = at
        if self.layouts.is_group[self.event]:
            count, at = self._count(at), at + 8
            self.counters_at = at + clocks
        at += clocks + count * self.layouts.counter_size[self.event]
        self.counter_count = count if at <= self.end else 0
        return at

    def _locate_branches(self, at: int) -> int:
        count, options = self._count(at), self.layouts.branch_options[self.event]
        at += 8
        # With no stack from the hardware the kernel writes no index, and only the size tells.
        if options & PERF_SAMPLE_BRANCH_HW_INDEX and (
            count or at + 8 + self.layouts.least_after_branches[self.event] <= self.end
        ):
            at += 8
        self.branches_at, self.branch_count = at, count if at + 24 * count <= self.end else 0
        return at + count * (32 if options & PERF_SAMPLE_BRANCH_COUNTERS else 24)

    def _skip_registers(self, at: int, size: int) -> int:
        abi = self._count(at)
        at += 8 + size if abi else 8
        if abi & PERF_SAMPLE_REGS_ABI_SIMD:  # vectors and their words, then predicates and theirs
            words = self._count(at) * self._count(at + 8)
            at += 32 + 8 * (words + self._count(at + 16) * self._count(at + 24))
        return at

    def survey(self, starts: memoryview, firsts: memoryview, least_periods: memoryview) -> None:
        """By event: where its first sample starts, plus one, and the least period of any."""
        with cython.nogil:
            for row in range(len(starts)):
                if self.read(starts[row]) and self.type == PERF_RECORD_SAMPLE:
                    period = self.period if self.fields & PERF_SAMPLE_PERIOD else 0
                    if not firsts[self.event]:
                        firsts[self.event], least_periods[self.event] = self.start + 1, period
                    least_periods[self.event] = min(least_periods[self.event], period)

    def payload_of(self, start: int) -> bytes:
        self.read(start)
        return self.bytes_at(self.payload_at, self.payload_size)
