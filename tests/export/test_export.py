import json
import shutil
from collections import Counter, defaultdict
from xml.etree import ElementTree

import pytest

from code_support import (
    BASE,
    PID,
    TEXT,
    elf_file,
    own_cache,  # noqa: F401
    put,
    sampler,
)
from support import SAMPLES, SHOP, run
from writer import MS, USER, Writer

NAMES = SAMPLES / "names.data"
SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "]]></desc><script>a;b\x1b\n&é"


def exported(*arguments):
    outcome = run("export", *arguments)
    assert outcome.status == 0, outcome.err
    return outcome.out


@pytest.fixture
def hostile(tmp_path):
    symbols = [(HOSTILE, TEXT, 0x10), ("main", TEXT + 0x10, 0x10)]
    writer = sampler(put(tmp_path / "app", elf_file(symbols)))
    for time, (offset, period) in enumerate([(0, 5), (4, 7), (0x40, 1), (0x50, 3)], 1000):
        ip = BASE + TEXT + offset
        writer.sample(0, time, PID, ip=ip, period=period, chain=(USER, ip, BASE + TEXT + 0x18))
    return writer.save(tmp_path / "perf.data")


def test_folded_stacks(hostile):
    assert exported(hostile).splitlines() == [
        "app;main;[app] 4",
        r"app;main;]]></desc><script>a\x3bb\x1b\n&é 12",
    ]


def test_folded_stacks_follow_the_selection():
    def total(*arguments):
        lines = exported(SHOP, "--comm", "audio", *arguments).splitlines()
        # The thread has its program's name until it renames itself.
        assert {line.partition(";")[0] for line in lines} - {"scenes"} == {"audio"}
        return sum(int(line.rpartition(" ")[2]) for line in lines)

    assert total("--only", "on") + total("--only", "off") == total()


def test_names_stay_text_in_the_flame_graph(hostile):
    text = exported(hostile, "--format", "svg")
    root = ElementTree.fromstring(text)
    assert text.isascii()
    assert len(list(root.iter(SVG + "script"))) == 1
    widths = {g.findtext(SVG + "desc"): float(g.get("data-w")) for g in root.iter(SVG + "g")}
    shown = r"]]></desc><script>a;b\x1b\n&é"
    assert widths == {"all": 1, "app": 1, "main": 1, shown: 0.75, "[app]": 0.25}


def test_hostile_thread_names_in_every_format():
    assert all(line.isprintable() for line in exported(NAMES).split("\n"))
    root = ElementTree.fromstring(exported(NAMES, "--format", "svg"))
    assert '<b>&"q",' in {each.text for each in root.iter(SVG + "desc")}
    events = json.loads(exported(NAMES, "--format", "chrome"))["traceEvents"]
    assert '<b>&"q",' in {event["args"]["name"] for event in events if event["ph"] == "M"}


def test_a_trace_has_states_and_an_arrow(tmp_path):
    writer = Writer()
    writer.switch(1 * MS, 0, 0, "R", 10)
    writer.switch(1 * MS, 1, 0, "R", 11)
    writer.switch(2 * MS, 1, 11, "S", 0)
    writer.wake(5 * MS, 0, 10, 11, 1)
    writer.switch(6 * MS, 1, 0, "R", 11)
    writer.switch(9 * MS, 0, 10, "S", 0)
    path = writer.save(tmp_path / "perf.data")
    events = json.loads(exported(path, "--format", "chrome"))["traceEvents"]
    slices = [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X" and e["tid"] == 11]
    assert slices == [
        ("running", 1000, 1000),
        ("sleeping", 2000, 3000),
        ("woken", 5000, 1000),
        ("running", 6000, 3000),
    ]
    assert [(e["ph"], e["tid"]) for e in events if e["ph"] in "sf"] == [("s", 10), ("f", 11)]


@pytest.mark.parametrize("arguments", [(), ("--cpu", "1,2")])
def test_every_arrow_ends_in_slices(arguments):
    events = json.loads(exported(SHOP, "--format", "chrome", *arguments))["traceEvents"]
    slices, ends = defaultdict(list), [event for event in events if event["ph"] in "sf"]
    for event in events:
        if event["ph"] == "X":
            slices[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert set(Counter(end["id"] for end in ends).values()) == {2}
    for end in ends:
        assert any(first <= end["ts"] <= last for first, last in slices[end["tid"]])


def test_a_recording_is_never_overwritten(tmp_path):
    path = shutil.copy(NAMES, tmp_path)
    assert "will not be overwritten" in run("export", path, "-o", path).err
    assert (tmp_path / NAMES.name).read_bytes() == NAMES.read_bytes()


def test_slices_keep_their_nanoseconds_after_a_year_of_uptime(tmp_path):
    writer, start = Writer(), 400 * 86_400 * 10**9 + 123_456_789
    for turn in range(200):
        writer.switch(start + 1001 * turn, 0, 10 + turn % 2, "R", 11 - turn % 2)
    trace = json.loads(exported(writer.save(tmp_path / "perf.data"), "--format", "chrome"))
    slices = [e for e in trace["traceEvents"] if e["ph"] == "X" and e["tid"] == 10]
    starts = [trace["otherData"]["origin_ns"] + round(e["ts"] * 1000) for e in slices]
    assert starts == [start + 1001 * turn for turn in range(199)]
    assert {round(e["dur"] * 1000) for e in slices} == {1001}
