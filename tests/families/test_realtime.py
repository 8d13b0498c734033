"""Priorities, periods, late wake-ups and unused CPUs, on constructed recordings."""

import pytest

from scenes import HARDIRQ, NAP, START, Scene
from support import SHOP, result, run, threads
from writer import MS, Writer

TIMERS = ("hrtimer_start", "hrtimer_expire_entry")
REAL_TIME, DEADLINE = 19, -1


def switching(*priorities):
    """Thread 5 and those after it, each with its priority at each of its switch-outs."""
    w, time = Writer(), 0
    for tid, own in enumerate(priorities, 5):
        for priority in own:
            w.switch(time := time + MS, 0, 0, "R", tid, priority=priority)
            w.switch(time := time + MS, 0, tid, "S", 0, priority_out=priority)
    return w


def test_policy_and_priority_are_keys_a_sort_and_a_filter(tmp_path):
    path = switching([125], [REAL_TIME], [DEADLINE], [120]).save(tmp_path / "perf.data")
    rows = result("latency", path, "--sort", "prio")["threads"]
    assert [(row["tid"], row["policy"], row["priority"]) for row in rows] == [
        *((7, "deadline", -1), (6, "real-time", 19), (8, "normal", 120), (5, "normal", 125))
    ]
    assert set(threads(path, "--policy", "real-time,deadline")) == {6, 7}
    assert set(threads(path, "--prio", "0-120")) == {6, 8}
    assert all(
        words in run("latency", path).out for words in ("real-time 80", "nice 5", "deadline")
    )
    assert run("latency", path, "--policy", "fifo").status == 2


def test_neither_a_boost_nor_a_reset_at_exit_is_a_threads_priority(tmp_path):
    w = switching([120, REAL_TIME, 120, 120, REAL_TIME], [120, *[REAL_TIME] * 5, 120])
    assert [
        row["priority"] for _, row in sorted(threads(w.save(tmp_path / "perf.data")).items())
    ] == [120, 19]


def test_switch_records_tell_no_priority(tmp_path):
    w = Writer(())
    w.event(flags=(26,))
    w.switch_record(MS, 0, 5, out=True)
    path = w.save(tmp_path / "perf.data")
    assert (threads(path)[5]["policy"], threads(path)[5]["priority"]) == (None, None)
    assert "tells priorities" in run("latency", path, "--policy", "normal").err


