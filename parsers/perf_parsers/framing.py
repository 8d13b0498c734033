"""Finds where records begin, without a Python step for each.

Every aligned word that could be the header of a common record is a candidate. Where each
candidate ends at the next one they form a run, and Python walks only from run to run. Payload can
look like a header, so a run counts only from a boundary that the walk has reached.
"""

import struct
from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from perf_parsers.abi import Record
from perf_parsers.columns import Column
from perf_parsers.limits import MAX_SECTION_BYTES

_COMMON = (Record.SAMPLE, Record.SWITCH, Record.SWITCH_CPU_WIDE, Record.CALLCHAIN_DEFERRED)
_HIPERF_CALL_STACK = 0x7FFFFFFF
_WORTH_SCANNING = 4096


@dataclass
class Frames:
    starts: Column
    end: int = 0  # past the buffer, if its end lies in a hardware trace
    rounds: list[int] = field(default_factory=list)
    long_sizes: dict[int, int] = field(default_factory=dict)
    damage: str = ""  # why there is no record at `end`


class _Runs:
    def __init__(self, data: Column, base: int, length: int, order: str, types: set[int]) -> None:
        words = data[base : base + (length - base) // 8 * 8].view(order + "u8")
        type_byte = (words if order == "<" else words >> np.uint64(32)).astype(np.uint8)
        first, *others = types
        likely = type_byte == first
        for other in others:
            likely |= type_byte == other
        at = np.flatnonzero(likely)
        heads = words[at]
        if order == "<":
            sizes = (heads >> np.uint64(48)).view(np.int64)
            plain = heads & np.uint64(0x0007_0000_FFFF_FF00) == 0
        else:
            sizes = (heads & np.uint64(0xFFFF)).view(np.int64)
            plain = heads & np.uint64(0xFFFF_FF00_0000_0007) == 0
        at *= 8
        at += base
        ends = at + sizes
        plain &= (sizes > 0) & (ends <= length)
        kept = np.flatnonzero(plain)
        self.starts, self._ends = at[kept], ends[kept]
        self._lasts = [*np.flatnonzero(self._ends[:-1] != self.starts[1:]).tolist(), len(kept) - 1]
        self.base = base

    def from_boundary(self, position: int) -> tuple[Column, int] | None:
        """The starts of the run that begins here, and where it ends."""
        first = int(self.starts.searchsorted(position))
        if first == len(self.starts) or self.starts[first] != position:
            return None
        last = self._lasts[bisect_left(self._lasts, first)]
        return self.starts[first : last + 1], int(self._ends[last])


class Framer:
    """Remembers which of the common record types a stream has, to scan for those alone."""

    def __init__(self, order: str) -> None:
        self._order = order
        self._header = struct.Struct(order + "IHH")
        self._common: set[int] = set()

    def frame(self, data: Column, length: int) -> Frames:
        """The whole records among the first `length` bytes, which begin with a record."""
        frames = Frames(np.zeros(0, np.int64))
        pieces: list[Column | list[int]] = [frames.starts]
        walked: list[int] = []
        runs: _Runs | None = None
        scans, position, view = 0, 0, data.data
        while position + 8 <= length:
            kind, misc, size = self._header.unpack_from(view, position)
            if kind in _COMMON and length - position > _WORTH_SCANNING:
                stale = runs is None or kind not in self._common or (position - runs.base) % 8
                if stale and scans < len(_COMMON):
                    self._common.add(kind)
                    runs = _Runs(data, position, length, self._order, self._common)
                    scans += 1
                if runs and (run := runs.from_boundary(position)):
                    pieces += [walked, run[0]]
                    walked, position = [], run[1]
                    continue
            payload = 0
            if kind in Record.SIMPLEPERF:
                size = frames.long_sizes[position] = size | misc << 16
            elif kind == Record.TRACING_DATA and 12 <= size <= 16 and position + size <= length:
                size += struct.unpack_from(self._order + "I", view, position + 8)[0]
                frames.long_sizes[position] = size
            elif kind == Record.AUXTRACE and size >= 16 and position + size <= length:
                (payload,) = struct.unpack_from(self._order + "Q", view, position + 8)
            if not 8 <= size <= MAX_SECTION_BYTES:
                frames.damage = f"a record has the impossible size {size}"
                break
            if not 0 < kind < 1 << 16 and kind != _HIPERF_CALL_STACK:
                frames.damage = f"a record has the impossible type {kind:#x}"
                break
            if position + size > length:
                break
            if kind == Record.FINISHED_ROUND:
                frames.rounds.append(position)
            else:
                walked.append(position)
            position += size + payload
        frames.starts = np.concatenate([p for p in (*pieces, walked) if len(p)] or pieces[:1])
        frames.end = position
        return frames
