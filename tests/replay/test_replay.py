"""Turning a recording into scripts, and performing them."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from loading.test_live import turns, until
from perf_tui.analysis.selection import Selection
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from perf_tui.replay.script import MAX_TASKS, Action, Step, scripts_of
from recorder.test_record import children, has_ended, running
from support import DATA, PERF_TUI, SHOP, run
from writer import MS, STATES, Writer


def scripts(path):
    return scripts_of(load(str(path), LoadOptions()), Selection())


def relay(path, run_ms=20):
    """10 runs, wakes 11 halfway, sleeps on a timer for 30 ms, and runs again."""
    writer, run = Writer(), run_ms * MS
    writer.names.update({10: "first", 11: "second"})
    writer.switch(1000 * MS, 0, 0, "R", 10)
    writer.wake(1000 * MS + run // 2, 0, 10, 11, 1)
    writer.switch(1001 * MS + run // 2, 1, 0, "R", 11, priority=125)
    writer.switch(1000 * MS + run, 0, 10, "S", 0)
    leaving = b"second", 11, 125, STATES["S"], b"swapper", 0, 120
    writer.tracepoint("sched_switch", 1001 * MS + run * 3 // 2, 1, 11, *leaving)
    writer.wake(1030 * MS + run, 0, 0, 10)
    writer.switch(1032 * MS + run, 0, 0, "R", 10)
    writer.switch(1032 * MS + run * 2, 0, 10, "S", 0)
    return writer.save(path / "perf.data")


def test_scripts_keep_runs_links_timer_sleeps_priorities_and_cpus(tmp_path):
    first, second = scripts(relay(tmp_path))
    assert (first.comm, first.cpus, second.comm, second.cpus) == ("first", {0}, "second", {1})
    assert first.steps == [
        Step(Action.PRIORITY, 20),
        Step(Action.RUN, 10 * MS),
        Step(Action.WAKE, 0, 1),
        Step(Action.RUN, 20 * MS),
        Step(Action.SLEEP, 30 * MS),
        Step(Action.RUN, 40 * MS),
    ]
    expected = [Step(Action.PRIORITY, 25), Step(Action.AWAIT, 1, 0), Step(Action.RUN, 20 * MS)]
    assert second.steps == expected


@pytest.mark.parametrize("path", [SHOP, DATA / "lost.data", DATA / "killed-6.12.data"])
def test_every_awaited_wake_up_comes_even_in_a_partial_recording(path):
    left = [
        [s for s in each.steps if s.action in (Action.WAKE, Action.AWAIT)] for each in scripts(path)
    ]
    made = [0] * len(left)
    assert any(left)
    while any(left):
        before = sum(map(len, left))
        for task, steps in enumerate(left):
            while steps and (
                steps[0].action is Action.WAKE or made[steps[0].other] >= steps[0].amount
            ):
                made[task] += steps.pop(0).action is Action.WAKE
        assert sum(map(len, left)) < before, "deadlock"


def test_a_replay_reports_each_run_and_gives_each_task_its_cpu_time(tmp_path):
    words = [*PERF_TUI, "replay", relay(tmp_path), "--repeat", "2", "--json"]
    report = json.loads(subprocess.check_output(words, timeout=60))
    assert (report["wakeup_links"], report["timer_sleeps"], len(report["runs"])) == (1, 1, 2)
    assert report["calibration"]["clock"] in ("task-clock counter", "thread CPU clock")
    assert all(each["wall_ns"] > 55 * MS for each in report["runs"])  # so it slept too
    rows = report["threads"]
    assert [(row["comm"], row["recorded_cpu_ns"]) for row in rows] == [
        ("first", 40 * MS),
        ("second", 20 * MS),
    ]
    assert all(row["replayed_cpu_ns"] >= row["recorded_cpu_ns"] for row in rows)


def test_too_many_tasks_are_refused(tmp_path):
    writer = Writer()
    for tid in range(1, MAX_TASKS + 3):
        writer.switch(tid * MS, 0, tid - 1, "S", tid)
    outcome = run("replay", writer.save(tmp_path / "perf.data"))
    assert outcome.status == 2 and f"limit of {MAX_TASKS}" in outcome.err


def test_an_empty_selection_is_refused(tmp_path):
    outcome = run("replay", turns(0, 4).save(tmp_path / "perf.data"), "--comm", "nobody")
    assert outcome.status == 2 and "nothing to replay" in outcome.err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_tasks_are_named_processes_that_end_with_the_replay(tmp_path, ending):
    writer = Writer()
    writer.names.update({10: "first", 11: "second"})
    for cpu, tid in enumerate(writer.names):
        writer.switch(MS, cpu, 0, "R", tid)
    for cpu, tid in enumerate(writer.names):
        writer.switch(100_000 * MS, cpu, tid, "S", 0)
    with running(tmp_path, *PERF_TUI, "replay", writer.save(tmp_path / "perf.data")) as replay:

        def names():
            return {Path(f"/proc/{pid}/comm").read_text() for pid in children(replay.pid)}

        until(lambda: names() == {":first\n", ":second\n"})
        tasks = children(replay.pid)
        os.kill(replay.pid, ending)
        until(lambda: all(map(has_ended, tasks)))
        assert replay.wait(30) == (130 if ending == signal.SIGINT else -ending)
        assert replay.stderr.read() == ""