def servo(folder, with_timers=True, clock_shift=0):
    """Its period is 2 ms. Once, its interrupt comes 5 ms late, and its CPU 1.5 ms after that."""
    scene = Scene(folder, more=TIMERS * with_timers)
    thread, due = scene.thread("servo", priority=REAL_TIME), 2
    for count in range(100):
        interrupt, woken, queued = (
            (due + 5, due + 5.25, 1.5) if count == 60 else (due + 0.01, due + 0.02, 0.01)
        )
        thread.runs(0.3)
        if with_timers:
            on_clock = [round((START + time) * MS) + clock_shift for time in (due, interrupt, 999)]
            thread.hits(TIMERS[0], 0xA0, on_clock[0], at=thread.now - 0.1)
            thread.hits(TIMERS[1], 0xA0, on_clock[1], at=interrupt, flags=HARDIRQ)
            # The tick arms itself again on whatever thread it has interrupted.
            thread.hits(TIMERS[0], 0xB0, on_clock[0] - MS, at=thread.now - 0.05, flags=HARDIRQ)
            thread.hits(TIMERS[1], 0xB0, on_clock[1], at=interrupt + 0.001, flags=HARDIRQ)
        thread.waits_until(woken, f"{NAP} loop", queued=queued)
        due += 2 * (1 + (thread.now + 0.3 - due) // 2)
    return scene


@pytest.mark.parametrize("clock_shift", [0, 1_700_000_000 * 10**9])
def test_a_late_wake_up_is_split_from_its_timers_expiry(tmp_path, clock_shift):
    (row,) = servo(tmp_path, clock_shift=clock_shift).result("realtime")["threads"]
    assert (row["period_ns"], row["periods"], row["missed"]) == (2 * MS, 100, 3)
    parts = [row["worst"][f"until_{name}_ns"] / MS for name in ("interrupt", "wake_up", "switch")]
    assert parts == pytest.approx([5, 0.25, 1.5], abs=0.002)
    figures = [row[f"{name}_ns"] / MS for name in ("latency_p50", "latency_max", "delay_max")]
    assert figures == pytest.approx([0.03, 6.75, 1.5], abs=0.002)
    assert row["response_max_ns"] / MS == pytest.approx(7.05, abs=0.002)
    assert row["jitter_max_ns"] / MS == pytest.approx(6.72, abs=0.002) and row["jitter_p50_ns"] == 0


def ticking(folder, mishap, stack=f"{NAP} loop"):
    """Its row. It is woken 20 µs late every 2 ms, and once has a mishap before it sleeps again."""
    scene = Scene(folder, more=TIMERS)
    thread, due = scene.thread("servo", priority=REAL_TIME), 2
    for count in range(50):
        thread.runs(0.01)
        if count == 30:
            mishap(thread)
        fired = max(due, thread.now + 0.03) + 0.01
        thread.hits(TIMERS[0], 0xA0, round((START + due) * MS)).runs(0.01)
        thread.hits(TIMERS[1], 0xA0, round((START + fired) * MS), at=fired, flags=HARDIRQ)
        thread.waits_until(fired + 0.01, stack)
        due += 2 * (1 + (thread.now - due) // 2)
    return scene.result("realtime")["threads"][0]


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize(
    ("asleep", "preempted"),
    [
        (f"{NAP} loop", f"{NAP} loop"),
        (f"{NAP} loop", "exit_to_user_mode_loop do_syscall_64 | clock_nanosleep | loop"),
        ("schedule do_nanosleep", "schedule do_nanosleep"),
    ],
)
def test_a_preemption_on_the_way_out_of_the_sleep_is_latency(tmp_path, asleep, preempted, times):
    def mishap(thread):
        for _ in range(times):
            thread.is_preempted(0.7, preempted).runs(0.01)

    row = ticking(tmp_path, mishap, asleep)
    assert row["latency_max_ns"] / MS == pytest.approx(0.021 + 0.711 * times, abs=0.002)
    assert row["worst"]["until_switch_ns"] / MS == pytest.approx(0.711 * times, abs=0.002)


@pytest.mark.parametrize("ms", [0.7, 7])
def test_a_preemption_in_its_own_code_is_response_time_even_past_the_next_expiry(tmp_path, ms):
    row = ticking(tmp_path, lambda thread: thread.is_preempted(ms))
    assert row["latency_max_ns"] < 0.06 * MS and row["response_max_ns"] > ms * MS


def test_without_timers_the_latency_is_unknown(tmp_path):
    found = servo(tmp_path, with_timers=False).result("realtime")
    (row,) = found["threads"]
    assert (row["period_ns"], row["latency_max_ns"], row["worst"]) == (2 * MS, None, None)
    assert any("--with timers" in hint for hint in found["hints"])


def test_a_thread_that_wakes_at_any_time_has_no_period(tmp_path):
    scene = Scene(tmp_path)
    thread = scene.thread("web")
    for request in range(100):
        thread.runs(0.3).waits(1 + request * 7 % 11, f"{NAP} loop")
    assert scene.result("realtime")["threads"] == []


@pytest.mark.parametrize(("ms", "periodic"), [(0.02, ["ticker"]), (0.5, ["ticker", "relay"])])
def test_a_thread_that_another_answers_at_once_has_no_period(tmp_path, ms, periodic):
    scene = Scene(tmp_path)
    ticker, relay = scene.thread("ticker"), scene.thread("relay")
    for _ in range(50):
        ticker.runs(ms / 2).waits(ms / 2, f"{NAP} loop")
        relay.runs(ms / 2).waits(ms / 2, f"{NAP} loop", ticker)
    assert sorted(row["comm"] for row in scene.result("realtime")["threads"]) == sorted(periodic)


def test_the_samples_audio_thread_has_its_period():
    (row,) = result("realtime", SHOP, "--comm", "audio")["threads"]
    assert row["delay_max_ns"] // MS == 120 and row["missed"] >= 120 * MS // row["period_ns"] - 1


@pytest.mark.parametrize("is_sampled", [True, False])
def test_a_real_time_thread_behind_an_ordinary_one_points_to_kernel_code(tmp_path, is_sampled):
    scene = Scene(tmp_path)
    control = scene.thread("control", priority=REAL_TIME, cpu=0).ticks_until(100).runs(1)
    loader = scene.thread("loader", cpu=0, start=102)
    loader.runs(40, "clear_huge_page __x64_sys_mmap | mmap | load", is_sampled)
    loader.leaves("R", "__cond_resched clear_huge_page __x64_sys_mmap | mmap | load")
    control.waits(4, f"{NAP} loop", queued=37).ticks_until(200)
    (found,) = scene.result("realtime")["held_off"]
    assert (found["comm"], found["function"]) == ("control", "clear_huge_page")
    assert "the kernel could not be preempted in clear_huge_page" in found["verdict"]


def test_a_cpu_that_idles_while_another_has_a_queue_is_totalled(tmp_path):
    w = Writer(cpus=3)
    for cpu in range(3):
        w.switch(1 * MS, cpu, 10 + cpu, "S", 5 if cpu == 0 else 0)
    w.wake(2 * MS, 0, 5, 6)
    w.switch(4 * MS, 1, 0, "R", 8)
    w.switch(9 * MS, 0, 5, "S", 6)
    w.wake(10 * MS, 0, 6, 7, target=2)  # its own CPU is slow to wake, which is no queue
    w.switch(20 * MS, 2, 0, "R", 7)
    found = result("realtime", w.save(tmp_path / "perf.data"))
    assert [cpu["idle_beside_queue_ns"] for cpu in found["cpus"]] == [0, 2 * MS, 7 * MS]
    assert found["idle_beside_queue_ns"] == 9 * MS
