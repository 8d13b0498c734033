"""Pins, bookmarks, the measure, filters, and copying."""

import re
import shlex

import pytest

from families.test_locks import take_turns
from families.test_spans import slow_request
from scenes import Scene
from support import SAMPLES, SHOP, browse
from ui.test_browser import chosen, lines_of, screens, words


def typed(text):
    return " ".join("space" if letter == " " else letter for letter in text)


def copied(keys, *arguments, size=(120, 40)):
    """The clipboard, and the screen without the message about it."""

    async def script(browser):
        await browser.press(*keys.split())
        return browser.app.clipboard, browser.text("header", "page", "timeline")

    return browse(script, *(arguments or [SHOP]), size=size)


def test_a_pinned_thread_stays_on_top_of_the_table_and_of_every_timeline():
    _, pinned, scrolled, stalls, unpinned = screens(["j j j P", "end", "3", "1 home P"])
    assert chosen(pinned).startswith("• polite") and pinned.index("polite") < pinned.index("audio")
    assert "•polite" in scrolled and "•polite" in stalls
    assert "•" not in unpinned and unpinned.index("audio") < unpinned.index("polite")


def test_a_bookmark_is_on_the_ruler_and_brings_back_its_thread_and_zoom():
    steps = ["j w b", "0 k t 5 9 . 5 enter b", "B", "b"]
    _, first, second, back, removed = screens(steps)
    assert "Bookmark A is at 60.33" in first and re.search(r"wide.*B─.*A", second)
    assert chosen(back).startswith("compress-0") and re.search(r"\d+\.\d ms wide", first)[0] in back
    assert "A" not in next(line for line in removed.splitlines() if "wide" in line)


def test_the_measure_follows_the_cursor_and_filters_nothing():
    first, moving, fixed, gone = screens(["p m n", "m l l l", "escape"])
    assert "from 60.279" in moving or "from 60.28" in moving
    length = re.search(r"(\S+ ms), from \S+ to 60.411776", moving)[1]
    assert re.search(rf"├━*┤ {length}", moving) and re.search(rf"├━*┤ {length}", fixed)
    assert fixed.splitlines()[:11] == first.splitlines()[:11] and "├" not in gone


def test_the_filter_language_works_on_threads_stalls_and_events():
    _, either, both, unknown, stalls, events = screens(
        [
            f"/ {typed('audio,polite')} enter",
            f"/ ctrl+u {typed('cpu=2 max>13ms')} enter",
            f"/ ctrl+u {typed('size>1')} enter",
            f"3 / {typed('reindex,nobody')} enter",
            f"5 / {typed('prio<100 cpu=1')} enter",
        ],
        panels=["page", "footer"],
    )
    assert re.findall(r"^.([a-z]\S+) +2\d\d", either, re.MULTILINE) == ["audio", "polite"]
    assert re.findall(r"^.([a-z]\S+) +2\d\d", both, re.MULTILINE) == ["compress-0", "compress-1"]
    assert "The fields are tid, pid, comm" in unknown
    assert "audio" in chosen(stalls) and not lines_of(stalls, "191.1")
    assert re.search(r"prio=(0|49) ", words(events))


def test_y_copies_the_finding_on_screen():
    assert re.fullmatch(r"client stalled for 191.1 ms .* Next: Release the lock .*", copied("y")[0])
    assert copied("e y")[0].startswith("audio woke at 60.291506")
    assert copied("3 j y")[0].startswith("audio stalled for 121.3 ms")


def assert_reopens(keys, *arguments):
    command, screen = copied(f"{keys} Y", *arguments)
    program, *words = shlex.split(command)

    async def script(browser):
        await browser.until(lambda: browser.app._reopening is None)
        await browser.press("Y")
        return browser.app.clipboard, browser.text("header", "page", "timeline")

    assert program == "perf-tui" and browse(script, *words, size=(120, 40)) == (command, screen)


@pytest.mark.parametrize(
    "keys",
    [
        "",
        f"s S g g j j P / {typed('o,p')} enter + + l b l l m l l m",
        "v L v j f",
        "j j enter j",
        "d j",
        "j e",
        "w e",
        "n e",
        "w c",
        "g enter j",
        "2 g s j j",
        "2 / m i x enter a",
        "3 g j",
        "4 j + + g",
        "5 j j j",
        "6 g j l j enter j",
        "M g j j n",
    ],
)
def test_the_copied_command_reopens_the_very_view(keys):
    assert_reopens(keys)


def test_so_it_does_for_locks_spans_and_hardware(tmp_path):
    for name in ("locks", "spans"):
        (tmp_path / name).mkdir()
    assert_reopens("8 enter j", *take_turns(Scene(tmp_path / "locks")).save())
    assert_reopens("9 e", *slow_request(tmp_path / "spans").save())
    assert_reopens("8 g j enter", SAMPLES / "branches.data")


def test_recorded_names_stay_text_in_a_copied_command():
    command, _ = copied(f"/ {typed('$(x);')} enter Y", SAMPLES / "names.data", "--comm", "*\x1b*")
    assert "--grep=$(x);" in shlex.split(command) and command.isprintable()


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("nothing", "has no view 'nothing'"),
        ("threads,open=thread,tid=7777", "there is no thread 7777"),
        ("threads,at=soon", "'soon' is not a time"),
        ("heat,of=x,length=y,sort=z,later=1", "2,248 delays"),
    ],
)
def test_a_view_that_cannot_be_had_says_why(view, message):
    assert message in words(screens([], SHOP, "--view", view)[0])
