"""Indexing on a second thread, a batch at a time, changes no result and hides no error."""

import errno
import io
import itertools
import os
import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from loading.test_live import turns, until
from perf_parsers.perf import abi
from perf_tui.analysis.hints import warnings
from perf_tui.analysis.sched import totals
from perf_tui.api import Opening
from perf_tui.cli import load as command_load
from perf_tui.errors import UserError
from perf_tui.loading import pacing, stream_feed
from perf_tui.loading.indexer import Indexer
from perf_tui.loading.loader import Loader, load
from perf_tui.loading.options import Detail, LoadOptions, Phase
from perf_tui.loading.pipeline import Pipeline
from schedules import simulate, write
from snapshots import lives_of, rows_of
from support import DATA, PERF_TUI, SHOP, result, run, use_small_batches
from writer import Writer

SCHEDULE = LoadOptions(Detail.SCHEDULE, chunk_bytes=4099)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    until(lambda: set(threading.enumerate()) <= before)


def saved(tmp_path, data):
    (tmp_path / "perf.data").write_bytes(data)
    return str(tmp_path / "perf.data")


def in_batches(path, options=SCHEDULE):
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_small_batches(monkeypatch, 200)
        return load(str(path), options)


def at_once(path):
    return load(str(path), LoadOptions())


def facts_of(snapshot):
    recording = snapshot.recording
    span = snapshot.start, snapshot.end
    return rows_of(snapshot), warnings(snapshot), recording.record_counts, recording.complete, span


@pytest.mark.parametrize("seed", range(4))
def test_any_container_gives_the_same_index(tmp_path, seed):
    events = simulate(seed, steps=1500)
    w = write(events, [(1, events[600].time, events[680].time)] * (seed % 2))
    for data in (
        w.file(),
        w.file()[:60_000],
        w.pipe(),
        w.file(compression=abi.PERF_RECORD_COMPRESSED),
    ):
        path = saved(tmp_path, data)
        found, expected = in_batches(path), at_once(path)
        assert found.sealed > expected.sealed
        assert lives_of(found) == lives_of(expected) != []
        assert facts_of(found) == facts_of(expected)


@pytest.mark.parametrize("name", ["pid-namespace", "lost", "killed-6.12", "overwrite"])
def test_real_recordings_give_the_same_figures(name):
    path = DATA / f"{name}.data"
    assert facts_of(in_batches(path)) == facts_of(at_once(path))


@pytest.mark.parametrize("seed", range(6))
def test_the_least_detail_gives_the_same_table(tmp_path, seed):
    events = simulate(seed, steps=3000)
    lose = [(1, events[900].time, events[990].time)] * (seed % 2)
    path = saved(tmp_path, write(events, lose).file())
    least = in_batches(path, SCHEDULE._replace(detail=Detail.STATES))
    assert least.sealed > 3
    assert rows_of(least) == rows_of(at_once(path))


def test_reading_again_for_a_late_event_counts_nothing_twice(tmp_path):
    events = simulate(2, steps=4000)
    w = write([event._replace(time=event.time + n) for n, event in enumerate(events)])
    expected = rows_of(at_once(saved(tmp_path, w.file())))
    w.records.append(w.records.pop(100))
    assert rows_of(in_batches(saved(tmp_path, w.file()))) == expected


def test_a_loss_reaches_back_into_sealed_segments(tmp_path, monkeypatch):
    events = simulate(0, steps=3000)
    w = write(events, cpus=4)
    w.lost(events[-1].time, 3)  # that CPU has had no switch
    path = saved(tmp_path, w.file())
    expected, options_for = result("latency", path), command_load.load_options
    use_small_batches(monkeypatch, 200)
    monkeypatch.setattr(
        command_load, "load_options", lambda *given: options_for(*given)._replace(chunk_bytes=4099)
    )
    assert result("latency", path) == expected


def test_a_load_that_leaves_a_core_decodes_nothing_while_it_folds(tmp_path, monkeypatch):
    path = saved(tmp_path, write(simulate(1, steps=3000)).file())
    expected, add, progress = rows_of(at_once(path)), Indexer.add, []
    use_small_batches(monkeypatch, 200)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})

    def slowly(indexer, batch):
        before = indexer._pipeline.bytes_read
        time.sleep(0.005)
        add(indexer, batch)
        progress.append(indexer._pipeline.bytes_read - before)

    monkeypatch.setattr(Indexer, "add", slowly)
    loader = Loader(path, SCHEDULE)
    loader.leave_a_core(600)
    assert rows_of(loader.run()) == expected
    assert len(progress) > 3 and not any(progress)


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="Cannot read .*perf.data: it is empty"):
        in_batches(saved(tmp_path, b""))


