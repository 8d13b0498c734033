"""Records are found where a plain walk finds them."""

import struct

import numpy as np
import pytest

from perf_parsers.perf import abi
from perf_parsers.perf.stream import RecordStream

KINDS = [
    abi.PERF_RECORD_SAMPLE,
    abi.PERF_RECORD_SWITCH,
    abi.PERF_RECORD_FORK,
    abi.PERF_RECORD_FINISHED_ROUND,
    abi.PERF_RECORD_HEADER_BUILD_ID,
]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("seed", range(24))
def test_framing_equals_a_walk_although_payloads_look_like_headers(order, seed):
    rng = np.random.default_rng(seed)
    shares = [[0.9, 0, 0.04, 0.04, 0.02], [0.3, 0.3, 0.15, 0.15, 0.1]][seed % 2]

    def header(kind, words):
        return struct.pack(order + "IHH", kind, 0, 8 * words)

    data, starts, rounds, own = b"", [], [], []
    for kind in rng.choice(KINDS, 800, p=shares):
        words = 1 if kind == abi.PERF_RECORD_FINISHED_ROUND else rng.integers(2, 16)
        decoys = [header(rng.choice(KINDS), rng.integers(0, 9)) for _ in range(words - 1)]
        record = header(kind, words)
        record += b"".join(decoy if rng.random() < seed % 3 / 10 else bytes(8) for decoy in decoys)
        if kind == abi.PERF_RECORD_HEADER_BUILD_ID:
            own.append(record)
        else:
            (rounds if kind == abi.PERF_RECORD_FINISHED_ROUND else starts).append(len(data))
        data += record
    end = len(data)
    data += header(abi.PERF_RECORD_SAMPLE, 9) + bytes(seed)  # not whole yet
    stream = RecordStream(order)
    stream.space(len(data))[:] = data
    (block,) = stream.wrote(len(data))
    assert (block.starts.tolist(), block.rounds.tolist(), block.length) == (starts, rounds, end)
    assert block.own_records == own
