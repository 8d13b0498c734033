"""--time reads no further than its figures need."""

import pytest

from perf_tui.analysis.selection import Selection
from perf_tui.cli import load as command_load
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from schedules import simulate, write
from snapshots import rows_of
from support import result, use_small_batches
from writer import MS, Writer

IN_CHUNKS = LoadOptions(chunk_bytes=4099)
SECOND = 1000 * MS


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    use_small_batches(monkeypatch, 50)
    monkeypatch.setattr(
        command_load, "LoadOptions", lambda **given: LoadOptions(**given, chunk_bytes=4099)
    )


def samples_read(snapshot):
    return snapshot.recording.record_counts["sample"]


@pytest.mark.parametrize("seed", range(8))
def test_reading_stops_early_with_the_figures_of_a_full_read(tmp_path, seed):
    events = simulate(seed, steps=6000)
    lose = [(1, events[350].time, events[400].time)] * (seed % 2)
    path = str(write(events, lose).save(tmp_path / "perf.data"))
    span = events[300].time + 1, events[500 + 20 * seed].time + 1
    whole, part = load(path, IN_CHUNKS), load(path, IN_CHUNKS._replace(time_range=span))
    if not lose:  # a thread whose death is lost never settles
        assert part.stopped_after_range and samples_read(part) < samples_read(whole) // 2
    selection = Selection(start=span[0], end=span[1])
    assert rows_of(part, selection) == rows_of(whole, selection) != []


def busy(tmp_path, wait_ends=1100):
    """Thread 5 waits for CPU 0 from 1.05 s on, while two others take turns on CPU 1 for 10 s."""
    writer = Writer(cpus=2)
    for time in range(1000, 11_000, 5):
        if time in (1050, wait_ends):
            writer.switch(time * MS, 0, *((5, "R", 6) if time == 1050 else (6, "S", 5)))
        writer.switch(time * MS + 1, 1, 7 + time % 2, "R", 8 - time % 2)
        writer.round()
    return writer.save(tmp_path / "perf.data")


def test_a_wait_that_begins_in_the_range_is_read_to_its_end(tmp_path):
    path, span = str(busy(tmp_path, wait_ends=6000)), (1000 * MS, 1070 * MS)
    part = load(path, IN_CHUNKS._replace(time_range=span))
    assert part.stopped_after_range and 6 * SECOND < part.recording.last_time < 9 * SECOND
    selection = Selection(start=span[0], end=span[1])
    assert rows_of(part, selection) == rows_of(load(path, IN_CHUNKS), selection)


def test_a_command_says_that_it_stopped(tmp_path):
    hints = result("latency", busy(tmp_path), "--time", "1,1.07")["hints"]
    assert any(hint.startswith("Reading stopped") for hint in hints)


def test_info_counts_the_whole_file(tmp_path):
    path = busy(tmp_path)
    found = result("info", path, "--time", "1,1.07")
    assert found["sample_records"] == result("info", path)["sample_records"] == 2002
    assert not any(hint.startswith("Reading stopped") for hint in found["hints"])


def test_pack_reads_to_the_end(tmp_path):
    path = busy(tmp_path)
    hints = result("pack", path, "--time", "1,1.07")["hints"]
    assert not any(hint.startswith("Reading stopped") for hint in hints)
