"""Decoding in a second process, and dropping intervals, change no result."""

import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from perf_parsers.perf import abi
from perf_tui.analysis.hints import warnings
from perf_tui.analysis.sched.totals import whole_segment
from perf_tui.cli import load as command_load
from perf_tui.errors import IntervalsNeeded, UserError
from perf_tui.index import builder
from perf_tui.loading import loader, two_processes
from perf_tui.loading.loader import Loader, load
from perf_tui.loading.options import Detail, LoadOptions
from schedules import simulate, write
from snapshots import lives_of, rows_of
from support import DATA, PERF_TUI, SHOP, result

SCHEDULE = LoadOptions(Detail.SCHEDULE, chunk_bytes=4099)
HOLLOW = LoadOptions(Detail.STATES, chunk_bytes=4099, prepare=whole_segment, drops_intervals=True)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def forks(monkeypatch):
    """Even a small recording gets a process and many batches. Returns the children's pids."""
    children, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: children.append(fork()) or children[-1])
    monkeypatch.setattr(loader, "can_fork", lambda: True)
    monkeypatch.setattr(loader, "_SMALL_BYTES", 0)
    monkeypatch.setattr(two_processes, "_SMALLEST_BATCH", 16)
    monkeypatch.setattr(builder, "_BATCH_EVENTS", 200)
    monkeypatch.setattr(builder, "_EVENTS_PER_CARRIED_MARK", 1)
    yield children
    assert not [pid for pid in children if Path(f"/proc/{pid}").exists()]


def saved(tmp_path, data):
    (tmp_path / "perf.data").write_bytes(data)
    return str(tmp_path / "perf.data")


def in_two(path, options=SCHEDULE):
    return Loader(str(path), options, may_fork=True).run()


def facts_of(snapshot):
    recording = snapshot.recording
    span = snapshot.start, snapshot.end
    return rows_of(snapshot), warnings(snapshot), recording.records, recording.complete, span


@pytest.mark.parametrize("seed", range(4))
def test_any_container_gives_the_same_index(tmp_path, forks, seed):
    events = simulate(seed, steps=1500)
    w = write(events, [(1, events[600].time, events[680].time)] * (seed % 2))
    containers = (
        w.file(),
        w.file()[:60_000],
        w.pipe(),
        w.file(compression=abi.PERF_RECORD_COMPRESSED),
    )
    for data in containers:
        path = saved(tmp_path, data)
        found, expected = in_two(path), load(path, SCHEDULE)
        assert lives_of(found) == lives_of(expected) != []
        assert facts_of(found) == facts_of(expected)
    assert len(forks) == len(containers)


@pytest.mark.parametrize("name", ["pid-namespace", "lost", "killed-6.12", "overwrite"])
def test_real_recordings_give_the_same_figures(name):
    path = DATA / f"{name}.data"
    assert facts_of(in_two(path)) == facts_of(load(str(path), LoadOptions()))


def test_reading_again_for_a_late_event_counts_nothing_twice(tmp_path):
    events = simulate(2, steps=4000)
    w = write([event._replace(time=event.time + n) for n, event in enumerate(events)])
    expected = rows_of(load(saved(tmp_path, w.file()), SCHEDULE))
    w.records.append(w.records.pop(100))
    assert rows_of(in_two(saved(tmp_path, w.file()))) == expected


def test_the_childs_error_reaches_the_user(tmp_path):
    with pytest.raises(UserError, match="Cannot read .*perf.data: it is empty"):
        in_two(saved(tmp_path, b""))


def test_the_memory_limit_stops_the_child():
    snapshot = in_two(SHOP, SCHEDULE._replace(max_memory=1 << 20))
    assert snapshot.recording.memory_limit and not snapshot.recording.complete


def kill_child_after(monkeypatch, batches):
    """The child kills itself, as a signal from the parent would land at no fixed batch."""
    add, sent = two_processes.Outbox.add, itertools.count()

    def add_or_die(*arguments, **keywords):
        if next(sent) == batches:
            os.kill(os.getpid(), signal.SIGKILL)
        add(*arguments, **keywords)

    monkeypatch.setattr(two_processes.Outbox, "add", add_or_die)


@pytest.mark.parametrize("batches", [2, 9])
def test_a_killed_child_leaves_a_partial_result(tmp_path, monkeypatch, batches):
    path = saved(tmp_path, write(simulate(1, steps=20_000)).file())
    kill_child_after(monkeypatch, batches)
    partial, whole = in_two(path), load(path, SCHEDULE)
    assert "was killed" in warnings(partial)[0]
    assert whole.start == partial.start < partial.end < whole.end


def test_a_child_killed_before_any_timed_event_leaves_no_figures(tmp_path, monkeypatch):
    path = saved(tmp_path, write(simulate(1, steps=2000)).file())
    kill_child_after(monkeypatch, 1)  # that batch has only the names
    partial = in_two(path)
    assert "was killed" in warnings(partial)[0]
    assert partial.start == partial.end and not rows_of(partial)


def test_a_child_killed_before_any_batch_is_an_error(monkeypatch):
    kill_child_after(monkeypatch, 0)
    with pytest.raises(UserError, match="was killed"):
        in_two(SHOP)


def test_it_loads_alone_where_no_process_can_start(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert rows_of(in_two(SHOP)) == rows_of(load(str(SHOP), SCHEDULE))


def test_a_bad_option_leaves_no_child(forks):
    with pytest.raises(AssertionError, match="Cannot sort"):
        result("latency", SHOP, "--sort", "colour")
    assert forks


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core gets one process")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_child_ends_with_its_parent(ending):
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PERF_TUI, "latency", "-"], **pipes) as parent:
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
        while not children.read_text():
            assert parent.poll() is None
            time.sleep(0.01)
        time.sleep(0.3)
        parent.send_signal(ending)
        assert parent.stderr.read() == b""  # which ends only when both have closed it


@pytest.mark.parametrize("seed", range(6))
def test_hollow_segments_give_the_same_table(tmp_path, seed):
    events = simulate(seed, steps=3000)
    path = saved(
        tmp_path, write(events, [(1, events[900].time, events[990].time)] * (seed % 2)).file()
    )
    hollow = in_two(path, HOLLOW)
    assert sum(not len(each.intervals) for each in hollow.segments) > 3
    assert rows_of(hollow) == rows_of(load(path, LoadOptions()))


def test_a_loss_that_reaches_into_hollow_segments_has_them_read_again(tmp_path, monkeypatch):
    events = simulate(0, steps=3000)
    w = write(events, cpus=4)
    w.lost(events[-1].time, 3)  # that CPU has had no switch
    path = saved(tmp_path, w.file())
    with pytest.raises(IntervalsNeeded):
        in_two(path, HOLLOW)
    expected, options_for = result("latency", path), command_load.load_options
    monkeypatch.setattr(
        command_load, "load_options", lambda *given: options_for(*given)._replace(chunk_bytes=4099)
    )
    assert result("latency", path) == expected
