"""The rules for states, one situation at a time."""

import pytest

from perf_parsers.perf import abi
from perf_tui.analysis.sched.history import History
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from support import DATA, SHOP, result, threads
from writer import IDS, KERNEL, MS, PLAIN, Writer

CONTEXT_SWITCH = 26


@pytest.fixture
def rows(tmp_path):
    return lambda writer, *arguments: threads(writer.save(tmp_path / "perf.data"), *arguments)


def states(row):
    return {name: time / MS for name, time in row["states_ns"].items() if time}


def switch_records(**options):
    writer = Writer((), **options)
    writer.event("dummy", 1, 9, flags=[CONTEXT_SWITCH])
    return writer


def test_the_shop_has_its_known_stall():
    audio, *_ = result("latency", SHOP)["threads"]
    assert (audio["comm"], audio["yields"], audio["preempts"]) == ("audio", 155, 1)
    assert (audio["delay_max_start_ns"], audio["delay_max_ns"]) == (60291506535, 120270200)


def test_an_early_wakeup_makes_the_whole_gap_a_delay_unless_a_later_one_comes(rows):
    w = Writer()
    for cpu, tid in enumerate((5, 6)):
        w.switch(1 * MS, cpu, 0, "R", tid)
        w.wake(2 * MS, 2, 9, tid, cpu)
        w.switch(3 * MS, cpu, tid, "S", 0)
    w.wake(7 * MS, 2, 9, 6, 1)
    w.switch(8 * MS, 0, 0, "R", 5)
    w.switch(8 * MS, 1, 0, "R", 6)
    found = rows(w)
    assert states(found[5]) == {"running": 2, "woken": 5}
    assert states(found[6]) == {"running": 2, "sleeping": 4, "woken": 1}


def test_a_stale_early_wakeup_does_not_starve_a_sleeper(rows):
    w = Writer()
    w.switch(1 * MS, 0, 0, "R", 5)
    w.wake(2 * MS, 1, 9, 5)
    w.switch(3 * MS, 0, 5, "S", 0)
    w.switch(90 * MS, 1, 0, "R", 6)
    assert rows(w)[5]["open_wait_ns"] is None


def test_a_starved_thread_ranks_first_with_an_open_wait_and_no_delay(rows):
    w = Writer()
    w.switch(1 * MS, 0, 5, "R+", 6)
    w.switch(2 * MS, 1, 7, "R", 8)
    w.switch(50 * MS, 1, 8, "S", 7)
    found = rows(w)
    assert next(iter(found)) == 5
    assert (found[5]["open_wait_ns"], found[5]["delays"], found[5]["delay_max_ns"]) == (
        49 * MS,
        0,
        None,
    )


def test_sleeps_that_cross_the_start_and_the_end(rows):
    w = Writer()
    w.switch(1 * MS, 1, 0, "R", 9)
    w.wake(10 * MS, 1, 9, 5, 0)
    w.switch(12 * MS, 0, 0, "R", 5)
    w.switch(15 * MS, 0, 5, "D", 0)
    w.switch(40 * MS, 1, 9, "S", 0)
    assert states(rows(w)[5]) == {"woken": 2, "running": 3, "blocked": 25}


def test_missing_switches_leave_unknown_time(rows):
    w = Writer()
    w.switch(1 * MS, 0, 5, "R", 6)
    w.switch(4 * MS, 0, 5, "R", 6)
    w.switch(6 * MS, 0, 6, "S", 5)
    found = rows(w)
    assert states(found[5]) == {"unknown": 3, "preempted": 2}
    assert states(found[6]) == {"unknown": 3, "running": 2}


def test_waking_and_wakeup_count_once(rows):
    w = Writer(("sched_switch", "sched_wakeup", "sched_waking"))
    w.switch(1 * MS, 0, 5, "S", 0)
    w.wake(2 * MS, 1, 9, 5, 0)
    w.wake(3 * MS, 0, 0, 5, name="sched_wakeup")
    w.switch(4 * MS, 0, 0, "R", 5)
    assert states(rows(w)[5]) == {"sleeping": 1, "woken": 2}


