"""The Locks and Spans views, and what the families add to the others."""

from families.test_locks import take_turns
from families.test_realtime import servo
from families.test_spans import CALLS, READ, enter, leave, slow_request
from scenes import Scene
from ui.test_browser import screens, words
from writer import MS, Writer


def test_the_locks_view_leads_from_a_lock_to_a_wait_and_its_cause(tmp_path):
    steps = ["8", "enter", "enter"]
    first, locks, waits, cause = screens(steps, *take_turns(Scene(tmp_path)).save())
    assert "of their time waiting for cache_lock" in words(first)
    assert "▶cache_lock 4 " in words(locks) and "cache_get worker-* in lookup" in words(locks)
    assert "Released by" in waits and "Locks ▸ cache_lock" in words(waits)
    assert "it waited for worker-" in words(cause) and "on cache_lock" in cause


def test_the_spans_view_leads_to_the_slowest_and_says_where_its_time_went(tmp_path):
    _, spans, slowest, story = screens(["9", "enter", "e"], *slow_request(tmp_path).save())
    assert "▶probe probe_work 20 " in words(spans)
    lane = next(line for line in slowest.splitlines() if "↳ spans" in line)
    assert "▶300." in slowest and "[probe_work--" in lane
    assert "in probe_work: it waited for server, which was busy in scan." in words(story)


def test_e_on_a_span_in_a_threads_lane_explains_that_span(tmp_path):
    arguments = slow_request(tmp_path).save()
    *_, story = screens(["t 1 0 . 2 enter", "e"], *arguments, "--comm", "client")
    assert "where the span's time went" in story and "client spent 300." in story


def test_a_recording_of_calls_alone_opens_on_its_spans(tmp_path):
    w = Writer(CALLS)
    w.comm(5, "[b]cat\x1b")
    enter(w, 1 * MS, 5, READ)
    leave(w, 9 * MS, 5, READ, value=-4)
    opened, story = screens(["e"], w.save(tmp_path / "perf.data"))
    assert "▶syscall read 1 8.0 ms" in words(opened)
    assert "[b]cat\\x1b spent 8.0 ms from 0.001000 in read (EINTR)" in words(story)


def test_a_real_time_thread_has_its_priority_and_its_period(tmp_path):
    table, thread, searched = screens(["enter", "escape / d e a d enter"], *servo(tmp_path).save())
    assert "Priority" in table and "rt 80" in table
    assert "real-time 80" in thread and "Period 2.0 ms, 3 missed" in thread
    assert "5.0 ms until the interrupt" in words(thread)
    assert "No thread matches 'dead'" in searched


def test_a_cpu_that_idles_beside_a_queue_is_marked(tmp_path):
    w = Writer(cpus=2)
    w.switch(1 * MS, 0, 9, "S", 5)
    w.switch(1 * MS, 1, 8, "S", 0)
    w.wake(5 * MS, 0, 5, 6)
    w.switch(9 * MS, 0, 5, "S", 6)
    *_, cpus = screens(["4 down"], w.save(tmp_path / "perf.data"))
    lane = next(line for line in cpus.splitlines() if "CPU 1" in line)[16:]
    assert set(lane[:30]) == {"·"} and set(lane[33:]) == {"×"}
    assert "(4.0 ms beside a queue)" in words(cpus)
