"""Skimming the usual samples gives what reading each of them whole does."""

import random

import pytest

from fuzzing import mutated
from perf_parsers.perf.reader import Reader
from perf_tui.errors import UserError
from perf_tui.loading.loader import load
from perf_tui.loading.options import Detail, LoadOptions
from schedules import simulate, write
from snapshots import lives_of, rows_of
from support import SHOP
from writer import KERNEL, MS, USER, Writer


def outcome(path, detail):
    try:
        snapshot = load(str(path), LoadOptions(detail))
    except UserError as error:
        return str(error)
    return snapshot.recording, snapshot.gaps, lives_of(snapshot), rows_of(snapshot)


def both_ways(path, monkeypatch, detail=Detail.SCHEDULE):
    skimmed, plan = outcome(path, detail), Reader._plans

    def nothing_to_skim(reader):
        plans = plan(reader)
        for event in range(plans.count):
            plans.may_be_skimmed[event] = False
        return plans

    with monkeypatch.context() as patch:
        patch.setattr(Reader, "_plans", nothing_to_skim)
        return skimmed, outcome(path, detail)


def ping_pong(turns, step=1000, **options):
    """All on one CPU, so that each record goes on from the one before."""
    w = Writer(("sched_switch", "sched_waking", "sched_wakeup"), **options)
    w.comm(5, "ping")
    w.comm(6, "pong")
    w.cgroup(7, "/a", 5, 6)
    for turn in range(turns):
        time, leaving, entering = MS + 3 * turn * step, 5 + turn % 2, 6 - turn % 2
        chain = [KERNEL, 1 << 63, USER, *range(1, 1 + turn % 5)] * options.get("stacks", False)
        w.wake(time, 0, leaving, entering, chain=chain)
        w.wake(time + step, 0, leaving, entering, name="sched_wakeup")
        w.switch(time + 2 * step, 0, leaving, "S", entering, chain=chain)
        if turn == turns // 2:
            w.cgroup(8, "/b", 6)
    return w


@pytest.mark.parametrize("detail", [Detail.STATES, Detail.SCHEDULE, Detail.STACKS])
def test_on_a_real_recording_and_a_simulated_one(tmp_path, monkeypatch, detail):
    for path in (SHOP, write(simulate(4, steps=800, cpus=1)).save(tmp_path / "perf.data")):
        skimmed, whole = both_ways(path, monkeypatch, detail)
        assert skimmed == whole and skimmed[3]


@pytest.mark.parametrize("stacks", [False, True])
def test_a_change_of_cgroup_is_noticed(tmp_path, monkeypatch, stacks):
    path = ping_pong(40, stacks=stacks, cgroups=True).save(tmp_path / "perf.data")
    skimmed, whole = both_ways(path, monkeypatch, Detail.STATES)
    assert skimmed == whole
    assert {row["comm"]: row["cgroup"] for row in skimmed[3]} == {"ping": "/a", "pong": "/b"}


@pytest.mark.parametrize("options", [{}, {"stacks": True, "cgroups": True}])
def test_on_damaged_records(tmp_path, monkeypatch, options):
    w = ping_pong(12, **options)
    records = list(w.records)
    for seed in range(60):
        rng, w.records = random.Random(seed), list(records)
        for place in rng.sample(range(6, len(records)), 3):
            w.records[place] = mutated(records[place], rng).ljust(len(records[place]), b"\0")
        skimmed, whole = both_ways(w.save(tmp_path / f"{seed}.data"), monkeypatch)
        assert skimmed == whole, seed


def test_thinned_samples_are_all_counted_and_still_show_that_the_machine_ran(tmp_path):
    w = ping_pong(1000)
    for time in range(4 * MS, 6 * MS, 1000):  # and then no switch
        w.wake(time, 0, 5, 6, name="sched_wakeup")
    path = w.save(tmp_path / "perf.data")
    thinned, every = (load(str(path), LoadOptions(d)) for d in (Detail.STACKS, Detail.SAMPLES))
    assert thinned.recording.events == every.recording.events
    times = [time for segment in thinned.segments for time in segment.samples.time.tolist()]
    assert len(times) < 100
    times = sorted(times + [t for each in thinned.segments for t in each.handovers.time.tolist()])
    assert max(b - a for a, b in zip(times, [*times[1:], every.end], strict=True)) <= MS // 10
