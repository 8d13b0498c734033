"""Events as people read them."""

import pytest

from perf_tui.present.event_names import distinct_names
from scenes import Scene
from support import result, run
from writer import MS, Writer

EVENTS = ("softirq_entry", "block_rq_issue", "contention_begin", "sys_enter", "sys_exit")


@pytest.fixture
def path(tmp_path):
    w = Writer((*EVENTS, "sys_exit_futex", "mm_vmscan_memcg_reclaim_begin"))
    w.tracepoint("softirq_entry", 1 * MS, 0, 5, 3)
    w.tracepoint("block_rq_issue", 2 * MS, 0, 5, 2048, 259 << 20 | 2, 8)
    w.tracepoint("contention_begin", 3 * MS, 0, 5, 0xFFFF_8880_0000_1000, 33)
    w.tracepoint("sys_enter", 4 * MS, 0, 5, 257, 2**64 - 100, 0x5000, 0x41, 0o644, 9, 9)
    w.tracepoint("sys_exit", 5 * MS, 0, 5, 257, -2)
    w.tracepoint("sys_exit_futex", 6 * MS, 0, 5, -110)
    w.tracepoint("mm_vmscan_memcg_reclaim_begin", 7 * MS, 0, 5, 12)
    return w.save(tmp_path / "perf.data")


def test_fields_are_shown_by_their_print_rule_and_stay_raw_beside_that(path):
    events = result("events", path)["events"]
    assert [event["text"] for event in events] == [
        "vec=3 [action=NET_RX]",
        "259,2 2048 + 8",
        "0xffff888000001000 (flags=SPIN|MUTEX)",
        "openat(dfd=-100, filename=0x5000, flags=0x41, mode=0644)",
        "openat = -2 ENOENT",
        "= -110 ETIMEDOUT",
        "memcg_id=12",  # its rule names a field that it lacks
    ]
    assert events[1]["fields"] == {"sector": 2048, "dev": 259 << 20 | 2, "nr_sector": 8}
    for line, event in zip(run("events", path).out.splitlines()[1:], events, strict=True):
        assert f" {event['event']} " in line and line.endswith(event["text"])


@pytest.mark.parametrize(
    ("query", "time"), [("net_rx", 1), ("ENOENT", 5), ("dfd=-100", 4), ("sector=2048", 2)]
)
def test_what_is_shown_can_be_searched_for(path, query, time):
    assert [e["time_ns"] for e in result("events", path, "--grep", query)["events"]] == [time * MS]


def test_a_kernel_address_has_its_name(tmp_path):
    scene = Scene(tmp_path, more=("hrtimer_expire_entry",))
    address = scene._chain("hrtimer_wakeup")[1]
    scene.thread("one").runs(1).hits("hrtimer_expire_entry", address, 0)
    (event,) = scene.result("events", "--grep", "hrtimer_wakeup")["events"]
    assert event["text"] == "function=hrtimer_wakeup"


def test_a_threads_events_include_the_wake_ups_aimed_at_it(tmp_path):
    w = Writer()
    w.switch(1 * MS, 0, 5, "S", 6)
    w.wake(2 * MS, 0, 6, 7)
    w.wake(3 * MS, 0, 6, 5)
    events = result("events", w.save(tmp_path / "perf.data"), "--tid", 5)["events"]
    assert [(event["time_ns"] // MS, event["tid"]) for event in events] == [(1, 5), (3, 6)]


@pytest.mark.parametrize("cells", [18, 25])
def test_no_name_is_cut_where_it_differs_from_its_twin(cells):
    names = [
        *(f"irq_vectors:call_function_single_{side}" for side in ("entry", "exit")),
        *(
            f"syscalls:sys_{side}_clock_{call}"
            for side in ("enter", "exit")
            for call in ("gettime", "getres")
        ),
        *(
            f"vmscan:mm_vmscan_{kind}_reclaim_{side}"
            for kind in ("direct", "memcg")
            for side in ("begin", "end")
        ),
        *(
            "probe_a:parse",
            "probe_b:parse",
            "sched:sched_waking",
            "sched:sched_waking/call-graph=fp/",
        ),
    ]
    shown = distinct_names(names, cells)
    assert len(set(shown.values())) == len(names) and max(map(len, shown.values())) <= cells
