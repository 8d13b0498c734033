"""What the compiled modules share. None of it imports numpy, so a load can begin without it.

A module with a `.pxd` beside it is compiled by Cython. The `.pxd` gives C types to its attributes
and methods; the `.py` is the only implementation, and also runs as it is.
"""

import mmap
from collections.abc import Callable
from struct import calcsize
from typing import Any

ALL_BITS = (1 << 64) - 1  # Python needs the mask that C's arithmetic has built in
BELOW_2_63 = (1 << 63) - 1
LOW_HALF = (1 << 32) - 1
HASH_FACTOR = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_WORTH_A_MAP = 1 << 17

Allocate = Callable[[int], memoryview]  # so many writable bytes of zeros


def in_memory(size: int) -> memoryview:
    """A large one costs only the pages that are written."""
    if size < _WORTH_A_MAP:
        return memoryview(bytearray(size))
    return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE))


def zeros(code: Any, count: int = 0, allocate: Allocate = in_memory) -> memoryview:
    """A column of one of `struct`'s types."""
    return allocate(calcsize(code) * count).cast(code)
