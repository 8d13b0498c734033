"""What the browser draws."""

import asyncio
import random
import re

import pytest
from rich.cells import cell_len

from perf_tui.analysis.sched.diff import compare
from perf_tui.analysis.selection import Selection
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from perf_tui.ui.diff_app import DiffApp
from perf_tui.ui.looks import Looks
from scenes import Scene
from support import DATA, SAMPLES, SHOP, Browser, browse
from writer import MS, Writer

VERDICT = (
    "audio woke at 60.291506 and waited 120.3 ms for CPU 1; "
    "reindex (real-time) held it, in rebuild_index."
)
KEYS = [
    *"123456789MdewvcnpfxgsSazEoTFJKmPbByY+-0hlHL?/t",
    *["enter", "escape", "down", "down", "up", "pagedown", "end", "home", "tab", "space", "enter"],
]


def screens(steps, *arguments, size=(80, 24), panels=()):
    """The screen at the start, and after each step's keys."""

    async def script(browser):
        seen = [browser.text(*panels)]
        for keys in steps:
            await browser.press(*keys.split())
            seen.append(browser.text(*panels))
        return seen

    return browse(script, *(arguments or [SHOP]), size=size)


def words(screen):
    return " ".join(screen.split())


def lines_of(screen, name):
    return [line for line in screen.splitlines() if line[1:].startswith(name + " ")]


def chosen(screen):
    return next(line[1:] for line in screen.splitlines() if line.startswith("▶"))


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_the_first_screen_has_the_three_widgets(size):
    (screen,) = screens([], size=size)
    lines = screen.splitlines()
    assert len(lines) == size[1] and max(map(cell_len, lines)) <= size[0]
    assert "(92% offcpu)" in lines[0] and "▆" in lines[1] and "compress_block" in screen
    assert chosen(screen).startswith("audio") and "120.3 ms" in chosen(screen)
    audio, compress = lines_of(screen, "audio")[1], lines_of(screen, "compress-0")[1]
    assert lines_of(screen, " ↳ switches")[0].count("▽") > 10 and "▒" in audio
    assert compress.count("▃") > 30 and "▼" in compress and "▽" not in compress


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_the_first_screen_leads_with_the_top_finding(size):
    first, opened, back = screens(["d", "escape"], size=size)
    header = words(first.partition("1 Threads")[0])
    assert "client stalled for 191.1 ms" in header
    assert "auditor, which slept on a timer in update_ledger." in header
    assert "why client stalled" in opened and "Next: Release the lock" in opened
    assert back == first


def test_the_finding_follows_the_selection_and_an_empty_one_says_so():
    assert "audio stalled for 121.3 ms" in screens([], SHOP, "--comm", "audio")[0]
    assert "Nothing stalled" in screens([], SHOP, "--comm", "journal")[0]
    (empty,) = screens([], SHOP, "--comm", "nobody")
    assert "No thread matches the selection" in empty and "has no samples" not in empty


def test_e_explains_a_threads_worst_stall_of_any_kind_or_the_run_under_the_cursor(tmp_path):
    scene = Scene(tmp_path)
    scene.thread("game").ticks_until(100).runs(300, "| | load_level").ticks_until(500)
    steps = ["e", "escape t 1 0 . 0 5 0 5 enter e"]
    _, worst, usual = map(words, screens(steps, *scene.save()))
    assert "game stalled for 301.0 ms at 10.100000: it was busy in load_level." in worst
    assert "game took 1.0 ms from 10.050009 for a step that usually takes 1.0 ms" in usual


def test_the_stalls_view_still_lists_each_kind_of_wait():
    _, delays, sleeps = screens(["3 g", "g g g"])
    assert re.search(r"120.3 ms +audio", chosen(delays))
    assert re.search(r"191.3 ms +client .* unusual sleep", chosen(sleeps))