def fail_at(monkeypatch, batch, error):
    add, count = Indexer.add, itertools.count()

    def add_or_fail(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        if next(count) == batch:
            raise error
        add(*arguments)

    monkeypatch.setattr(Indexer, "add", add_or_fail)


@pytest.mark.parametrize("batch", [0, 2, 9])
def test_a_fault_on_the_indexing_thread_reaches_the_caller(tmp_path, monkeypatch, batch):
    path = saved(tmp_path, write(simulate(1, steps=6000)).file())
    fail_at(monkeypatch, batch, ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        in_batches(path)


def test_a_fault_in_the_last_batch_reaches_the_command(monkeypatch):
    fail_at(monkeypatch, 0, ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        run("latency", SHOP)


def test_a_cancelled_load_returns_what_it_has(tmp_path, monkeypatch):
    path = saved(tmp_path, write(simulate(1, steps=20_000)).file())
    whole, add = at_once(path), Indexer.add
    use_small_batches(monkeypatch, 200)
    loader = Loader(path, SCHEDULE)
    monkeypatch.setattr(Indexer, "add", lambda *given: (add(*given), loader.cancel()))
    partial = loader.run()
    assert whole.start == partial.start < partial.end < whole.end


def test_the_first_look_at_a_large_file_waits_for_events(tmp_path, monkeypatch):
    writer = Writer()
    for tid in range(100, 400):  # several chunks of names, as perf begins on a busy machine
        writer.comm(tid, "worker")
    path, looks = saved(tmp_path, turns(0, 10_000, writer).file()), []
    monkeypatch.setattr(pacing, "_UPDATE_SECONDS", 0)
    whole = Loader(path, SCHEDULE).run(lambda _, snapshot: looks.append(snapshot))
    assert whole.start == looks[0].start < looks[0].end < whole.end


def test_a_bad_option_leaves_no_thread():
    with pytest.raises(AssertionError, match="Cannot sort"):
        result("latency", SHOP, "--sort", "colour")


def test_ctrl_c_ends_a_load_quietly():
    data = write(simulate(1, steps=20_000)).pipe()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PERF_TUI, "latency", "-"], bufsize=0, **pipes) as command:
        assert command.stdin.write(data) > 1 << 20  # more than a pipe holds, so it is loading
        command.send_signal(signal.SIGINT)
        assert command.wait(30) == 128 + signal.SIGINT
        assert command.stdout.read() == command.stderr.read() == b""


@pytest.mark.parametrize("chunks_ahead", [0, 3, 1000])
def test_a_head_start_changes_no_result(monkeypatch, chunks_ahead):
    use_small_batches(monkeypatch, 500)
    options = LoadOptions(chunk_bytes=1 << 16)
    loader, turns = Loader(str(SHOP), options), itertools.count()
    loader._reading.read_while(lambda: next(turns) < chunks_ahead)
    loader.read_ahead()
    assert rows_of(loader.run()) == rows_of(load(str(SHOP), options))


def test_a_failure_during_the_head_start_is_told_as_any_other(monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    loader = Loader(str(SHOP), LoadOptions(chunk_bytes=1 << 16))
    monkeypatch.setattr(Pipeline, "pull", fail)
    loader._reading.read_while(lambda: True)
    assert "Input/output error" in loader.run().recording.diagnostics.damage


@pytest.mark.parametrize(("short_every", "ending"), [(5, Phase.LOADED), (1, Phase.ENDED)])
def test_a_pipe_is_live_only_if_it_keeps_running_dry(monkeypatch, short_every, ending):
    writer = Writer(())
    writer.event()
    for second in range(1, 2000):  # far ahead of the clock, as a stored recording is
        writer.sample(0, second * 10**9, 5)
    data, reads = io.BytesIO(writer.pipe()), itertools.count()

    def read_into(buffer, _):
        return data.readinto(buffer[: len(buffer) - (next(reads) % short_every == 0)])

    monkeypatch.setattr(stream_feed, "_SETTLING_SECONDS", 0)
    stream = SimpleNamespace(read_into=read_into, progress=lambda: None)
    feed = stream_feed.StreamFeed(SCHEDULE, stream)
    assert len(list(feed.steps())) > 20 and feed.phase is ending


@pytest.mark.parametrize(("pace", "backlog", "is_live"), [(1, 0, 1), (1, 1.5, 1), (3, 0, 0)])
def test_a_pipe_that_is_never_dry_is_live_if_it_keeps_the_clocks_pace(
    monkeypatch, pace, backlog, is_live
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(stream_feed, "time", clock)
    judge, verdicts = stream_feed._Pace(), []
    for clock.now in (tenths / 10 for tenths in range(15)):
        verdicts.append(judge.is_live(1, 1 + int((backlog + pace * clock.now) * 1e9)))
    assert any(verdicts) == is_live


def test_segments_that_are_summed_up_during_the_load_are_not_summed_again(monkeypatch):
    use_small_batches(monkeypatch, 500)
    expected, add, summed = rows_of(load(str(SHOP), SCHEDULE)), Indexer.add, []
    summarize = totals._summarize

    def in_step(indexer, batch):
        add(indexer, batch)
        until(lambda: len(summed) == len(indexer._builder.sealed))

    def counted(segment, *rest):
        summed.append(segment)
        return summarize(segment, *rest)

    monkeypatch.setattr(Indexer, "add", in_step)
    monkeypatch.setattr(totals, "_summarize", counted)
    opening = Opening(str(SHOP), SCHEDULE)
    opening.prepare_latency()
    early, snapshot = len(summed), opening.wait().snapshot
    assert rows_of(snapshot) == expected
    assert early > 3 and len(summed) == len(snapshot.segments)
