"""A file that the reader pulls by itself gives what the same bytes give when they are pushed."""

import random
from functools import partial

import pytest

from fuzzing import mutated
from parsers.test_skimming import ping_pong
from perf_parsers.perf import abi
from perf_parsers.perf.reader import Reader
from perf_tui.errors import UserError
from perf_tui.loading import piece_reader
from perf_tui.loading.loader import load
from perf_tui.loading.options import Detail, LoadOptions
from snapshots import lives_of, rows_of
from support import SHOP
from writer import MS, Writer


@pytest.fixture(autouse=True)
def short_probe(monkeypatch):
    monkeypatch.setattr(piece_reader, "PROBE_BYTES", 256)


def outcome(path, options):
    try:
        snapshot = load(str(path), options)
    except UserError as error:
        return str(error)
    raw, (_, read_raw) = [], snapshot.details._read.args
    for address in (n for segment in snapshot.segments for n in segment.samples.address.tolist()):
        raw.append(bytearray(40))
        read_raw(address, memoryview(raw[-1]))
    facts = snapshot.recording, snapshot.gaps, snapshot.tasks.maps, raw
    return *facts, lives_of(snapshot), rows_of(snapshot)


def both_ways(monkeypatch, find):
    """And whether anything was pulled."""
    pull, took = Reader.pull, []
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "pull", lambda *given: took.append(pull(*given)) or took[-1])
        pulled = find()
        patch.setattr(Reader, "pull", lambda *_: False)
        return pulled, find(), any(took)


@pytest.mark.parametrize("chunk", [100, 9973, 300_000])
def test_every_event_of_a_real_recording(monkeypatch, chunk):
    options = LoadOptions(Detail.RECORDS, chunk_bytes=chunk)
    pulled, pushed, has_pulled = both_ways(monkeypatch, lambda: outcome(SHOP, options))
    assert has_pulled and pulled == pushed


def test_maps_are_kept_until_they_are_read_although_they_overflow_the_buffer(tmp_path, monkeypatch):
    w = Writer(())
    w.event()
    for n in range(3000):
        w.mmap(5, 4096 * n, 4096, 0, f"/{'x' * 4000}/{n}", MS + n)
    path = w.save(tmp_path / "perf.data")
    pulled, pushed, has_pulled = both_ways(monkeypatch, lambda: outcome(path, LoadOptions()))
    assert has_pulled and pulled == pushed
    assert [each.path.rpartition("/")[2] for _, each in pulled[2]] == list(map(str, range(3000)))


def test_records_that_it_must_leave_and_damaged_ones(tmp_path, monkeypatch):
    w = ping_pong(60)
    w.record(abi.PERF_RECORD_AUXTRACE, w.pack("Q", 24) + bytes(32))
    records, pulls = [*w.records[:-1], w.records[-1] + bytes(24)], 0
    for seed in range(60):
        rng, w.records = random.Random(seed), list(records)
        w.records.insert(rng.randrange(6, len(records)), w.records.pop())
        for place in rng.sample(range(6, len(records)), seed % 3):
            w.records[place] = mutated(w.records[place], rng)
        path = w.save(tmp_path / f"{seed}.data")
        options = LoadOptions(chunk_bytes=rng.choice([61, 997, 1 << 20]))
        pulled, pushed, has_pulled = both_ways(monkeypatch, partial(outcome, path, options))
        assert pulled == pushed, seed
        pulls += has_pulled
    assert pulls > 20