def test_a_finding_appears_while_the_file_grows(tmp_path):
    scene = Scene(tmp_path)
    scene.thread("game").ticks_until(1000).runs(300, "| | load_level").ticks_until(2500)
    path, *options = scene.save()
    whole = scene.writer.file(finished=False)
    path.write_bytes(whole[: len(whole) // 4])

    async def script(browser):
        await browser.until(lambda: "Not judged: the one thread" in words(browser.text("header")))
        with path.open("ab") as file:
            file.write(whole[len(whole) // 4 :])
        await browser.until(lambda: "game stalled for 301.0 ms" in browser.text("header"))

    browse(script, path, *options, settle=False)


def test_one_key_explains_and_one_zooms_to_the_worst_wait():
    first, explained, back, zoomed = screens(["e", "escape", "w"])
    assert VERDICT in words(explained) and "real-time 50" in explained
    assert back == first
    assert "▒" * 25 in lines_of(zoomed, "audio")[1]


def test_drilling_from_a_thread_to_its_wait_and_back():
    first, thread, interval, thread_again, first_again = screens(
        ["enter", "enter", "escape", "escape"]
    )
    assert sum(
        map(float, re.findall(r"(\d+\.\d)% (?:running|preempted|woken|sleeping)\b", thread))
    ) == pytest.approx(100)
    assert "154× a timer" in thread and re.search(r"120.3 ms reindex", thread)
    assert "▒" * 25 in interval and "do_nanosleep" in interval and "__schedule" not in interval
    assert (thread_again, first_again) == (thread, first)


def test_stalls_lead_from_client_to_auditor():
    _, ranked, path, hop, back = screens(["3", "enter", "down enter", "escape"])
    assert re.search(r"191.1 ms +1 client +asleep +auditor in update_ledger", chosen(ranked))
    assert "waited for frontend → store → auditor, which slept on a timer" in words(path)
    assert all(lines_of(path, name) for name in ("client", "frontend", "store", "auditor"))
    assert "why frontend waited" in hop and "why client stalled" in back


def test_sorting_searching_and_grouping():
    _, reverse, found, cleared, grouped, members = screens(
        ["S", "S / c o m p r enter", "escape", "g", "enter"], panels=["page"]
    )
    assert "Max delay▲" in reverse and "audio" not in reverse
    assert [line[1:11] for line in found.splitlines()[1:] if line] == ["compress-0", "compress-1"]
    assert "audio" in cleared
    assert re.match(r"scenes +240 +12 ", chosen(grouped))
    assert "polite" in members


def test_the_title_and_table_follow_a_range_until_it_is_cleared():
    first, ranged, cleared = screens(["v l l l l v", "x"])
    assert "Selected: 60.35" in ranged and ranged.splitlines()[0] != first.splitlines()[0]
    assert "199.7 ms" in first and "199.7 ms" not in ranged
    assert cleared.splitlines()[:11] == first.splitlines()[:11]


def test_stepping_from_switch_to_switch_and_going_to_a_time():
    _, running, asleep, typed = screens(["n", "n", "t 6 0 . 3 enter"], panels=["footer"])
    assert "audio was running on CPU 1 for 982.6 µs from 60.411776, then yielded" in words(running)
    assert "audio slept for" in asleep
    assert VERDICT in words(typed)


def test_functions_expand_and_the_event_can_be_changed():
    _, listed, expanded, other = screens(["2 / m i x enter", "enter", "escape E"])
    assert "mix_samples" in chosen(listed)
    assert re.search(r"callers.*\n.* audio .*\n.*start_thread", expanded)
    assert "sched:sched_switch" in other.splitlines()[0]


def test_the_flame_graph_zooms_and_searches():
    _, whole, found = screens(["6 g", "/ r e b u i l d enter"], size=(160, 50))
    assert "Time on the CPU" in whole and "▏compress_block" in whole
    assert re.search(r"3\.\d% of all has 'rebuild'", found)


def test_cpus_and_events_share_the_timelines_cursor():
    _, cpus, events, found, back = screens(
        ["w 4 down", "5", "/ n e x t _ p i d = 2 4 6 enter", "1"]
    )
    assert "reindex" in lines_of(cpus, "CPU 1")[0] and "CPU 1 ran reindex, with 1 queued" in words(
        cpus
    )
    assert chosen(events).startswith("60.35")
    assert chosen(found).startswith("60.411776")
    assert "audio was running on CPU 1" in words(back)


def test_interrupt_time_shows_on_its_cpu(tmp_path):
    w = Writer(("sched_switch", "softirq_entry", "softirq_exit"))
    w.switch(1 * MS, 0, 0, "R", 5)
    w.tracepoint("softirq_entry", 2 * MS, 0, 5, 3)
    w.tracepoint("softirq_exit", 4 * MS, 0, 5, 3)
    w.switch(11 * MS, 0, 5, "S", 0)
    _, cpus = screens(["4"], w.save(tmp_path / "perf.data"))
    assert re.search(r"Irqs .*\n▶ +0 +100.0% .* 20.0% ", cpus) and "↳ irq time" in cpus
    assert "2.0 ms in softirqs" in words(cpus)


@pytest.mark.parametrize(
    ("name", "row", "next_cut"), [("branches", "COND", "sleeper"), ("memory", "L2 hit", "Function")]
)
def test_hardware_views_appear_and_drill_down(name, row, next_cut):
    _, view, narrowed = screens(["8", "enter"], SAMPLES / f"{name}.data")
    assert row in chosen(view) and next_cut in narrowed
    tabs = screens([], panels=["header"])[0].splitlines()[-1]
    assert "Branches" not in tabs and "Memory" not in tabs


def test_samples_alone_open_on_functions_and_empty_views_give_their_hint():
    first, threads = screens(["1"], DATA / "plain.data")
    assert "Children" in first and "--switch-events" in threads


@pytest.mark.parametrize(
    ("width", "title"),
    [
        (
            100,
            "Samples: 24 of 'task-clock:ppp', 15 of 'offcpu', "
            "Event count: ~9150831908 (73% offcpu)",
        ),
        (80, "Samples: 24 of 'task-clock:ppp', 15 of 'offcpu' (73% offcpu)"),
        (20, " (73% offcpu)"),
    ],
)
def test_the_percentage_never_gives_way(width, title):
    assert title in screens([], SAMPLES / "rfc-offcpu.data", size=(width, 24))[0].splitlines()[0]


def test_hostile_names_stay_text_in_every_view():
    seen = screens(list("2345671"), SAMPLES / "names.data", size=(160, 90))
    for name in (
        "[bold]x[/red]",
        "\\x1b[2J",
        "two\\nlines",
        "日本語",
        "=SUM(A1)",
        '<b>&"q",',
        '""',
    ):
        assert name in seen[0]
    for screen in seen:
        assert len(screen.split("\n")) == 90
        assert all(line.isprintable() and cell_len(line) <= 160 for line in screen.split("\n"))


def test_help_the_palette_and_the_mouse():
    async def script(browser):
        await browser.press("?")
        assert "Open the thread" in browser.text()
        await browser.press("escape", "ctrl+p", *"Stalls")
        await browser.until(
            lambda: browser.app.screen.query_one("CommandList").highlighted is not None
        )
        await browser.pilot.pause(0.3)
        await browser.press("enter")
        await browser.until(lambda: "Culprit" in browser.text())
        await browser.pilot.click("#header", offset=(3, 3))
        await browser.pilot.click("#page", offset=(5, 2))
        await browser.settle()
        assert chosen(browser.text()).startswith("compress-0")

    browse(script, SHOP)


def test_ascii_without_colour_in_a_light_theme(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")

    async def script(browser):
        panel = browser.app.panels["timeline"]
        strips = panel.render_lines(panel.size.region)
        assert all(strip.text.isascii() for strip in strips)
        assert strips[2].text.count("v") > 30 and strips[4].text.count("V") > 30
        colours = {segment.style.color for strip in strips for segment in strip}
        assert all(colour is None or colour.is_default for colour in colours)

    browse(script, SHOP, "--ascii", "--theme", "light")


def test_the_diff_screen():
    old, new = (load(str(path), LoadOptions()) for path in (SAMPLES / "shop-calm.data", SHOP))

    async def drive():
        app = DiffApp(compare((old, Selection()), (new, Selection())), ["old", "new"], Looks())
        async with app.run_test(size=(80, 24)) as pilot:
            await pilot.pause()
            first = Browser(app, pilot).text()
            await pilot.press(*"/polite", "enter", "s")
            return first, Browser(app, pilot).text()

    first, found = asyncio.run(drive())
    assert re.match(r"audio .*\+115.3 ms", chosen(first)) and "old time" in first
    assert chosen(found).startswith("polite") and "audio" not in found


async def mash(browser, seed, count):
    rng, app = random.Random(seed), browser.app
    for step in range(count):
        key = rng.choice(KEYS)
        if key in "/t":
            await browser.pilot.press(
                key, *rng.choice(["a", "60.3", "1", "[x", "cpu<1,", "!x=*"]), "enter"
            )
        elif step % 25 == 0:
            await browser.pilot.resize_terminal(
                rng.choice([1, 12, 40, 80, 200]), rng.choice([1, 6, 17, 24, 60])
            )
        elif step % 7 == 0 and (lines := rng.choice(list(app.panels.values())).lines):
            rng.choice(lines).click(rng.randrange(app.size.width))
            app.redraw()
        else:
            app.press(key)
        if step % 2:
            await browser.until(lambda: app.is_settled)
        assert sum(len(panel.lines) for panel in app.panels.values()) >= min(app.size.height, 1)


@pytest.mark.parametrize(
    "path",
    sorted([*SAMPLES.glob("*.data"), DATA / "per-thread.data", DATA / "lost.data"]),
    ids=lambda path: path.stem,
)
def test_random_keys_clicks_and_resizes(path, monkeypatch):
    monkeypatch.setattr(
        "perf_tui.ui.app.BrowserApp.exit", lambda *_: None
    )  # a click can land on "quit"
    browse(lambda browser: mash(browser, path.name, 120), path)
