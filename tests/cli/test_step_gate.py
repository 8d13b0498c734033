"""The figures of steps in `diff`: what fails, what is ignored, and what is named."""

import random
import re
from itertools import count

import pytest

from scenes import EPOLL, MUTEX, NAP, Scene
from support import SAMPLES, compare_on_screen, result, run
from writer import MS

FSYNC = "io_schedule __x64_sys_fsync | fsync |"
CALM, HOT = SAMPLES / "lock-calm.data", SAMPLES / "lock-hot.data"


@pytest.fixture
def build(tmp_path):
    """Makes a recording of workers that do `step(thread, number)` after each rest, and its pack."""
    numbers = count()

    def build(step, steps=40, names=("worker-1", "worker-2"), rest=f"{EPOLL} loop", **options):
        (folder := tmp_path / str(next(numbers))).mkdir()
        scene = Scene(folder, **options)
        for thread in map(scene.thread, names):
            for number in range(steps):
                step(thread.runs(0.01).waits(5, rest), number)
        assert run("pack", *scene.save()).status == 0
        return folder / "perf.data"

    return build


def computing(ms, function="parse"):
    return lambda thread, _: thread.runs(ms, f"| | {function} loop")


def gate(limits, *arguments):
    return run("diff", *arguments, "--fail-if-worse", limits)


@pytest.mark.parametrize(
    ("wait", "figure", "named"),
    [
        (f"{MUTEX} cache_get", "lock", "lock wait in cache_get"),
        (f"{FSYNC} commit", "disk", "disk wait in commit"),
        (f"{NAP} pause_ms retry_fetch", "step", "timer in retry_fetch"),
    ],
)
def test_a_new_wait_is_part_of_the_step_even_if_it_is_longer_than_the_rest(
    build, wait, figure, named
):
    old = build(computing(2))
    new = build(lambda thread, _: thread.runs(2, "| | parse loop").waits(9, wait))
    outcome = gate(f"{figure}=50%", old, new)
    assert outcome.status == 1 and f"Worse: worker-*: {figure} rose from" in outcome.err
    assert f"A mean step of worker-* has 9.0 ms more of {named}." in outcome.err
    (pool,) = result("diff", old, new)["pools"]
    assert [round(pool[side]["step_ns"] / MS) for side in ("old", "new")] == [2, 11]
    assert pool["grew"][0]["function"] == named.split()[-1] and pool["new"]["steps"] == 2 * 39
    assert gate("cpu=5%", old, new).status == 0 and gate(f"{figure}=50%", new, old).status == 0


def test_a_sleep_that_looks_like_the_rest_is_part_of_the_step_if_it_is_the_lesser(build):
    """As in a program with no names, where only the outer callers differ."""
    rest = f"{NAP} sleep_ms helper loop"
    old = build(computing(1), rest=rest)
    new = build(lambda t, _: t.runs(1).waits(2, f"{NAP} sleep_ms helper fetch"), rest=rest)
    assert "step rose from 1.0 ms to 3.0 ms" in gate("step=50%", old, new).err


def test_cpu_time_names_the_function_that_grew(build):
    old = build(computing(4))
    new = build(lambda thread, _: thread.runs(4, "| | parse loop").runs(2, "| | validate loop"))
    outcome = gate("cpu=25%,lock=1ms", old, new)
    assert outcome.status == 1 and "2.0 ms more of running in validate." in outcome.err
    assert "lock rose" not in outcome.err and gate("cpu=60%", old, new).status == 0


def test_the_tail_fails_where_the_median_does_not(build):
    old = build(computing(1), 300)
    new = build(lambda thread, n: thread.runs(30 if n % 20 == 7 else 1), 300)
    assert [gate(limit, old, new).status for limit in ("step=10%", "step99=100%")] == [0, 1]


def test_repeated_limits_add_up(build):
    old, new = build(computing(2)), build(computing(6))
    assert gate("disk=50%", old, new, "--fail-if-worse", "step=50%").status == 1


def test_a_function_is_not_named_on_a_few_samples(build):
    new = build(lambda thread, n: thread.runs(3, is_sampled=False).runs(2 * (n == 5), "| | rare"))
    assert "more of running." in gate("cpu=50%", build(computing(1)), new).err


def test_pools_match_whatever_their_numbers(build):
    old, new = build(computing(2)), build(computing(6), names=("worker-7", "worker-8", "worker-9"))
    assert gate("step=50%", old, new).status == 1


def test_a_slight_rise_counts_only_under_a_limit_in_its_own_units(build):
    old, new = build(computing(0.03)), build(computing(0.09))
    outcome = gate("step=50%", old, new)
    assert outcome.status == 0 and re.search("Ignored: worker-.*too slight", outcome.err)
    assert gate("step=20us", old, new).status == 1