@pytest.mark.parametrize("has_fork", [True, False])
def test_a_recycled_tid_is_a_new_thread(tmp_path, has_fork):
    w = Writer()
    w.comm(5, "first")
    w.switch(1 * MS, 0, 0, "R", 5)
    w.switch(2 * MS, 0, 5, "Z", 0, seen_as=-1)
    if has_fork:
        w.fork(5 * MS, 9, 5)
    w.switch(6 * MS, 0, 0, "R", 5)
    w.switch(9 * MS, 0, 5, "X", 0)
    found = result("latency", w.save(tmp_path / "perf.data"), "--sort", "runtime")["threads"]
    assert [(row["tid"], states(row), row["switches"], row["yields"]) for row in found] == [
        (5, {"running": 3}, 1, 0),
        (5, {"running": 1}, 1, 0),
    ]
    assert found[1]["comm"] == "first" != found[0]["comm"]


def test_a_comm_record_outranks_a_tracepoints_name_and_old_names_still_select(rows):
    w = Writer()
    w.comm(5, "before")
    w.comm(5, "after", 2 * MS)
    w.switch(3 * MS, 0, 5, "S", 6)
    assert {tid: row["comm"] for tid, row in rows(w).items()} == {5: "after", 6: "t6"}
    assert list(rows(w, "--comm", "bef*")) == [5]


def test_a_pid_namespace_joins_both_numbers_of_a_thread(rows):
    w = Writer()
    w.comm(2, "inside")
    w.switch(1 * MS, 0, 2, "S", 19400, seen_as=0)  # an outsider, whose global tid is also 2
    w.switch(2 * MS, 0, 19400, "R", 0, seen_as=2)
    w.switch(5 * MS, 0, 0, "R", 19400)
    (row,) = rows(w, "--comm", "inside").values()
    assert (row["tid"], states(row)) == (2, {"running": 1, "preempted": 3})


@pytest.mark.parametrize(
    ("kernel", "option", "expected"),
    [
        ("6.1.0", [], {"preempted": 2, "running": 1, "sleeping": 4}),
        ("4.16.0", ["--switch-bit", "yield"], {"sleeping": 2, "running": 1, "preempted": 4}),
        ("4.14.0", [], {"unknown": 6, "running": 1}),
    ],
)
def test_the_flag_of_a_switch_record(rows, kernel, option, expected):
    w = switch_records(kernel=kernel, task=5)
    for time, out, flag in (
        (1, True, True),
        (3, False, False),
        (4, True, False),
        (8, False, False),
    ):
        w.switch_record(time * MS, 0, 5, out=out, flag=flag)
    assert states(rows(w, *option)[5]) == expected


def test_an_exiting_thread_whose_tid_reads_minus_one(rows):
    w = switch_records()
    w.switch_record(1 * MS, 0, 5, out=False, other=0)
    w.exit(2 * MS, 5)
    w.switch_record(3 * MS, 0, -1, out=True, other=6)
    w.switch_record(3 * MS, 0, 6, out=False, other=-1)
    w.switch_record(9 * MS, 0, 6, out=True, other=0)
    found = rows(w)
    assert sorted(found) == [5, 6]
    assert (states(found[5]), found[5]["switches"], found[5]["yields"]) == ({"running": 2}, 1, 0)


def test_a_tracepoint_tells_blocked_from_sleeping_for_switch_records(rows):
    w = Writer(("sched_switch",), task=5)
    w.switch(1 * MS - 9, 0, 5, "D", 0)
    w.switch_record(1 * MS, 0, 5, out=True)
    w.switch_record(4 * MS, 0, 5, out=False)
    found = rows(w)[5]
    assert (states(found), found["switches"]) == ({"unknown": 9 / MS, "blocked": 3}, 1)


