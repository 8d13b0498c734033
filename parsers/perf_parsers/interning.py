"""Groups the rows of columns by their values."""

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.native import HASH_FACTOR
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers

_ROWS_AT_ONCE = 1 << 14  # their keys stay in the processor's cache


def scramble(keys: Column) -> Column:
    """A one-to-one mix of 64-bit values, so that sums of them make good hashes."""
    mixed: Column = keys.astype(np.uint64, copy=False) * np.uint64(HASH_FACTOR)
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(HASH_FACTOR)
    return mixed


def group_rows(*columns: Column) -> tuple[Column, Column]:
    """Groups rows that agree in every column: each row's group, and each group's first row."""
    table = HashTable(lambda size: np.zeros(size, np.uint8).data)  # from pages that are used again
    groups, firsts = np.empty(len(columns[0]), np.int32), [np.zeros(0, np.int64)]
    for start in range(0, len(groups), _ROWS_AT_ONCE):
        rows, new = slice(start, start + _ROWS_AT_ONCE), Numbers()
        key = columns[0][rows].astype(np.uint64)
        for values in columns[1:]:
            key = scramble(key)
            key += values[rows].astype(np.uint64)
        table.number_all(key.data, groups[rows].data, new)
        firsts.append(np.asarray(new.view()) + start)
    return groups, np.concatenate(firsts)