def test_a_rise_that_chance_gives_is_ignored(build):
    def scattered(seed):
        rng = random.Random(seed)
        return build(lambda thread, _: thread.runs(rng.expovariate(1 / 3)), 12)

    runs = sorted(
        map(scattered, range(4)), key=lambda p: result("diff", p, p)["pools"][0]["old"]["step_ns"]
    )
    outcome = gate("step=10%", runs[0], runs[-1])
    assert outcome.status == 0 and "within what chance gives" in outcome.err


def test_several_runs_a_side_tell_the_noise(build):
    one, two, three, four, nine = (build(computing(ms)) for ms in (1, 2, 3, 4, 9))
    assert gate("step=20%", two, three).status == 1
    outcome = gate("step=20%", one, two, four, "--vs", two, three, four)
    assert outcome.status == 0 and "(runs differ by 3.0 ms)" in outcome.err
    assert "within the noise between runs" in outcome.err
    assert gate("step=20%", one, one, one, one, nine, "--vs", four, four).status == 1
    (pool,) = result("diff", one, two, "--vs", nine)["pools"]
    assert pool["noise"]["step_ns"] == MS and pool["old"]["steps"] == 4 * 39
    assert "name two recordings" in run("diff", one, two, three).err


def test_the_figures_of_delays_are_judged_so_only_behind_the_flag(build):
    def delayed(ms, **more):
        return build(lambda thread, _: thread.runs(1).is_preempted(ms), **more)

    old, slight, gross = delayed(0.1), delayed(0.15), delayed(30, names=("worker-8",))
    assert gate("max=20%,avg=20%", old, slight).status == 1
    assert gate("max=20%,avg=20%", old, slight, "--robust").status == 0
    assert gate("max=20%", old, gross).status == 2
    assert "Worse: worker-*: max rose" in gate("max=20%", old, gross, "--robust").err


def test_a_limit_on_steps_never_passes_for_want_of_them(build):
    old = build(computing(1))
    for limit, new, reason in (
        ("step=50%", build(computing(1), 3), "No selected thread has 10 steps"),
        ("step99=50%", old, "No selected thread has 100 steps"),
        ("lock=50%", build(computing(1), stacks=False), "lack the stacks"),
    ):
        outcome = gate(limit, old, new)
        assert (outcome.status, outcome.out) == (2, "") and reason in outcome.err
    outcome = gate("step=50%", old, build(computing(400), 3), "--comm", "worker-*")
    assert outcome.status == 2 and "worker-* had 78 steps, and now has 4" in outcome.err


def test_a_lock_that_is_held_for_longer_in_a_real_recording():
    outcome = gate("step=50%", CALM, HOT, "--comm", "worker-*")
    assert outcome.status == 1
    assert re.search(r"lock wait in cache_get and 3.\d ms more of timer in cache_get", outcome.err)


def test_a_differential_flame_graph_is_by_the_second(build, tmp_path):
    old, new = (
        build(computing(4), 20),
        build(computing(4, "validate"), 80, names=("worker-5", "worker-6")),
    )
    lines = run("export", new, "--base", old).out.splitlines()
    weights = {line.rsplit(" ", 2)[0]: [int(n) / 1e9 for n in line.split()[-2:]] for line in lines}
    before, after = weights["worker-*;loop;parse"], weights["worker-*;loop;validate"]
    assert before[1] == after[0] == 0 and before[0] == pytest.approx(after[1], 0.02)
    assert run("export", new, "--base", old, "-o", tmp_path / "change.svg").status == 0
    colours = dict(
        re.findall(
            r'<desc>(\w+)</desc>.*?fill="hsl\((\d+,\d+)', (tmp_path / "change.svg").read_text()
        )
    )
    assert colours["validate"] == "0,85" and colours["epoll_wait"].endswith(",0")


def test_the_screen_opens_on_what_grew():
    async def script(browser):
        texts = [browser.text()]
        for keys in (["3", *["down"] * 6], ["o"], ["tab"], ["/", *"worker-12", "enter"]):
            await browser.pilot.press(*keys)
            texts.append(browser.text())
        return texts

    steps, flame, old, delays, found = compare_on_screen(script, CALM, HOT, "--comm", "worker-*")
    assert re.search(r"worker-\* .*\+4\d.\d ms", steps)
    assert re.search(r"lock wait in cache_get +\S+( ns)? +4\d.\d ms", steps)
    assert "+cache_get" in flame and "-pause" in flame
    assert re.search(r"cache_get: .* → 1\d.\d\d s a second, sleeping", flame)
    assert "Old time" in old and "-pause_ms" in old and "cache_get" not in old
    assert "worker-3" in delays and "worker-3" not in found and "worker-12" in found
    assert all(len(line) <= 80 and not line.endswith("…") for line in steps.splitlines())
