"""The quick array idioms equal the plain ones."""

import numpy as np
import pytest

from perf_parsers.columns import stable_order
from perf_parsers.interning import group_rows
from perf_tui.analysis.sched.ranks import Runs, exact_percentiles


@pytest.mark.parametrize("limit", [1, 256, 257, 1 << 16, (1 << 16) + 1, 1 << 33, 1 << 62])
def test_stable_order(limit):
    keys = np.random.default_rng(1).integers(0, limit, 50).repeat(3)
    keys = np.random.default_rng(2).permutation(np.append(keys, limit - 1))
    assert stable_order(keys, limit).tolist() == keys.argsort(kind="stable").tolist()


def test_first_rows():
    keys = np.random.default_rng(1).integers(0, 70, 200)
    assert group_rows(keys)[1].tolist() == sorted(np.unique(keys, return_index=True)[1])


@pytest.mark.parametrize("seed", range(30))
def test_percentiles_equal_those_of_a_sort(seed):
    rng = np.random.default_rng(seed)
    groups, most_bits = int(rng.integers(1, 9)), [1, 12, 31, 62][seed % 4]
    parts, by_group = [], [[] for _ in range(groups)]
    for _ in range(rng.integers(1, 5)):
        owners, sizes = rng.integers(0, groups, 4), rng.integers(0, [2, 40, 3000][seed % 3], 4)
        values = rng.integers(0, 1 << rng.integers(1, most_bits + 1, sizes.sum()))
        parts.append(Runs(values.astype("i4" if most_bits < 32 else "i8"), owners, sizes))
        for owner, value in zip(owners.repeat(sizes), values.tolist(), strict=True):
            by_group[owner].append(value)
    percents = (1, 50, 99, 100)
    assert exact_percentiles(parts, groups, percents).tolist() == [
        [sorted(own)[-(-len(own) * percent // 100) - 1] if own else -1 for own in by_group]
        for percent in percents
    ]