def test_one_programs_tracepoints_invent_no_delay():
    found = threads(DATA / "shop-own-tracepoints.data")
    by_name = {row["comm"]: row for row in found.values()}
    assert len(found) == 12
    assert by_name["audio"]["states_ns"]["unknown"] > 1000 * MS
    assert all(row["open_wait_ns"] is None for row in found.values())
    assert (
        max(by_name[name]["delay_max_ns"] for name in ("polite", "compress-0", "client")) < 30 * MS
    )


def test_switches_without_times_give_counts_only():
    (row,) = threads(DATA / "per-thread.data").values()
    assert row["switches"] == 11
    assert (states(row), row["delays"], row["delay_max_ns"], row["last_cpu"]) == ({}, 0, None, -1)


def test_a_wait_on_some_cpus_is_unknown_once_its_cpu_idles(rows):
    w = Writer(recorded_cpus=[0])
    w.switch(1 * MS, 0, 5, "R", 6)
    w.switch(2 * MS, 0, 6, "R", 5)
    w.switch(3 * MS, 0, 5, "S", 0)
    w.switch(9 * MS, 0, 0, "R", 6)
    found = rows(w)
    assert (found[5]["delays"], found[6]["delays"], states(found[6])) == (
        1,
        0,
        {"running": 1, "unknown": 7},
    )


def test_a_sample_without_a_cpu_is_on_its_threads_current_one(tmp_path):
    w = Writer()
    clock = w.event(fields=PLAIN & ~abi.PERF_SAMPLE_CPU)
    w.sample(clock, 1 * MS, 5)
    w.switch(2 * MS, 3, 0, "R", 5)
    w.sample(clock, 3 * MS, 5)
    events = result("events", w.save(tmp_path / "perf.data"), "--grep", "cpu-clock")["events"]
    assert [event["cpu"] for event in events] == [None, 3]


def test_groups_and_cpu_and_time_selections(rows):
    w = Writer()
    w.comm(5, "pool", pid=5)
    w.comm(6, "pool", pid=5)
    for cpu, tid in enumerate((5, 6)):
        w.switch(1 * MS, cpu, tid, "R", 7 + cpu)
        w.switch((3 + 4 * cpu) * MS, cpu, 7 + cpu, "S", tid)
    (pool,) = rows(w, "--group", "process", "--pid", "5").values()
    assert (pool["threads"], pool["delay_total_ns"], pool["delay_max_ns"]) == (2, 8 * MS, 6 * MS)
    assert sorted(rows(w, "-C", "1")) == [6, 8]
    cut = rows(w, "--time", "0.002,0.004")
    assert (cut[5]["delay_max_ns"], cut[6]["delay_max_ns"], cut[6]["open_wait_ns"]) == (
        2 * MS,
        None,
        3 * MS,
    )


@pytest.mark.parametrize("stack_leads", [True, False])
def test_a_wakeup_that_is_repeated_for_its_stack_counts_once(tmp_path, stack_leads):
    w = Writer()
    plain = w.tracepoints["sched_waking"]
    stacked = w.event(
        "sched:sched_waking", 2, IDS["sched_waking"], w.events[plain][3] | abi.PERF_SAMPLE_CALLCHAIN
    )
    w.switch(1 * MS, 0, 5, "S", 0)
    for event, time in sorted(
        [(plain, 3 * MS), (stacked, 3 * MS + (-900 if stack_leads else 900))], key=lambda e: e[1]
    ):
        w.tracepoints["sched_waking"] = event
        w.wake(time, 1, 6, 5, 0, chain=[KERNEL, 1 << 63] * (event == stacked))
    w.switch(4 * MS, 0, 0, "R", 5)
    path = w.save(tmp_path / "perf.data")
    assert threads(path)[5]["delay_total_ns"] == MS
    snapshot = load(str(path), LoadOptions())
    woken = History(snapshot).at(snapshot.tids.tolist().index(5), 4 * MS - 1)
    assert (woken.start, woken.cpu) == (3 * MS, 0) and woken.stack >= 0
