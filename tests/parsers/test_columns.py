"""The quick array idioms equal the plain ones."""

import pickle
import struct

import numpy as np
import pytest
from perf_parsers.perf.ordering import Stretch

from perf_parsers.columns import constant, first_rows, stable_order, without_rows
from perf_parsers.model.batch import Batch, SchedEvents
from perf_parsers.model.details import Samples
from perf_parsers.perf import abi
from perf_parsers.perf.framing import Framer
from perf_tui.analysis.sched.ranks import Runs, exact_percentiles


@pytest.mark.parametrize("limit", [1, 256, 257, 1 << 16, (1 << 16) + 1, 1 << 33, 1 << 62])
def test_stable_order(limit):
    keys = np.random.default_rng(1).integers(0, limit, 50).repeat(3)
    keys = np.random.default_rng(2).permutation(np.append(keys, limit - 1))
    assert stable_order(keys, limit).tolist() == keys.argsort(kind="stable").tolist()


def test_first_rows():
    keys = np.random.default_rng(1).integers(0, 70, 200)
    assert first_rows(keys).tolist() == sorted(np.unique(keys, return_index=True)[1])


@pytest.mark.parametrize("dropped", [[], [0, 1, 4999], list(range(0, 5000, 3))])
def test_without_rows(dropped):
    values, kept = np.arange(5000), np.ones(5000, bool)
    kept[dropped] = False
    assert np.array_equal(without_rows([values], kept)[0], values[kept])


def test_a_constant_column_stays_small_in_a_pickle():
    table = SchedEvents.build(1000, time=np.arange(1000), stack=constant(7, "i4", 1000))
    copy = pickle.loads(pickle.dumps(table, 5))
    assert copy.stack.strides == (0,)
    assert all(map(np.array_equal, vars(copy).values(), vars(table).values()))


@pytest.mark.parametrize("count", [30, 3000])  # merged, and sorted by radix
def test_events_of_one_time_keep_the_files_order(count):
    rng = np.random.default_rng(count)
    times, batches = rng.integers(0, count // 3, count) << 20, []
    for places in np.array_split(rng.permutation(count), 3):
        sched = SchedEvents.build(len(places), time=times[places], tid=places)
        batches.append(Batch(sched, Samples.build(), sched_places=places))
    start, end = 1 << 20, times.max()
    expected = [row for row in times.argsort(kind="stable") if start <= times[row] < end]
    assert Stretch(batches, start, end).in_order().sched.tid.tolist() == expected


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


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("seed", range(24))
def test_framing_equals_a_walk_although_payloads_look_like_headers(order, seed):
    rng = np.random.default_rng(seed)
    kinds = [
        abi.PERF_RECORD_SAMPLE,
        abi.PERF_RECORD_SWITCH,
        abi.PERF_RECORD_FORK,
        abi.PERF_RECORD_FINISHED_ROUND,
        abi.PERF_RECORD_HEADER_BUILD_ID,
    ]
    shares = [[0.9, 0, 0.04, 0.04, 0.02], [0.3, 0.3, 0.15, 0.15, 0.1]][seed % 2]

    def header(kind, words):
        return struct.pack(order + "IHH", kind, 0, 8 * words)

    data, starts, rounds = b"", [], []
    for kind in rng.choice(kinds, 800, p=shares):
        words = 1 if kind == abi.PERF_RECORD_FINISHED_ROUND else rng.integers(2, 16)
        (rounds if kind == abi.PERF_RECORD_FINISHED_ROUND else starts).append(len(data))
        decoys = [header(rng.choice(kinds), rng.integers(0, 9)) for _ in range(words - 1)]
        data += header(kind, words)
        data += b"".join(decoy if rng.random() < seed % 3 / 10 else bytes(8) for decoy in decoys)
    end = len(data)
    data += header(abi.PERF_RECORD_SAMPLE, 9) + bytes(seed)  # not whole yet
    frames = Framer(order).frame(np.frombuffer(data + bytes(256), np.uint8), len(data))
    assert (frames.starts.tolist(), frames.rounds, frames.end) == (starts, rounds, end)
    assert frames.heads.astype(order + "u8").tobytes() == b"".join(
        data[at : at + 8] for at in starts
    )
