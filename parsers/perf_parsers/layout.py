"""Where the fields of samples, and of other records' trailers, lie."""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from perf_parsers.abi import Branch, Read, Sample
from perf_parsers.attr import Attr
from perf_parsers.block import Block, Places
from perf_parsers.columns import Column, split_by
from perf_parsers.recording import Event

# In the order of the file, which is not the order of the bits.
_FIXED = (
    *(Sample.IDENTIFIER, Sample.IP, Sample.TID, Sample.TIME, Sample.ADDR),
    *(Sample.ID, Sample.STREAM_ID, Sample.CPU, Sample.PERIOD),
)
_FLOATING = (
    *(Sample.READ, Sample.CALLCHAIN, Sample.RAW, Sample.BRANCH_STACK, Sample.REGS_USER),
    *(Sample.STACK_USER, Sample.WEIGHT | Sample.WEIGHT_STRUCT, Sample.DATA_SRC),
    *(Sample.TRANSACTION, Sample.REGS_INTR, Sample.PHYS_ADDR, Sample.CGROUP),
    *(Sample.DATA_PAGE_SIZE, Sample.CODE_PAGE_SIZE, Sample.AUX),
)
_TRAILER = (Sample.TID, Sample.TIME, Sample.ID, Sample.STREAM_ID, Sample.CPU, Sample.IDENTIFIER)
_SIMD_REGISTERS = 4
_TOO_MANY = 1 << 16  # more than a record can hold, and too few to overflow


@cache
def fixed_offsets(attr: Attr) -> dict[int, int]:
    """Offsets from a sample's start. Key 0 is where the floating fields begin."""
    present = [field for field in _FIXED if attr.has(field)]
    return {field: 8 + 8 * place for place, field in enumerate([*present, 0])}


@cache
def trailer_offsets(attr: Attr) -> dict[int, int]:
    """Negative offsets from the end of a kernel record that is no sample."""
    present = [field for field in _TRAILER if attr.has(field) and "sample_id_all" in attr.flags]
    return {field: 8 * (place - len(present)) for place, field in enumerate(present)}


def read_shape(attr: Attr) -> tuple[int, int]:
    """The bytes of a read block's two clocks, and of its entry for one counter."""
    clocks = attr.read_format & (Read.TIME_ENABLED | Read.TIME_RUNNING)
    return 8 * clocks.bit_count(), 8 + 8 * (attr.read_format & (Read.ID | Read.LOST)).bit_count()


