"""Exact percentiles of many groups, with little sorting.

A histogram for each group shows which of its buckets holds a rank. Only those buckets are sorted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, bounds_of, stable_order
from perf_tui.analysis.accumulate import on_both_cores
from perf_tui.analysis.sched.buckets import Buckets

_MOST_BUCKET_BITS = 11


class Runs(NamedTuple):
    """Values that are not negative. A run of each of `sizes` belongs to each of `groups`."""

    values: Column
    groups: Column
    sizes: Column


def nearest_rank(count: Column | int, percent: Column | int) -> Column:
    """Nearest rank, from 0."""
    return np.asarray((count * percent + 99) // 100 - 1)


def exact_percentiles(parts: Sequence[Runs], groups: int, percents: Sequence[int]) -> Column:
    """A row for each percent and a column for each group; -1 for a group with no value."""
    found = np.full((len(percents), groups), -1)
    if not (parts := [part for part in parts if len(part.values)]):
        return found
    ends = np.array([(part.values.min(), part.values.max()) for part in parts])
    low, high = max(int(ends.min()), 1), int(ends.max())
    mean_size = sum(len(part.values) for part in parts) // groups
    bits = min((mean_size // 4).bit_length(), _MOST_BUCKET_BITS)
    buckets = Buckets(groups, bits, low, max(high, low))
    for part in parts:
        buckets.count(*_buffers(part))
    counts = np.asarray(buckets.counts)
    before = bounds_of(counts)
    starts = before[:: 1 << bits]
    sizes = np.diff(starts)
    places = (starts[:-1] + nearest_rank(sizes, np.array(percents)[:, None]))[:, sizes > 0]
    homes = before.searchsorted(places, "right") - 1

    is_home = np.zeros(len(counts), np.uint8)
    is_home[homes] = True
    hits = on_both_cores(lambda part: buckets.find(*_buffers(part), is_home.data), parts, True)
    values = np.concatenate(
        [p.values[np.asarray(rows)] for p, (rows, _) in zip(parts, hits, strict=True)]
    )
    owners = np.concatenate([own for _, own in hits])
    order = stable_order(values, high + 1)
    order = order.take(stable_order(owners.take(order) >> bits, groups))
    firsts = owners.take(order).searchsorted(homes)
    found[:, sizes > 0] = values[order[firsts + places - before[homes]]]
    return found


def _buffers(part: Runs) -> tuple[memoryview, memoryview, memoryview]:
    groups, sizes = (np.ascontiguousarray(each, np.int64) for each in (part.groups, part.sizes))
    return np.ascontiguousarray(part.values).data, groups.data, sizes.data
