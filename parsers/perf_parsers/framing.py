"""Finds where records begin, without a Python step for each.

Every aligned word that could be the header of a common record is a candidate. Where each
candidate ends at the next one they form a run, and Python walks only from run to run. Payload can
look like a header, so a run counts only from a boundary that the walk has reached.
"""

import struct
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Record
from perf_parsers.columns import Column, without_rows
from perf_parsers.limits import MAX_SECTION_BYTES

_COMMON = (Record.SAMPLE, Record.SWITCH, Record.SWITCH_CPU_WIDE, Record.CALLCHAIN_DEFERRED)
_PACKING = {Record.COMPRESSED, Record.COMPRESSED2, Record.FINISHED_ROUND}
_HIPERF_CALL_STACK = 0x7FFFFFFF
_WORTH_SCANNING = 4096


@dataclass(eq=False, repr=False)
class Frames:
    """Where a buffer's whole records begin, and their first words."""

    starts: Column = field(default_factory=lambda: np.zeros(0, np.int64))
    heads: Column = field(default_factory=lambda: np.zeros(0, np.uint64))
    end: int = 0  # past the buffer, if its end lies in a hardware trace
    rounds: list[int] = field(default_factory=list)
    long_sizes: dict[int, int] = field(default_factory=dict)
    damage: str = ""  # why there is no record at `end`


class _Run(NamedTuple):
    starts: Column
    heads: Column
    rounds: list[int]
    end: int


def _words_of_types(words: Column, order: str, types: set[int]) -> Column:
    halves, (first, *others) = words.view(order + "u4"), types
    matches = halves == first
    for other in others:
        matches |= halves == other
    likely = matches.view("<u2").astype(np.uint8).view(bool)  # the type is a word's first half
    # Most records are longer than eight words, and then a search by eights is twice as fast.
    eights = np.packbits(likely, bitorder="little")
    at: Column = (eights != 0).nonzero()[0]
    bits = eights.take(at)
    below = bits - np.uint8(1)
    if (bits & below).any():
        return np.asarray(likely.nonzero()[0])
    at <<= 3
    at += np.bitwise_count(below)
    return at


class _Runs:
    def __init__(self, data: Column, base: int, length: int, order: str, types: set[int]) -> None:
        words = data[base : base + (length - base) // 8 * 8].view(order + "u8")
        at = _words_of_types(words, order, types)
        heads = words.take(at).astype(np.uint64, copy=False)
        sizes = heads >> np.uint64(48) if order == "<" else heads & np.uint64(0xFFFF)
        if int(np.bitwise_or.reduce(sizes)) % 8 or not sizes.min(initial=1):
            plain = (sizes & np.uint64(7) == 0) & (sizes != 0)
            at, sizes, heads = without_rows([at, sizes, heads], plain)
        at <<= 3
        if base:
            at += base
        ends = sizes.view(np.int64)
        ends += at

        # A lone record of another type need not end a run. A busy perf, for one, ends a round
        # after every few events.
        breaks = (ends[:-1] != at[1:]).nonzero()[0]
        gaps = ends[breaks]
        between = words.take((gaps - base) >> 3, mode="clip")
        header = between.view([("type", order + "u4"), ("misc", "u2"), ("size", order + "u2")])
        kind, size = header["type"], header["size"]
        is_lone = (at[breaks + 1] == gaps + size) & (size > 0)
        is_round = is_lone & (kind == Record.FINISHED_ROUND)
        is_added = is_lone & (kind > 0) & (kind <= Record.LAST_KERNEL)
        self._before_rounds: list[int] = at[breaks[is_round]].tolist()
        lasts = breaks[~(is_round | is_added)]
        if len(added := breaks[is_added]):
            at = np.insert(at, added + 1, gaps[is_added])
            heads = np.insert(heads, added + 1, between[is_added])
        self._rounds: list[int] = gaps[is_round].tolist()
        self._lasts: list[int] = [*(lasts + added.searchsorted(lasts)).tolist(), len(at) - 1]
        self._run_ends: list[int] = [*ends[lasts].tolist(), *ends[-1:].tolist()]
        self.base, self._length = base, length
        self._starts, self._heads = at, heads

    def from_boundary(self, position: int) -> _Run | None:
        """The run that begins here."""
        first = bisect_left(self._starts.data, position)
        if first == len(self._starts) or self._starts[first] != position:
            return None
        number = bisect_left(self._lasts, first)
        run, end = slice(first, self._lasts[number] + 1), self._run_ends[number]
        last = int(self._starts[run.stop - 1])
        if end > self._length:
            run, end = slice(first, run.stop - 1), last
        if end == position:
            return None
        before = self._before_rounds
        rounds = self._rounds[bisect_left(before, position) : bisect_left(before, last)]
        return _Run(self._starts[run], self._heads[run], rounds, end)


class Framer:
    """Remembers which of the common record types a stream has, to scan for those alone."""

    def __init__(self, order: str) -> None:
        self._order = order
        self._header = struct.Struct(order + "IHH")
        self._common: set[int] = set()

    def frame(self, data: Column, length: int) -> Frames:
        """The whole records among the first `length` bytes, which begin with a record."""
        frames = Frames()
        starts: list[Column] = []
        heads: list[Column] = []
        walked: list[int] = []
        words = np.ndarray((len(data) - 7,), self._order + "u8", data, 0, (1,))

        def add_walked() -> None:
            if walked:
                starts.append(np.array(walked))
                heads.append(words[starts[-1]].astype(np.uint64, copy=False))
                walked.clear()

        runs: _Runs | None = None
        scans, position, view = 0, 0, data.data
        while position + 8 <= length:
            kind, misc, size = self._header.unpack_from(view, position)
            if kind in _PACKING and 8 <= size <= length - position:  # there can be millions
                (frames.rounds if kind == Record.FINISHED_ROUND else walked).append(position)
                position += size
                continue
            if kind in _COMMON and length - position > _WORTH_SCANNING:
                stale = runs is None or kind not in self._common or (position - runs.base) % 8
                if stale and scans < len(_COMMON):
                    self._common.add(kind)
                    runs = _Runs(data, position, length, self._order, self._common)
                    scans += 1
                if runs and (run := runs.from_boundary(position)):
                    add_walked()
                    starts.append(run.starts)
                    heads.append(run.heads)
                    frames.rounds += run.rounds
                    position = run.end
                    continue
            payload = 0
            if kind in Record.SIMPLEPERF:
                size = frames.long_sizes[position] = size | misc << 16
            elif kind == Record.TRACING_DATA and 12 <= size <= 16 and position + size <= length:
                size += struct.unpack_from(self._order + "I", view, position + 8)[0]
                frames.long_sizes[position] = size
            elif kind == Record.AUXTRACE and size >= 16 and position + size <= length:
                payload = int(words[position + 8])
            if not 8 <= size <= MAX_SECTION_BYTES:
                frames.damage = f"a record has the impossible size {size}"
                break
            if not 0 < kind < 1 << 16 and kind != _HIPERF_CALL_STACK:
                frames.damage = f"a record has the impossible type {kind:#x}"
                break
            if position + size > length:
                break
            walked.append(position)
            position += size + payload
        add_walked()
        if len(starts) > 1:
            starts, heads = [np.concatenate(starts)], [np.concatenate(heads)]
        if starts:
            frames.starts, frames.heads = starts[0], heads[0]
        frames.end = position
        return frames
