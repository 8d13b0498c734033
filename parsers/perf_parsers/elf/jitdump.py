"""The jit-PID.dump that a JIT writes: which code it had where, and from when."""

import struct
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np

from perf_parsers.columns import Column, spans
from perf_parsers.cursor import text
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_TIME

JIT_CODE_LOAD, JIT_CODE_MOVE = 0, 1
JITDUMP_FLAGS_ARCH_TIMESTAMP = 1
_ORDERS = {b"DTiJ": "<", b"JiTD": ">"}
_HEADER, _PREFIX = "8xI20xQ", "IIQ"
_BODIES = {JIT_CODE_LOAD: "16xQQQ", JIT_CODE_MOVE: "24xQQQ"}  # its address, size and index
_MOST_NAME_BYTES = 4096
_MOST_OVERLAPS = 1 << 24


class CodeLoad(NamedTuple):
    time: int
    start: int
    size: int
    name: str


class JitDump:
    """It can be read on as it grows."""

    def __init__(self) -> None:
        self.loads: list[CodeLoad] = []  # a move is a load at the new place
        self.counts_cycles = False  # then its times are no clock's
        self._order, self._position = "", 0
        self._names: dict[int, str] = {}

    def read_on(self, file: IO[bytes]) -> None:
        """A last record that is not whole yet is left for the next time."""
        end = file.seek(0, 2)
        if not self._order:
            self._read_header(file)
        prefix = struct.Struct(self._order + _PREFIX)
        while file.seek(self._position) + prefix.size <= end:
            kind, size, time = prefix.unpack(file.read(prefix.size))
            if size < prefix.size:
                raise FormatError(f"its record at byte {self._position} has a size of {size}")
            if self._position + size > end:
                return
            if kind in _BODIES:
                self._add(kind, time, file.read(min(size - prefix.size, _MOST_NAME_BYTES)))
            self._position += size

    def _read_header(self, file: IO[bytes]) -> None:
        file.seek(0)
        header = file.read(struct.calcsize("<" + _HEADER))
        if header[:4] not in _ORDERS or len(header) < struct.calcsize("<" + _HEADER):
            raise FormatError("it is no jitdump file")
        self._order = _ORDERS[header[:4]]
        self._position, flags = struct.unpack(self._order + _HEADER, header)
        self.counts_cycles = bool(flags & JITDUMP_FLAGS_ARCH_TIMESTAMP)

    def _add(self, kind: int, time: int, body: bytes) -> None:
        layout = struct.Struct(self._order + _BODIES[kind])
        if len(body) < layout.size:
            raise FormatError(f"its record at byte {self._position} is cut short")
        start, size, index = layout.unpack_from(body)
        if kind == JIT_CODE_LOAD:
            self._names[index] = text(body[layout.size :])
        if name := self._names.get(index):
            self.loads.append(CodeLoad(time, start, size, name))


class CodeHistory:
    """Finds the code that was at an address at a time."""

    def __init__(self, loads: Iterable[CodeLoad]) -> None:
        self.loads = sorted(
            (each for each in loads if 0 <= each.start < each.start + each.size < 1 << 64),
            key=lambda each: each.time,
        )
        self._times = np.array([min(max(each.time, 0), MAX_TIME) for each in self.loads], np.int64)
        starts = np.array([each.start for each in self.loads], np.uint64)
        ends = np.array([each.start + each.size for each in self.loads], np.uint64)
        # Memory is cut into cells at each start and end, and a key is a cell and a load of it.
        self._bounds = np.unique(np.append(starts, ends))
        firsts = self._bounds.searchsorted(starts)
        counts = self._bounds.searchsorted(ends) - firsts
        if counts.sum() > _MOST_OVERLAPS:
            raise FormatError("its code overlaps past the limit")
        owners = np.repeat(np.arange(len(counts)), counts)
        self._keys = np.sort(spans(firsts, counts).astype(np.int64) << 32 | owners)
        is_reuse = self._keys[1:] >> 32 == self._keys[:-1] >> 32
        self.replaced_at: Column = np.unique(self._times[self._keys[1:][is_reuse] & 0xFFFFFFFF])

    def find(self, addresses: Column, times: Column) -> Column:
        """Places in `loads`, or -1. An address that has had no code yet gets its first."""
        cells = self._bounds.searchsorted(addresses, "right") - 1
        later = self._keys.searchsorted(cells << 32 | self._times.searchsorted(times, "right"))
        keys = np.append(self._keys, -1 << 40)
        found = np.where(keys[later - 1] >> 32 == cells, keys[later - 1], keys[later])
        return np.where(found >> 32 == cells, found & 0xFFFFFFFF, -1)
