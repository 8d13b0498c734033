"""Verdicts, the ranking of stalls, events, the map and the diff."""

import pytest

from support import SAMPLES, SHOP, result, run
from writer import MS, Writer

HARDIRQ = 0x08
WITH_MIGRATIONS = ("sched_switch", "sched_waking", "sched_migrate_task")


@pytest.fixture
def stall(tmp_path):
    def first(writer, *arguments):
        return result("explain", writer.save(tmp_path / "perf.data"), *arguments)["stalls"][0]

    return first


def shares(entries):
    return {entry["tid"]: entry["percent"] for entry in entries}


def test_the_shops_two_stalls():
    worst = result("explain", SHOP)["stalls"][0]
    assert worst["verdict"] == (
        "audio woke at 60.291506 and waited 120.3 ms for CPU 1; "
        "reindex (real-time) held it, in rebuild_index."
    )
    assert worst["idle_cpus"] == [3]
    slow = result("explain", SHOP, "--kind", "sleep")["stalls"]
    assert [each["comm"] for each in slow] == ["client", "frontend", "store"]
    assert list(dict.fromkeys(hop["comm"] for hop in slow[0]["hops"])) == [
        "client",
        "frontend",
        "store",
        "auditor",
    ]
    assert slow[0]["path"][0]["comm"] == "auditor"
    assert sum(hop["time_ns"] for hop in slow[0]["hops"]) == slow[0]["duration_ns"]


@pytest.mark.parametrize(
    ("tracepoints", "expected"),
    [(WITH_MIGRATIONS, {6: 70, 7: 30}), (WITH_MIGRATIONS[:2], {7: 100})],
)
def test_culprits_follow_the_queue_or_say_that_they_guess(stall, tracepoints, expected):
    w = Writer(tracepoints)
    w.switch(1 * MS, 1, 0, "R", 7)
    w.switch(10 * MS, 0, 5, "R", 6)
    if tracepoints == WITH_MIGRATIONS:
        w.migrate(17 * MS, 5, 0, 1)
    w.switch(20 * MS, 1, 7, "S", 5)
    found = stall(w)
    assert shares(found["culprits"]) == expected
    assert ("guess" in found["verdict"]) == (tracepoints != WITH_MIGRATIONS)


def test_a_throttled_thread(stall):
    w = Writer()
    for period in range(3):
        w.switch((100 * period + 1) * MS, 0, 0, "R", 5)
        w.switch((100 * period + 21) * MS, 0, 5, "R", 0)
    found = stall(w)
    assert shares(found["culprits"]) == {0: 100}
    assert "most likely a cgroup quota (cpu.max) throttled it" in found["verdict"]


def test_a_quota_is_seen_behind_a_thread_that_fills_the_gap(stall):
    w = Writer()
    w.switch(20 * MS, 0, 5, "R", 6)
    w.switch(50 * MS, 0, 6, "S", 0)
    w.switch(51 * MS, 0, 0, "R", 6)
    w.switch(100 * MS, 0, 6, "R", 5)
    assert "throttled it, and t6 only filled the gap" in stall(w)["verdict"]


@pytest.mark.parametrize(("samples", "is_paused"), [(100, False), (3, True)])
def test_a_paused_cpu_is_noted_and_a_namesake_gets_its_tid(stall, samples, is_paused):
    w = Writer()
    clock = w.event()
    w.names = {5: "twin", 6: "twin"}
    w.switch(1 * MS, 0, 5, "R", 6)
    for n in range(samples):
        w.sample(clock, (1 + n) * MS + 9, 6, period=MS)
    w.switch(101 * MS, 0, 6, "S", 5)
    found = stall(w)
    assert "twin (tid 6) held it" in found["verdict"]
    assert any("hypervisor" in note for note in found["notes"]) == is_paused


def test_a_noisy_neighbour_is_named_by_its_cgroup(stall, tmp_path):
    w = Writer(cgroups=True)
    w.cgroup(11, "/system.slice/web.service", 5)
    w.cgroup(12, "/system.slice/backup.service", 6)
    w.switch(1 * MS, 0, 5, "R", 6)
    w.switch(9 * MS, 0, 6, "S", 5)
    assert "t6 (cgroup /system.slice/backup.service) held it" in stall(w)["verdict"]

    def names(*arguments):
        return [
            row["comm"] for row in result("latency", tmp_path / "perf.data", *arguments)["threads"]
        ]

    assert names("--cgroup", "web.service") == ["t5"]
    assert names("--cgroup", "/system.slice", "--group", "cgroup") == [
        "/system.slice/web.service",
        "/system.slice/backup.service",
    ]


