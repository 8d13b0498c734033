"""Any column comes back from its packed form as it went in."""

import random

import numpy as np
import pytest

from perf_parsers.columns import Column, Table, column
from perf_parsers.native import in_memory
from perf_parsers.native.packing import pack, picked
from perf_parsers.native.rows import Numbers

CODES = {"i1": "b", "i2": "h", "i4": "i", "i8": "q"}
SPREADS = [0, 1, *(2**bits + off for bits in (8, 16, 31, 32) for off in (-2, -1, 0)), 2**62, 2**64]


class Each(Table):
    i1: Column = column("i1")
    i2: Column = column("i2")
    i4: Column = column("i4")
    i8: Column = column("i8")


def random_values(rng, dtype):
    """A cluster whose spread is at the edge of some width, and perhaps outliers."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    spread = min(rng.choice(SPREADS), most - least)
    low = rng.choice([least, most - spread, 0, -1, -spread // 2, rng.randint(least, most) >> 3])
    low = max(min(low, most - spread), least)
    values = [rng.randint(low, low + spread) for _ in range(rng.choice([0, 1, 7, 200]))]
    values += [low, low + spread] * (rng.random() < 0.8)
    near = [low + sign * 2**bits + off for sign in (1, -1) for bits in (31, 32) for off in (-1, 0)]
    far = rng.choice([near, [2**62 - 1, 1 - 2**62, 2**40], [least, most, 2**62, -(2**62)]])
    values += [max(min(rng.choice(far), most), least) for _ in range(rng.choice([0, 1, 5, 60]))]
    rng.shuffle(values)
    return np.array(values, dtype)


def packed(values, rows=None):
    view = memoryview(bytearray(values.tobytes())).cast(CODES[values.dtype.str[1:]])
    own = view if rows is None else picked(view, Numbers.of(rows), Numbers())
    odd = memoryview(bytearray(n % 3 for n in range(len(own)))).cast(
        "b"
    )  # it takes room before ours
    return pack({"odd": odd, "own": own}, in_memory)["own"]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("seed", range(5))
def test_any_rows_of_any_column_come_back(dtype, seed):
    rng = random.Random(seed)
    for _ in range(200):
        values = random_values(rng, dtype)
        count = rng.choice([len(values), len(values) // 2])
        rows = rng.choice([None, rng.sample(range(len(values)), count)])
        stored, expected = {dtype: packed(values, rows)}, values if rows is None else values[rows]
        part = slice(*sorted(rng.choices(range(len(expected) + 1), k=2)))
        places = np.array(
            rng.choices(range(part.stop - part.start), k=20 * (part.stop > part.start)), int
        )

        whole = getattr(Each.stored(stored), dtype)
        assert (whole.dtype, whole.tolist()) == (expected.dtype, expected.tolist())
        assert getattr(Each.stored(stored)[part], dtype).tolist() == expected[part].tolist()
        least = int(rng.choice([0, *expected])) + rng.choice([-1, 0, 1])
        found = Each.stored(stored)[part].rows_from(dtype, least).tolist()
        assert found == [row for row, n in enumerate(expected[part].tolist()) if n >= least]
        some = Each.stored(stored)[part][places]
        assert getattr(some, dtype).tolist() == expected[part][places].tolist()


def test_a_few_outliers_do_not_widen_a_column():
    values = np.arange(1000) * 1000 + 10**15
    values[[3, 700]] = 5, 10**18
    stored = packed(values)
    assert (stored.offsets.nbytes, stored.outliers.tolist()) == (4000, [5, 10**18])
    assert Each.stored({"i8": stored}).i8.tolist() == values.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_an_ascending_column_is_searched_as_it_is_stored(seed):
    rng = random.Random(seed)
    for _ in range(100):
        values = np.sort(random_values(rng, "i8") // 4)
        part = slice(*sorted(rng.choices(range(len(values) + 1), k=2)))
        sought = [int(rng.choice([0, *values])) + rng.choice([-1, 0, 1, 2**33]) for _ in range(6)]
        table, plain = Each.stored({"i8": packed(values)})[part], values[part]
        assert table.search("i8", sought) == plain.searchsorted(sought).tolist()
        low, stop = sought[:2]
        assert table.between("i8", low, stop).i8.tolist() == [n for n in plain if low <= n < stop]
