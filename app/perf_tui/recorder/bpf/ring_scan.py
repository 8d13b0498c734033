"""Finds the whole records in a BPF ring."""

from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers

_BUSY, _DISCARDED = 1 << 31, 1 << 30


def frame_ring(words: memoryview, at: int, stop: int, starts: Numbers) -> int:
    """Returns the word at which it had to stop. A ring is mapped twice, so no record wraps."""
    starts.count = 0
    with cython.nogil:
        while at < stop and not words[at] & _BUSY:
            if not words[at] & _DISCARDED:
                starts.append(8 * at + 8)
            at += 1 + ((words[at] & _DISCARDED - 1) >> 3)
    return at