def sleeper(wake):
    w = Writer()
    w.switch(1 * MS, 1, 0, "R", 6)
    w.switch(10 * MS, 0, 5, "S", 0)
    wake(w)
    w.switch(20 * MS, 0, 0, "R", 5)
    return w


AT = "--tid", "5", "--at", "0.015"


def test_a_waker_takes_the_blame_but_never_for_an_interrupt(stall):
    assert shares(stall(sleeper(lambda w: w.wake(19 * MS, 1, 6, 5, 0)), *AT)["path"]) == {
        6: 90,
        5: 10,
    }
    found = stall(sleeper(lambda w: w.wake(19 * MS, 1, 6, 5, 0, flags=HARDIRQ)), *AT)
    assert shares(found["path"]) == {5: 100}
    assert "an interrupt woke it" in found["verdict"]


@pytest.mark.parametrize(
    ("wake", "note"),
    [
        (lambda w: None, "was not recorded"),
        (
            lambda w: (w.switch(12 * MS, 1, 6, "S", 0), w.wake(19 * MS, 1, 6, 5, 0)),
            "cycle or contradict",
        ),
        (lambda w: (w.lost(14 * MS, 1), w.wake(19 * MS, 1, 6, 5, 0)), "unknown"),
    ],
)
def test_a_path_ends_with_a_note_and_no_guess(stall, wake, note):
    found = stall(sleeper(wake), *AT)
    assert list(shares(found["path"])) == [5]
    assert note in " ".join([found["verdict"], *found["notes"]])


def test_events_give_a_switchs_wait_delay_and_run():
    (event,) = result(
        "events", SHOP, "--tid", "246", "--time", "60.3,60.42", "--grep", "sched_switch"
    )["events"]
    assert (event["switch"], event["delay_ns"], event["fields"]["prev_state"]) == (
        "OUT yield",
        120270200,
        "S",
    )
    assert event["wait_ns"] > event["delay_ns"] > event["run_ns"] > 0


@pytest.mark.parametrize(
    "query", ["next_comm=reindex", "prev_pid=247", "out PREEMPT", "journal", "251"]
)
def test_the_search_finds_what_a_row_by_row_search_would(query):
    arguments = "events", SHOP, "--time", "60.2,60.5"
    name, _, value = query.lower().partition("=")

    def matches(event):
        if value:
            return str(event["fields"].get(name)) == value
        texts = [event["comm"], event["event"], event["switch"] or ""]
        texts += [
            each
            for each in event["fields"].values()
            if isinstance(each, str) and "period" not in event["fields"]
        ]
        return any(name in text.lower() for text in texts) or name in map(
            str, event["fields"].values()
        )

    expected = [event for event in result(*arguments)["events"] if matches(event)]
    assert result(*arguments, "--grep", query)["events"] == expected != []


def test_the_map(tmp_path):
    w = Writer()
    w.switch(1 * MS, 0, 0, "R", 5)
    w.switch(2 * MS, 1, 0, "R", 6)
    w.switch(3 * MS, 0, 5, "S", 0)
    lines = run("map", w.save(tmp_path / "perf.data")).out.splitlines()[1:]
    assert [" ".join(line.split()) for line in lines] == [
        "*A0 0.001000 secs A0 => t5:5",
        "A0 *B0 0.002000 secs B0 => t6:6",
        "*. B0 0.003000 secs . => swapper:0",
    ]


@pytest.mark.parametrize(
    ("limit", "status"),
    [("max=50ms", 1), ("max=200ms", 0), ("p99=20%", 1), ("max=50", 2), ("speed=1ms", 2)],
)
def test_the_diff_gate(limit, status):
    assert run("diff", SAMPLES / "shop-calm.data", SHOP, "--fail-if-worse", limit).status == status


def test_the_diff_allows_for_length_and_shows_one_sided_threads(tmp_path):
    def recording(name, rounds, extra):
        w = Writer()
        for n in range(rounds):
            w.switch((10 * n + 1) * MS, 0, 5, "R", 6)
            w.switch((10 * n + 3) * MS, 0, 6, "S", 5)
        w.switch((10 * rounds + 1) * MS, 1, extra, "S", 0)
        return w.save(tmp_path / name)

    found = {
        row["comm"]: row
        for row in result("diff", recording("old", 10, 7), recording("new", 30, 8))["threads"]
    }
    assert (
        found["t5"]["old"]["switches_per_second"]
        == found["t5"]["new"]["switches_per_second"]
        == 100
    )
    assert (found["t7"]["new"], found["t8"]["old"]) == (None, None)
