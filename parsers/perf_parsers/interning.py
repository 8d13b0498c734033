"""Groups the rows of columns by their values."""

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.native import HASH_FACTOR
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers


def scramble(keys: Column) -> Column:
    """A one-to-one mix of 64-bit values, so that sums of them make good hashes."""
    mixed: Column = keys.astype(np.uint64, copy=False) * np.uint64(HASH_FACTOR)
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(HASH_FACTOR)
    return mixed


def group_rows(*columns: Column) -> tuple[Column, Column]:
    """Groups rows that agree in every column: each row's group, and each group's first row."""
    key = columns[0].astype(np.uint64)
    for values in columns[1:]:
        key = scramble(key)
        key += values.astype(np.uint64)
    groups, firsts = np.empty(len(key), np.int32), Numbers()
    HashTable().number_all(key.data, groups.data, firsts)
    return groups, np.array(firsts.view(), np.int64)
