"""Memory for the columns that stay."""

import numpy as np
from numpy.typing import DTypeLike

from perf_parsers.columns import Column

_SLAB_BYTES = 16 << 20
_LEAST_ROWS = 1 << 15


class Slabs:
    """numpy asks for huge pages only for large arrays, and faults on small ones are slow.

    A slab is freed with the last of its columns.
    """

    def __init__(self) -> None:
        self._free: Column = np.empty(0, np.uint8)

    def empty(self, count: int, dtype: DTypeLike) -> Column:
        size = count * np.dtype(dtype).itemsize
        if count < _LEAST_ROWS or size > _SLAB_BYTES // 4:
            return np.empty(count, dtype)
        if size > len(self._free):
            self._free = np.empty(_SLAB_BYTES, np.uint8)
        taken, self._free = self._free[:size], self._free[size + -size % 64 :]
        return taken.view(dtype)
