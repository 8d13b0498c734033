"""What `record` spends on stacks, and when it stops spending it."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from code_support import build
from perf_tui.recorder import stack_costs
from perf_tui.recorder.governor import COPIES, STACKS, Governor
from perf_tui.recorder.plans import Request, cost_text, plans
from perf_tui.recorder.stack_costs import copying_clock, keeps_frame_pointers

PROGRAM = """
#include <unistd.h>
__attribute__((noipa)) int twice(int n) { return getpid() + n + getpid(); }
int main(int n, char **v) { return twice(n) + n; }
"""


def commands(governor, *spells):
    """Each spell is its seconds and its switches a second. Returns (time, command) pairs."""
    now, switches, said = 0, 0, []
    for seconds, rate in spells:
        for _ in range(round(seconds / 0.02)):
            now, switches = now + 0.02, switches + int(rate * 0.02)
            said += [(round(now, 2), each) for each in governor.commands(now, switches)]
    return said


def test_a_burst_costs_nothing_and_a_flood_costs_both_tiers_at_once():
    governor = Governor([COPIES, STACKS])
    assert commands(governor, (1, 2000), (0.04, 80_000), (1, 9000)) == []
    governor = Governor([COPIES, STACKS])
    (first, copies), (second, stacks) = commands(governor, (1, 100_000))
    assert (copies, stacks) == ("disable stack-copies", "disable wait-stacks") and second <= 0.1
    assert all("at 100,000 switches a second" in each for each in governor.notices.values())


def test_stacks_come_back_after_a_calm_that_grows_each_time():
    spells = [(1, 18_000), (4, 0)] * 3
    said = commands(Governor([COPIES, STACKS]), *spells)
    assert [each for _, each in said] == ["disable stack-copies", "enable stack-copies"] * 3
    calms = [time % 5 - 1 for time, _ in said[1::2]]
    assert calms == pytest.approx([0.5, 1, 2], abs=0.05)


@pytest.mark.parametrize(("own", "said"), [(0, ["disable stack-copies"]), (6000, [])])
def test_the_live_screens_own_switches_cost_no_stacks(monkeypatch, own, said):
    governor, commands = Governor([COPIES, STACKS]), []
    for second in range(3):
        usage = SimpleNamespace(ru_nvcsw=own * second)
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda now=second: now)
            patch.setattr("resource.getrusage", lambda _, usage=usage: usage)
            patch.setattr(
                f"{Governor.__module__}._switches_since_boot", lambda n=second: 18_000 * n
            )
            commands += governor.poll()
    assert commands == said


@pytest.mark.parametrize("cpus", [1, 4, 5, 16, 48, 64, 128])
def test_clock_samples_cost_about_the_same_on_any_machine(cpus):
    assert copying_clock(cpus).bytes_per_cpu_second * cpus <= 14 << 20


@pytest.mark.parametrize("keeps", [True, False])
def test_frame_pointers_are_read_from_the_unwind_tables(tmp_path, keeps):
    flag = "-fno-omit-frame-pointer" if keeps else "-fomit-frame-pointer"
    assert keeps_frame_pointers(build(tmp_path, PROGRAM, flag)) == keeps
    assert not keeps_frame_pointers(tmp_path / "program.c")


@pytest.mark.parametrize(("lacking", "copies"), [("", False), ("libc", True), ("true", True)])
def test_copies_are_taken_unless_the_target_and_libc_have_frame_pointers(
    monkeypatch, lacking, copies
):
    monkeypatch.setattr(
        stack_costs, "keeps_frame_pointers", lambda path: not (lacking and lacking in path.name)
    )
    best = next(plans(Request(Path("perf.data"), command=("true",))))
    assert any("dwarf" in word for word in best.options) == copies == (COPIES in best.tiers)
    assert "a second for each busy CPU" in cost_text(best) and STACKS in best.tiers


def test_a_call_graph_of_the_users_own_is_left_alone():
    for plan in plans(Request(Path("perf.data"), command=("true",), extra=("--call-graph=lbr",))):
        assert [word for word in plan.options if "call-graph" in word] == ["--call-graph=lbr"]
        assert not plan.tiers
