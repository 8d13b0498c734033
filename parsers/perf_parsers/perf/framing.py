"""Finds where the records of a buffer begin."""

from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.native import LOW_HALF
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers
from perf_parsers.perf.abi import (
    FIRST_SIMPLEPERF_RECORD,
    HIPERF_RECORD_CALL_STACK,
    LAST_KERNEL_RECORD,
    LAST_SIMPLEPERF_RECORD,
    PERF_RECORD_AUXTRACE,
    PERF_RECORD_COMPRESSED,
    PERF_RECORD_COMPRESSED2,
    PERF_RECORD_FINISHED_ROUND,
    PERF_RECORD_HEADER_TRACING_DATA,
)
from perf_parsers.perf.layout import Record

if not cython.compiled:
    from perf_parsers.native.uncompiled import prefetch

_LONGEST_TRACE = 1 << 60
_WORDS_AHEAD = 256
# Of a little-endian header: what is left is the type, if the record consists of whole words.
TYPE_AND_ODD_BYTES = LOW_HALF | 7 << 48


class Framer:
    """Its lists hold until the next buffer."""

    def __init__(self, order: str) -> None:
        self._record = Record(order)
        self.starts = Numbers()  # of the kernel's records
        self.rounds = Numbers()  # where a round ended
        self.own_starts = Numbers()  # of perf's own records, which describe the recording
        self.own_sizes = Numbers()
        self.piece_starts = Numbers()  # of compressed records
        self.packed_starts = Numbers()  # and of the compressed bytes in them
        self.packed_sizes = Numbers()
        self.piece_type = 0
        self.end = 0  # of the last whole record; past the buffer, if that is a hardware trace
        self._is_damaged, self._bad_kind, self._bad_size = False, 0, 0

    def use(self, data: memoryview) -> None:
        self._record.use(data)
        self.starts.start_over(len(data) // 8)

    def frame_all(self, length: int) -> None:
        with cython.nogil:
            self.frame(0, length)

    def frame(self, at: int, length: int) -> None:
        """From a record's start, up to the buffer's first `length` bytes."""
        self.starts.count = self.rounds.count = self.own_starts.count = self.own_sizes.count = 0
        self.piece_starts.count = self.packed_starts.count = self.packed_sizes.count = 0
        self._is_damaged = False
        while True:
            if not (at | self._record.misalignment) & 7 and not self._record.is_big_endian:
                at = 8 * self._list_usual(self._record.words[: length >> 3], at >> 3)
            following = self._list_any(at, length) if at + 8 <= length else at
            if following == at:
                break
            at = following
        self.end = at

    def is_plain(self, length: int) -> bool:
        """Whether it found only the kernel's records, and ends of rounds."""
        has_others = self.own_starts.count > 0 or self.piece_starts.count > 0
        return not has_others and not self._is_damaged and self.end <= length

    @property
    def damage(self) -> str:
        """Why there is no record at `end`."""
        if not self._is_damaged:
            return ""
        if 8 <= self._bad_size <= MAX_SECTION_BYTES:
            return f"a record has the impossible type {self._bad_kind:#x}"
        return f"a record has the impossible size {self._bad_size}"

    def _list_usual(self, words: memoryview, at: int) -> int:
        """The kernel's records of whole words, from this word on. Returns where they end."""
        starts, count, stop = self.starts.values, self.starts.count, len(words)
        while at < stop:
            # Each header waits for the one before, so without this each would wait for the cache.
            prefetch(cython.address(words[min(at + _WORDS_AHEAD, stop - 1)]))
            kind, size = words[at] & TYPE_AND_ODD_BYTES, words[at] >> 51 & 0x1FFF
            if not 0 < kind <= LAST_KERNEL_RECORD or not 0 < size <= stop - at:
                break
            starts[count] = 8 * at
            at, count = at + size, count + 1
        self.starts.count = count
        return at

    def _list_any(self, start: int, length: int) -> int:
        """Where the next record begins; or this one, if it is not whole."""
        self._record.move_to(start)
        kind, end = self._record.type, self._record.end
        size, trace = end - start, 0
        if FIRST_SIMPLEPERF_RECORD <= kind <= LAST_SIMPLEPERF_RECORD:
            size |= self._record.misc << 16
        elif kind == PERF_RECORD_HEADER_TRACING_DATA and 12 <= size <= 16 and end <= length:
            size += self._record.half(start + 8) & LOW_HALF
        elif kind == PERF_RECORD_AUXTRACE and size >= 16 and end <= length:
            trace = self._record.word(start + 8)
            trace = trace if 0 <= trace < _LONGEST_TRACE else _LONGEST_TRACE
        if not 8 <= size <= MAX_SECTION_BYTES or not (
            0 < kind <= 0xFFFF or kind == HIPERF_RECORD_CALL_STACK
        ):
            self._is_damaged, self._bad_kind, self._bad_size = True, kind, size
            return start
        if start + size > length:
            return start
        if kind <= LAST_KERNEL_RECORD:
            self.starts.append(start)
        elif kind == PERF_RECORD_FINISHED_ROUND:
            self.rounds.append(start)
        elif kind in (PERF_RECORD_COMPRESSED, PERF_RECORD_COMPRESSED2):
            self._add_piece(kind, start, end)
        else:
            self.own_starts.append(start)
            self.own_sizes.append(size)
        return start + size + trace

    def _add_piece(self, kind: int, start: int, end: int) -> None:
        at, size = start + 8, end - start - 8
        if kind == PERF_RECORD_COMPRESSED2:  # it is padded, and begins with its true size
            size = max(min(self._record.word(at), size - 8), 0) if size >= 8 else 0
            at += 8
        self.piece_type = kind
        self.piece_starts.append(start)
        self.packed_starts.append(at)
        self.packed_sizes.append(size)
