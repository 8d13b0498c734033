"""`diff --fail-if-worse` never passes for want of something to compare."""

import os
import subprocess

import pytest

from support import PERF_TUI, SAMPLES, SHOP, run
from writer import MS, Writer

CALM, LIMIT = SAMPLES / "shop-calm.data", ("--fail-if-worse", "max=50ms")


def refusal(*arguments):
    outcome = run("diff", *arguments, *LIMIT)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert run("diff", *arguments).status == 0  # without limits it is only a table
    return outcome.err


@pytest.mark.parametrize(
    ("selection", "reason"),
    [
        (["--comm", "nosuch"], "No thread matches"),
        (["--time", "1,2"], "outside the recording"),
        (["--time", "60.2,60.5"], "shop-calm.data. The selected time is outside"),
        (["-C", "77"], "does not show what any selected thread did"),
    ],
)
def test_an_empty_selection(selection, reason):
    assert reason in refusal(CALM, SHOP, *selection)


def named(folder, name, **options):
    writer = Writer(**options)
    writer.comm(5, name)
    writer.switch(1 * MS, 0, 5, "R", 0)
    writer.switch(2 * MS, 0, 0, "R", 5)
    return writer.save(folder / f"{name}-{len(options)}.data")


def test_threads_that_are_gone(tmp_path):
    old, new = named(tmp_path, "before"), named(tmp_path, "after")
    assert "no selected thread" in refusal(old, new)
    assert "No thread matches" in refusal(old, new, "--comm", "before")


def test_wake_ups_that_are_gone(tmp_path):
    new = named(tmp_path, "app", tracepoints=["sched_switch"])
    assert "Wake-ups were not recorded" in refusal(named(tmp_path, "app"), new)


@pytest.mark.parametrize("side", [0, 1])
def test_a_partial_side(tmp_path, side):
    (tmp_path / "cut.data").write_bytes(SHOP.read_bytes()[:400_000])
    paths = [CALM, CALM]
    paths[side] = tmp_path / "cut.data"
    assert "cut.data. Partial result" in refusal(*paths)


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]])
@pytest.mark.parametrize(("new", "status"), [(SHOP, 1), (CALM, 0)])
@pytest.mark.parametrize("both", [False, True])
def test_a_closed_pipe_keeps_the_status(form, new, status, both):
    reader, writer = os.pipe()
    os.close(reader)
    words = [*PERF_TUI, "diff", CALM, new, *LIMIT, *form]
    done = subprocess.run(words, stdout=writer, stderr=writer if both else subprocess.PIPE)
    os.close(writer)
    assert done.returncode == status
    assert both or (b"Worse: audio" in done.stderr) == bool(status)


def test_a_closed_output_keeps_the_status():
    for new, status in ((SHOP, 1), (CALM, 0)):
        words = ["sh", "-c", '"$@" >&- 2>&-', "sh", *PERF_TUI, "diff", CALM, new, *LIMIT]
        assert subprocess.run(words).returncode == status


def with_loss(folder, wait):
    writer = Writer()
    writer.comm(5, "app")
    writer.switch(1 * MS, 0, 5, "R", 0)
    writer.switch((1 + wait) * MS, 0, 0, "R", 5)
    writer.switch(200 * MS, 0, 5, "R", 6)
    writer.lost(900 * MS, 0)
    writer.switch(901 * MS, 0, 6, "R", 5)
    return writer.save(folder / "lossy.data")


def test_lost_events_can_hide_a_wait_but_not_excuse_one(tmp_path):
    whole = named(tmp_path, "app")
    assert "events were lost" in refusal(whole, with_loss(tmp_path, 1))
    assert run("diff", whole, with_loss(tmp_path, 1), "--time", "0,0.1", *LIMIT).status == 0
    assert run("diff", with_loss(tmp_path, 1), whole, *LIMIT).status == 0
    assert run("diff", whole, with_loss(tmp_path, 100), *LIMIT).status == 1
