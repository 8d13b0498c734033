"""Events come out in order of time, and those of one time in the order of the file."""

import random

import pytest

from perf_parsers import PerfFile
from perf_parsers.model.details import Samples
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from support import use_small_batches
from writer import MS, Writer


def sampler():
    writer = Writer(())
    writer.event()
    return writer


def periods(snapshot):
    """Each test numbers its samples by their periods."""
    samples = Samples.concat([segment.samples for segment in snapshot.segments])
    return samples.period[samples.event >= 0].tolist()


def in_order(times):
    return sorted(range(1, len(times) + 1), key=lambda number: times[number - 1])


@pytest.mark.parametrize("count", [30, 3000])
def test_events_of_one_time_keep_the_files_order(tmp_path, count):
    rng, writer = random.Random(count), sampler()
    times = [(1 + rng.randrange(count // 3)) << 20 for _ in range(count)]
    for number, time in enumerate(times, 1):
        writer.sample(0, time, 5, period=number)
    batches = PerfFile(writer.save(tmp_path / "perf.data")).samples()
    assert [number for batch in batches for number in batch.period.tolist()] == in_order(times)


def add_round(writer, rng, start, runs, times):
    """Each run begins before the last one ended, so no two can be taken for one."""
    for cpu in range(runs):
        for time in sorted([0, 99, *rng.choices(range(100), k=rng.randrange(4))]):
            times.append(start + time * 1000)
            writer.sample(0, times[-1], 5, cpu % 4, period=len(times))


@pytest.mark.parametrize("runs", [255, 257, 700])
def test_rounds_of_hundreds_of_runs(tmp_path, monkeypatch, runs):
    use_small_batches(monkeypatch, 300)
    rng, writer, times = random.Random(runs), sampler(), []
    for turn in range(5):
        add_round(writer, rng, MS + turn * 60_000, runs, times)  # so each overlaps the next
        writer.round()
    snapshot = load(str(writer.save(tmp_path / "perf.data")), LoadOptions(chunk_bytes=9973))
    assert snapshot.sealed > 5 and not snapshot.recording.diagnostics.late_events
    assert periods(snapshot) == in_order(times)


@pytest.mark.parametrize(("streams", "runs"), [(3, 300), (300, 1)])
def test_ties_between_the_streams_of_a_directory_go_to_the_first(
    tmp_path, monkeypatch, streams, runs
):
    use_small_batches(monkeypatch, 300)
    rng, header, times = random.Random(streams), sampler(), []
    header.comm(5, "app")
    header.save(tmp_path / "data")
    for stream in range(streams):
        own = sampler()
        for turn in range(3):
            add_round(own, rng, (1 + turn) * MS, runs, times)
        (tmp_path / f"data.{stream}").write_bytes(b"".join(own.records))
    assert periods(load(str(tmp_path), LoadOptions(chunk_bytes=499))) == in_order(times)


def test_times_too_far_apart_for_one_key_are_merged_in_turns(tmp_path):
    rng, writer = random.Random(1), sampler()
    times = [1 + rng.randrange(60) * (1 << 56) + rng.randrange(3) for _ in range(3000)]
    for number, time in enumerate(times, 1):
        writer.sample(0, time, 5, period=number)
    snapshot = load(str(writer.save(tmp_path / "perf.data")), LoadOptions())
    assert periods(snapshot) == in_order(times)
