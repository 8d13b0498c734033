"""Events that are not what they seem, and figures that are easily put in the wrong place."""

import numpy as np
import pytest

from index.test_states import CONTEXT_SWITCH, states, switch_records
from perf_parsers.perf import abi
from perf_tui.analysis.sched.cpus import cpu_load
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from support import DATA, SHOP, result, run, threads
from writer import MS, PLAIN, Writer

REPORTS = DATA / "reports"
FREQ = 10


@pytest.fixture
def save(tmp_path):
    return lambda writer: writer.save(tmp_path / "perf.data")


def one_delay(writer):
    writer.switch(1 * MS, 0, 5, "R", 6)
    writer.switch(41 * MS, 0, 6, "S", 5)
    return writer


@pytest.mark.parametrize(
    "attr",
    [
        {"flags": [FREQ], "period": 99},
        {"period": 100, "fields": PLAIN & ~abi.PERF_SAMPLE_PERIOD | abi.PERF_SAMPLE_RAW},
    ],
)
def test_thinned_tracepoints_show_no_delay(save, attr):
    path = save(one_delay(Writer(**attr)))
    for command, key in (("latency", "threads"), ("explain", "stalls"), ("diagnose", "findings")):
        found = result(command, path)
        assert found[key] == [] and any("cannot show delays" in hint for hint in found["hints"])


def test_a_period_thins_nothing_if_each_sample_has_its_own(save):
    assert threads(save(one_delay(Writer(period=100))))[5]["delay_max_ns"] == 40 * MS


def test_switch_records_take_over_from_thinned_tracepoints(save):
    w = Writer(flags=[FREQ], period=99)
    w.switch(1 * MS - 9, 0, 5, "D", 6)
    w.switch_record(1 * MS, 0, 5, out=True, other=6)
    w.wake(2 * MS, 0, 6, 5)
    w.switch_record(4 * MS, 0, 5, out=False, other=6)
    assert states(threads(save(w))[5]) == {"sleeping": 3}


def shares(path, *options):
    found = result("report", path, "--sort", "dso", "--no-offcpu", *options)
    return found["event"], {row["dso"]: row["samples"] for row in found["rows"]}


def test_one_event_on_two_kinds_of_core_is_one():
    path, both = REPORTS / "hybrid-cores.data", {"engine.so": 985, "startup.so": 15}
    assert shares(path) == shares(path, "--event", "cycles") == ("cycles:P", both)
    assert shares(path, "--event", "cycles:P") == ("cycles:P", both)
    assert shares(path, "--event", "cpu_atom/cycles/P")[1] == {"startup.so": 15}


@pytest.mark.parametrize("finished", [True, False])
def test_the_same_on_arm64_and_before_events_have_names(tmp_path, finished):
    w = Writer(())
    little = w.event("armv8_cortex_a53/cycles/", 0, 8 << 32)
    big = w.event("armv8_cortex_a72/cycles/", 0, 9 << 32)
    other = w.event("armv8_cortex_a72/instructions/", 0, 9 << 32 | 1)
    for time, event in enumerate([little, big, big, other], 1):
        w.sample(event, time * MS, 5)
    path = w.save(tmp_path / "perf.data", finished=finished)
    assert shares(path) == ("cycles", {"[unknown]": 3})
    for command in ("report", "export"):
        (note,) = [line for line in run(command, path).err.splitlines() if "Other events" in line]
        assert "instructions/ (1)" in note and "cycles" not in note


def test_injected_sleep_times_are_time_off_the_cpu():
    found = result("report", REPORTS / "inject-sleep-times.data", "--sort", "dso")
    top = found["rows"][0]
    assert (top["dso"], top["offcpu"], round(top["self_percent"], 1)) == ("long.so", True, 90.9)
    assert found["offcpu_percent"] is None
    assert threads(REPORTS / "inject-sleep-times.data") == {}


def test_interrupt_vectors_are_interrupt_time(save):
    w = Writer(("sched_switch", "local_timer_entry", "local_timer_exit"))
    w.switch(1 * MS, 0, 0, "R", 5)
    w.tracepoint("local_timer_entry", 2 * MS, 0, 5, 236)
    w.tracepoint("local_timer_exit", 9 * MS, 0, 5, 236)
    w.switch(10 * MS, 0, 5, "S", 0)
    found = cpu_load(load(str(save(w)), LoadOptions()), np.array([MS, 10 * MS]))
    assert found.irq[0].tolist() == [7 * MS]


def test_time_in_the_run_queue_does_not_have_the_reason_of_the_sleep_before():
    def reason(start, end):
        found = result("report", SHOP, "--comm", "audio", "--time", f"{start},{end}")
        return found["rows"][0]["waits_on"].partition(" in ")[0]

    assert (reason(60.30, 60.40), reason(59.30, 59.40)) == ("run queue", "timer")


def absences(lengths):
    """Thread 5 blocks and then waits for the CPU, for each of these pairs of milliseconds."""
    w, time = Writer(), MS
    w.switch(time, 1, 0, "R", 7)
    for blocked, queued in lengths:
        w.switch(time, 0, 5, "D", 6)
        w.wake(time := time + int(blocked * MS), 1, 7, 5, 0)
        w.switch(time := time + int(queued * MS), 0, 6, "S", 5)
        time += MS
    return w