class SampleFields:
    """The fields of some samples of one event. Floating fields are located when first needed."""

    def __init__(self, block: Block, attr: Attr, rows: Column) -> None:
        self.block = block
        self.attr = attr
        self.rows = rows
        self._offsets = fixed_offsets(attr)
        self._places: dict[int, Column] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Column) -> "SampleFields":
        """`places` are distinct, and ascend."""
        if len(places) == len(self):
            return self
        return SampleFields(self.block, self.attr, self.rows[places])

    @cached_property
    def starts(self) -> Column:
        return self.block.starts.take(self.rows)

    @cached_property
    def ends(self) -> Column:
        return np.asarray(self.starts + self.block.sizes[self.rows])

    @cached_property
    def _at_starts(self) -> Places:
        return self.block.at_starts[self.rows]

    @cached_property
    def _at_raw(self) -> tuple[Places, int]:
        """The payload's size is so many bytes after these places."""
        if not self.attr.has(Sample.READ | Sample.CALLCHAIN):
            return self._at_starts, self._offsets[0]
        return Places.of(self.block, self.place(Sample.RAW)), 0

    def in_payload(self, code: str, offset: int) -> Column:
        """Only for samples whose payloads are known to be long enough."""
        places, base = self._at_raw
        return places.read(code, base + 4 + offset)

    def with_payloads_of(self, size: int) -> "SampleFields":
        """Those whose payloads are at least so long."""
        if not size:
            return self
        if self.attr.has(Sample.READ | Sample.CALLCHAIN):
            sizes = self.payloads()[1]
        else:  # the record's own size bounds every read, so the payload's need not be read
            sizes, size = self.block.sizes.take(self.rows), min(self._offsets[0] + 4 + size, 0xFFFF)
        if sizes.min(initial=size) >= size:
            return self
        return SampleFields(self.block, self.attr, self.rows[sizes >= size])

    def number(self, field: int, code: str, offset: int = 0, missing: int = 0) -> Column:
        if not self.attr.has(field):
            return np.full(len(self), missing, code)
        if field in self._offsets:
            return self._at_starts.read(code, self._offsets[field] + offset)
        at = self.place(field)
        values = self.block.read(code, at, offset)
        values[at + offset + values.itemsize > self.ends] = missing
        return values

    def items(self, field: int, size: int, skip: Column | int = 8) -> tuple[Column, Column]:
        """The first item's position and the count of a field that starts with its count."""
        at = self.place(field)
        count = self._count(at, "u4" if field == Sample.RAW else "u8")
        first = at + skip
        count[first + count * size > self.ends] = 0
        return first, count

    def payloads(self) -> tuple[Column, Column]:
        return self.items(Sample.RAW, 1, 4)

    def payload(self, index: int) -> bytes:
        first, size = SampleFields(self.block, self.attr, self.rows[index : index + 1]).payloads()
        return self.block.bytes_at(int(first[0]), int(size[0]))

    def branches(self) -> tuple[Column, Column]:
        has_index = self.attr.branch_sample_type & Branch.HW_INDEX
        return self.items(Sample.BRANCH_STACK, 24, 16 if has_index else 8)

    def place(self, wanted: int) -> Column:
        """Where a floating field begins; at the record's end if the record is too short."""
        at: Column | None = None
        before = 0
        for field in _FLOATING:
            if not self.attr.has(field):
                continue
            if field not in self._places:
                if at is None:
                    self._places[field] = self.starts + self._offsets[0]
                else:
                    self._places[field] = np.minimum(at + self._size(before, at), self.ends)
            at, before = self._places[field], field
            if field & wanted:
                return at
        return self.ends

    def _count(self, at: Column, code: str = "u8", offset: int = 0) -> Column:
        return np.minimum(self.block.read(code, at, offset), _TOO_MANY).astype(np.int64)

    def _size(self, field: int, at: Column) -> Column | int:
        match field:
            case Sample.READ:
                clocks, entry = read_shape(self.attr)
                if not self.attr.read_format & Read.GROUP:
                    return clocks + entry
                return np.asarray(8 + clocks + entry * self._count(at))
            case Sample.CALLCHAIN:
                return np.asarray(8 + 8 * self._count(at))
            case Sample.RAW:
                return 4 + self._count(at, "u4")
            case Sample.BRANCH_STACK:
                return self._branch_stack_size(at)
            case Sample.REGS_USER:
                return self._registers_size(at, self.attr.sample_regs_user)
            case Sample.REGS_INTR:
                return self._registers_size(at, self.attr.sample_regs_intr)
            case Sample.STACK_USER:
                count = self._count(at)
                return np.where(count, count + 16, 8)
        return 8

    def _branch_stack_size(self, at: Column) -> Column:
        count, options = self._count(at), self.attr.branch_sample_type
        size: Column = 8 + count * (32 if options & Branch.COUNTERS else 24)
        if options & Branch.HW_INDEX:
            # With no stack from the hardware the kernel writes no index, and only the size tells.
            later = _FLOATING[_FLOATING.index(Sample.BRANCH_STACK) + 1 :]
            least = 8 * sum(self.attr.has(field) for field in later)
            size += 8 * ((count > 0) | (at + 16 + least <= self.ends))
        return size

    def _registers_size(self, at: Column, mask: int) -> Column:
        abi = self._count(at)
        size: Column = np.where(abi, 8 + 8 * mask.bit_count(), 8)
        if (has_simd := abi & _SIMD_REGISTERS > 0).any():
            simd = np.minimum(at + size, self.ends)
            vectors, words, predicates, bits = (self._count(simd, "u8", 8 * n) for n in range(4))
            size += has_simd * (32 + 8 * (vectors * words + predicates * bits))
        return size


def sample_groups(block: Block, events: list[Event]) -> Iterator[tuple[int, SampleFields]]:
    """The samples of a block, by the number of their event."""
    found = EventFinder(events).of_samples(block)
    for number, rows in split_by(found, np.arange(len(found))):
        if number >= 0:
            yield number, SampleFields(block, events[number].attr, rows)


class EventFinder:
    """Finds the event of each record by its id."""

    def __init__(self, events: list[Event]) -> None:
        self.count = len(events)
        by_id = {0: 0} | {i: n for n, event in enumerate(events) for i in event.ids}
        self._ids = np.array(sorted(by_id), np.uint64)
        self._events = np.array([by_id[i] for i in sorted(by_id)], np.int16)
        self._table: Column | None = None
        if self._ids[-1] < 1 << 22:  # ids count up from boot, so a direct table mostly fits
            self._table = np.full(int(self._ids[-1]) + 2, -1, np.int16)
            self._table[self._ids] = self._events
        self._in_sample = self._in_trailer = None
        if self.count > 1:
            fixed, trailer = fixed_offsets(events[0].attr), trailer_offsets(events[0].attr)
            self._in_sample = fixed.get(Sample.IDENTIFIER, fixed.get(Sample.ID))
            self._in_trailer = trailer.get(Sample.IDENTIFIER, trailer.get(Sample.ID))

    def of_ids(self, ids: Column) -> Column:
        """-1 for an unknown id."""
        if self._table is not None:
            return self._table.take(ids.view(np.int64), mode="clip")
        at = np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1)
        return np.where(self._ids[at] == ids, self._events[at], np.int16(-1))

    def of_samples(self, block: Block) -> Column:
        """Each row's event; -1 in rows that are no samples."""
        if self._in_sample is None:
            events = np.full(len(block.starts), 0 if self.count else -1, np.int16)
        else:
            events = self.of_ids(block.at_starts.read("u8", self._in_sample))
        events[block.others] = -1
        return events

    def of_trailers(self, block: Block, rows: Column) -> Column:
        """The first event stands in where there is no known id, as in synthesized records."""
        if self._in_trailer is None:
            return np.zeros(len(rows), np.int16)
        at = block.starts[rows] + np.maximum(block.sizes[rows].astype(int) + self._in_trailer, 0)
        return np.maximum(self.of_ids(block.read("u8", at)), 0)
