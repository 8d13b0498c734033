"""The off-CPU share and the function histogram."""

import pytest

from perf_parsers.perf import abi
from support import DATA, SAMPLES, SHOP, result
from writer import MS, PLAIN, USER, Writer


def test_the_rfc_title_to_the_letter():
    expected = (
        "Samples: 24 of 'task-clock:ppp', 15 of 'offcpu', Event count: ~9150831908 (73% offcpu)"
    )
    assert result("report", SAMPLES / "rfc-offcpu.data")["title"] == expected


@pytest.mark.parametrize("name", ["made-bpf-offcpu", "made-bpf-offcpu-raw"])
def test_both_forms_of_off_cpu(name):
    found = result("report", DATA / f"{name}.data", "--sort", "comm")
    assert found["offcpu_percent"] == 75
    assert [(row["offcpu"], row["self_percent"]) for row in found["rows"]] == [
        (True, 75),
        (False, 25),
    ]
    assert result("info", DATA / f"{name}.data")["end_ns"] < 1 << 50


def test_without_switches_the_share_is_absent_and_a_hint_says_why():
    found = result("report", DATA / "plain.data")
    assert found["offcpu_percent"] is None
    assert "offcpu" not in found["title"]
    assert any("--switch-events" in hint for hint in found["hints"])


def test_a_kernel_that_cannot_tell_kinds_has_no_share(tmp_path):
    w = Writer((), kernel="4.14.0", task=5)
    w.event("dummy", 1, 9, flags=[26])
    for time in range(1, 6):
        w.switch_record(time * MS, 0, 5, out=time % 2)
    assert result("report", w.save(tmp_path / "perf.data"))["offcpu_percent"] is None


def test_running_time_is_shared_by_period_and_an_absence_is_one_sample(tmp_path):
    w = Writer()
    clock = w.event()
    w.switch(10 * MS, 0, 0, "R", 5)
    w.sample(clock, 11 * MS, 5, ip=1, period=300)
    w.sample(clock, 12 * MS, 5, ip=2, period=100)
    w.switch(50 * MS, 0, 5, "S", 0)
    w.wake(100 * MS, 1, 0, 5)
    w.switch(110 * MS, 0, 0, "R", 5)
    found = result("report", w.save(tmp_path / "perf.data"))
    assert (
        found["title"]
        == "Samples: 2 of 'cpu-clock', 1 of 'offcpu', Event count: ~100000000 (60% offcpu)"
    )
    assert found["offcpu_parts"] == {"runnable": 10, "blocked": 0, "sleeping": 50}
    assert [(row["offcpu"], row["samples"], row["self_percent"]) for row in found["rows"]] == [
        (True, 1, 60),
        (False, 1, 30),
        (False, 1, 10),
    ]
    assert found["rows"][0]["symbol"] == "[no stack]"


def test_recursion_counts_once_and_names_and_maps_are_those_of_the_samples_time(tmp_path):
    w = Writer(())
    clock = w.event(fields=PLAIN | abi.PERF_SAMPLE_CALLCHAIN)
    for time, name in ((1, "old"), (3, "new")):
        w.comm(5, name, time * MS)
        w.mmap(5, 0x1000, 0x1000, 0, f"/nowhere/{name}.so", time * MS)
        w.sample(clock, (time + 1) * MS, 5, ip=0x1100, chain=[USER, 0x1100, 0x1201, 0x1201])
    rows = result("report", w.save(tmp_path / "perf.data"))["rows"]
    shares = {
        (row["comm"], row["dso"], int(row["symbol"], 16)): (
            row["self_percent"],
            row["children_percent"],
        )
        for row in rows
    }
    assert shares == {
        (n, f"{n}.so", at): (own, 50)
        for n in ("old", "new")
        for at, own in ((0x100, 50), (0x200, 0))
    }


@pytest.mark.parametrize(
    "selection", [[], ["--time", "60.0,60.35"], ["-C", "1"], ["--comm", "compress*"]]
)
def test_rows_add_up_to_the_title(selection):
    found = result("report", SHOP, *selection)
    off = sum(row["self_percent"] for row in found["rows"] if row["offcpu"])
    assert sum(row["self_percent"] for row in found["rows"]) == pytest.approx(100, abs=0.05)
    assert found["offcpu_percent"] <= off + 0.05 < found["offcpu_percent"] + 1.1


def test_wait_reasons_come_from_the_kernel_stack():
    def reasons(comm):
        return {row["waits_on"] for row in result("report", SHOP, "--comm", comm)["rows"]}

    assert "timer in audio" in reasons("audio")
    assert "preempted in compress_block" in reasons("compress-0")
    assert any(reason.startswith("sched_yield()") for reason in reasons("polite") if reason)


def test_no_offcpu_counts_samples_as_perf_does():
    found = result("report", SHOP, "--no-offcpu", "--sort", "comm")
    assert sum(row["samples"] for row in found["rows"]) == 2008
    assert found["rows"][0]["comm"] == "swapper"
    assert not any(row["offcpu"] for row in found["rows"])