def test_every_kind_is_ranked_by_length_and_an_absence_is_listed_once(save):
    path = save(absences([(60, 2), (1, 55), (49, 0.01), (50, 0.01), (0.5, 0.5)]))
    found = result("explain", path, "--kind", "all", "-n", 4, "--tid", "5,6")["stalls"]
    assert result("explain", path, "--kind", "all", "-n", 4)["stalls"] == found
    assert [(each["state"], each["duration_ns"] // MS) for each in found] == [
        *(("blocked", 62), ("woken", 55), ("blocked", 50), ("blocked", 49)),
    ]


def test_a_sleep_has_no_bystander_for_a_culprit(save):
    path = save(absences([(49, 0.01), (1, 9)]))
    sleep, delay = result("explain", path, "--kind", "blocked")["stalls"]
    assert (sleep["culprits"], sleep["cpu_wait_ns"], sleep["path"][0]["tid"]) == ([], 10_000, 7)
    assert [(each["tid"], each["percent"]) for each in delay["culprits"]] == [(6, 90)]


@pytest.mark.parametrize("cgroup", ["/", "/web"])
@pytest.mark.parametrize("situation", ["goes idle", "stays idle", "is held"])
def test_the_root_cgroup_has_no_quota(save, cgroup, situation):
    w = Writer(cgroups=True)
    w.cgroup(7, cgroup, 5, 6)
    holder = 6 if situation == "is held" else 0
    w.switch(1 * MS, 0, 5, "S" if situation == "stays idle" else "R", holder)
    if situation == "stays idle":
        w.wake(2 * MS, 1, 0, 5, 0)
    w.switch(90 * MS, 0, holder, "R", 5)
    path = save(w)
    (stall,), (finding,) = result("explain", path)["stalls"], result("diagnose", path)["findings"]
    assert ("quota" in stall["verdict"]) == ("quota" in finding["verdict"]) == (cgroup != "/")


def test_what_happens_on_the_boundary_of_two_ranges_counts_once(save):
    w = one_delay(Writer())
    w.sample(w.event(), 41 * MS, 5)
    w.switch(50 * MS, 0, 5, "S", 0)
    path, ranges = save(w), ("0.001,0.041", "0.041,0.05")
    found = [threads(path, "--time", span) for span in ranges]
    assert [each[5]["delays"] for each in found] == [1, 0]
    assert [each[5]["preempts"] + each[6]["yields"] for each in found] == [2, 0]
    assert [len(result("explain", path, "--time", span)["stalls"]) for span in ranges] == [1, 0]
    assert [shares(path, "--time", span)[1] for span in ranges] == [{"[unknown]": 1}, {}]


@pytest.mark.parametrize(
    ("kernel", "idle_state", "is_wrong"),
    [
        ("4.19.0-27-amd64", "R", False),
        ("4.18.0-553.el8_10.x86_64", "R", False),
        ("4.18.0-80.el8.x86_64", "S", True),  # every state is one bit too high
        ("4.19.3", "R", True),
        ("4.19.9", "R", False),
    ],
)
def test_a_distributions_kernel_is_judged_by_its_states(save, kernel, idle_state, is_wrong):
    w = Writer(kernel=kernel)
    w.switch(1 * MS, 0, 0, idle_state, 5)
    hints = result("latency", save(w))["hints"]
    assert any("wrong task states" in hint for hint in hints) == is_wrong


@pytest.mark.parametrize(("kernel", "preempts"), [("3.10.0-1160.el7.x86_64", 1), ("4.14.12", 0)])
def test_a_distributions_backported_preempt_bit_is_used(save, kernel, preempts):
    w = switch_records(kernel=kernel)
    w.switch_record(1 * MS, 0, 5, out=True, flag=True)
    w.switch_record(4 * MS, 0, 5, out=False)
    assert threads(save(w))[5]["preempts"] == preempts


def test_the_payloads_of_a_real_time_kernel_are_recognised():
    assert threads(REPORTS / "killed-rhel9.data")[10]["delay_max_ns"] == MS


@pytest.mark.parametrize("cpus_in_file", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_in_a_pid_namespace_a_first_wakeup_is_its_childs(save, cpus_in_file):
    """Payloads call the parent 9005 and its children 9006 and 9007. All else says 5, 6 and 7."""
    w = Writer(task=5)
    w.event("dummy", 1, 9, flags=[CONTEXT_SWITCH])
    w.comm(5, "app")
    for cpu in cpus_in_file:  # perf copies one CPU's buffer after another
        if cpu == 0:
            w.switch_record(1 * MS, 0, 5, out=False)
            for child in (6, 7):
                w.fork(child * MS, 5, child, pid=5)
                w.wake(child * MS + 1, 0, 9005, 9000 + child, name="sched_wakeup_new", seen_as=5)
            w.switch_record(8 * MS, 0, 5, out=True)
        else:
            tid = 8 - cpu
            w.pids[tid] = 5
            w.switch_record(2 * tid * MS + 1, cpu, tid, out=False)
            w.switch(20 * MS, cpu, 9000 + tid, "S", 0, seen_as=tid)
            w.switch_record(20 * MS + 1, cpu, tid, out=True)
    found = {tid: row["delay_max_ns"] for tid, row in threads(save(w)).items()}
    assert found == {5: None, 6: 6 * MS, 7: 7 * MS}
    assert sorted(load(str(save(w)), LoadOptions()).tids.tolist()) == [0, 5, 6, 7]


def test_no_thread_of_a_real_pid_namespace_is_listed_twice():
    rows = result("latency", DATA / "pid-namespace.data")["threads"]
    assert sorted(row["tid"] for row in rows) == [2, *range(4, 15)]
