"""No all-clear for what could not be seen, and no advice to record the same again."""

import pytest

import perf_tui
from perf_parsers.perf.abi import TRUNCATED_CHAIN
from scenes import MUTEX, NAP, Scene
from support import DATA, SHOP, browse, result, run
from writer import MS, Writer

OWN_COMMAND = ("perf", "record", "--control=fifo:/tmp/perf-tui-x/control,/tmp/perf-tui-x/acks")


def answer(scene, *options):
    return " ".join(run("diagnose", *(scene.arguments or scene.save()), *options).out.split())


def made_by(scene, *words):
    writer = scene.writer
    writer.features[11] = writer.pack("I", len(words)) + b"".join(map(writer.text, words))
    return scene


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    scene.thread("calm").ticks_until(400)
    return scene


def test_what_was_seen_in_full_gets_the_all_clear(scene):
    brief = scene.thread("brief", start=50).runs(5).leaves("X")
    scene.more.append((brief.now - 0.1, lambda time: scene.writer.exit(time, brief.tid)))
    assert scene.result("diagnose")["not_judged"] == []
    assert answer(scene).startswith("Nothing stalled")


@pytest.mark.parametrize(
    ("stack", "reason"),
    [
        ("", "no stacks"),
        ("futex_wait __x64_sys_futex | __syscall_cp |", "did not unwind"),
        ("futex_wait __x64_sys_futex | __syscall_cp | 0xdead", "did not unwind"),
        (
            f"do_epoll_wait | epoll_wait | uv__io_poll {TRUNCATED_CHAIN % 2**64:#x}",
            "did not unwind",
        ),
    ],
)
def test_a_spell_of_waits_without_callers_is_not_judged(scene, stack, reason):
    for name in ("worker-1", "worker-2"):
        scene.thread(name).ticks_until(200, stack).ticks_until(400)
    (entry,) = scene.result("diagnose")["not_judged"]
    assert (entry["comm"], entry["threads"]) == ("worker-*", 2) and reason in entry["reason"]
    said = answer(scene)
    assert said.startswith("Not judged: 2 of 3 threads") and "worker-* (2 threads)" in said
    assert "Nothing stalled" not in said
    assert answer(scene, "--comm", "calm").startswith("Nothing stalled")
    assert scene.result("diagnose", "--time", "10.25,10.39")["not_judged"] == []


def test_an_all_clear_says_what_time_it_is_for(scene):
    assert "or more in the last 100.0 ms." in answer(scene, "--window", "100ms")
    assert "or more in the selected time." in answer(scene, "--time", "10.1,10.3")


def test_one_brief_wait_without_a_stack_hides_nothing(scene):
    scene.thread("worker").ticks_until(100).runs(1).waits(4, "").ticks_until(400)
    assert scene.result("diagnose")["not_judged"] == []


def test_a_thread_with_too_few_waits_is_not_judged(scene):
    scene.thread("batch").runs(300).waits(50, f"{NAP} main").runs(40)
    (entry,) = scene.result("diagnose")["not_judged"]
    assert entry["comm"] == "batch" and "too few waits" in entry["reason"]
    assert answer(scene, "--comm", "batch").startswith("Not judged: the one thread (too few waits)")


def test_a_selected_thread_that_never_ran_may_be_stuck(scene):
    scene.writer.comm(101, "stuck", pid=100)
    (entry,) = scene.result("diagnose", "--pid", 100)["not_judged"]
    assert entry["comm"] == "stuck" and answer(scene, "--pid", 100).startswith("Not judged: 1 of 2")


def test_beside_a_finding_it_comes_after(scene):
    scene.thread("game").ticks_until(100).runs(200).ticks_until(400)
    scene.thread("blind").ticks_until(400, "")
    said = answer(scene)
    assert said.startswith("1. game stalled") and "Not judged: blind, as waits have no" in said

    async def stalls(browser):
        await browser.press("3")
        return browser.text()

    assert "Not judged: 1 of 3 threads (waits without stacks)." in browse(stalls, *scene.arguments)


def test_every_face_says_it(scene):
    scene.thread("blind").ticks_until(400, "")
    path, _, kallsyms = arguments = scene.save()

    async def header(browser):
        return browser.text("header")

    outcome = run("diagnose", *arguments, "--csv")
    page = scene.folder / "page.html"
    texts = [run("diagnose", *arguments, "--markdown", "--html", page).out, page.read_text()]
    texts += [outcome.err, run(*arguments).out, browse(header, *arguments)]
    texts += [run("sql", "FROM findings", *arguments).err]
    texts += [" ".join(perf_tui.open(path, kallsyms=kallsyms).hints("findings"))]
    assert all("Not judged" in text and "Nothing stalled" not in text for text in texts)


def test_a_recording_that_cannot_show_stalls_has_an_entry(tmp_path):
    assert result("diagnose", DATA / "plain.data")["not_judged"]
    (path := tmp_path / "torn.data").write_bytes(SHOP.read_bytes()[:3000])
    assert "only a part" in result("diagnose", path)["not_judged"][0]["reason"]


def everything_advised(scene):
    commands = ("diagnose", "explain", "locks", "report", "latency")
    return " ".join(str(scene.result(command)) for command in commands)


@pytest.mark.parametrize(
    "stall",
    [
        lambda victim: victim.waits(300, f"{MUTEX} get", None),
        lambda victim: victim.runs(300, is_sampled=False),
        lambda victim: victim.is_preempted(300),
    ],
    ids=["no wake-up", "no sample", "nobody on the CPU"],
)
def test_a_default_recording_is_not_told_to_record_by_default(scene, stall):
    stall(made_by(scene, *OWN_COMMAND).thread("victim").ticks_until(100).runs(1)).ticks_until(600)
    assert scene.findings() and "perf-tui record -- " not in everything_advised(scene)
    assert "Next:" not in answer(scene) or scene.finding()["advice"]


def test_a_light_recording_is_told_what_to_leave_out(tmp_path):
    scene = made_by(Scene(tmp_path, stacks=False), *OWN_COMMAND)
    scene.thread("calm").ticks_until(400)
    advised = everything_advised(scene)
    assert "without --light" in advised and "perf-tui record -- " not in advised


def test_events_that_were_asked_for_are_not_advised_again(tmp_path):
    scene = Scene(tmp_path, more=("sys_enter_futex", "sys_exit_futex"))
    scene.thread("calm").ticks_until(400)
    assert "--with locks" not in everything_advised(scene)


@pytest.mark.parametrize(("given", "advised"), [("8M", "64M"), ("64M", "256M"), ("32768", "512M")])
def test_advised_buffers_are_larger_than_those_that_overflowed(tmp_path, given, advised):
    writer = Writer(command=("perf", "record", "-m", given))
    writer.switch(MS, 0, 0, "R", 5)
    writer.lost(2 * MS, 0)
    assert result("info", writer.save(tmp_path / "perf.data"))["hints"][0].endswith(f"-m {advised}")


def test_a_recording_that_took_no_sample_is_not_told_to_add_samples(tmp_path):
    writer = Writer()
    writer.event()
    writer.switch(MS, 0, 0, "R", 5)
    hints = " ".join(result("report", writer.save(tmp_path / "perf.data"))["hints"])
    assert "raise the rate" in hints and "perf record -g --switch-events" not in hints
