"""The filter language, through `--grep`."""

import pytest

from perf_tui.analysis.filtering import text_filter
from perf_tui.present.diff import rise_text
from support import SHOP, result, run


def threads(query):
    return sorted(row["comm"] for row in result("latency", SHOP, "--grep", query)["threads"])


def events(query):
    return result("events", SHOP, "--time", "60.2,60.5", "--grep", query)["events"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("audio,POLITE", ["audio", "polite"]),
        ("audio , polite", ["audio", "polite"]),
        ("compress !-0", ["compress-1"]),
        ("246,251", ["audio", "compress-0"]),
        ("comm=compress-* tid!=251", ["compress-1"]),
        ("prio<20 cpu=1", ["migration/1"]),
        ("max > 13.5ms", ["audio", "compress-0"]),
        ("max>=0.1s prio<", ["audio"]),
        ("pid=240 yields=0 preempts>400", ["polite"]),
        ("real-time cpu=1", ["migration/1"]),
        ("real-time 99 cpu=1", ["migration/1"]),
        ("nice 0 tid=246,109", ["audio"]),
        ("cpu=x", []),
        ("yield>150 policy!=rt", ["audio", "client"]),
    ],
)
def test_threads(query, expected):
    assert threads(query) == expected


def test_events_meet_every_term_and_any_alternative():
    found = events("next_prio<100 cpu=1,3")
    assert found and all(row["cpu"] in (1, 3) and row["fields"]["next_prio"] < 100 for row in found)
    assert len(events("thread=audio,polite")) == len(events("thread=audio") + events("tid=248"))
    (late,) = events("delay>100ms")
    assert (late["comm"], late["delay_ns"] // 10**5) == ("audio", 1202)


def test_an_event_goes_by_its_bare_name_and_a_fruitless_filter_says_why():
    assert events("event=sched_switch") == events("event=sched:sched_switch") != []
    assert "The fields are thread, tid" in run("events", SHOP, "--grep", "bogus=1").err
    assert "a time such as 5ms" in result("latency", SHOP, "--grep", "max>5xs")["hints"][0]


def test_a_phrase_and_a_tracepoints_own_field_keep_their_meaning():
    assert {row["switch"] for row in events("OUT preempt")} == {"OUT preempt"}
    assert {row["fields"]["pid"] for row in events("pid=246")} == {246}
    assert {row["fields"]["next_comm"] for row in events("next_comm=audio")} == {"audio"}


def test_a_name_with_the_languages_own_signs_is_found_as_it_is():
    assert text_filter("map<int, bool>")("std::map<int, bool>::at")
    assert text_filter("operator!=")("operator!=") and not text_filter("!at")("at")


def test_a_rise_that_rounds_to_nothing_has_no_sign():
    class Pair:
        old = new = True

        def rise(self, _):
            return -0.2

    assert (rise_text(Pair(), "offcpu"), rise_text(Pair(), "switches")) == ("0%", "-0.2")
