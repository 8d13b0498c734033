"""Silence is no evidence: cut files, pauses, attaches, and threads that end without a switch."""

import os
import random
from collections import defaultdict

import pytest

from index.test_index_properties import shown_delays, true_delays
from index.test_states import CONTEXT_SWITCH, rows, states, switch_records  # noqa: F401
from loading.test_live import following, until
from perf_parsers.perf import abi
from perf_parsers.perf.details import GONE
from perf_parsers.perf.header import read_header
from perf_parsers.perf.stream import zstd_module
from perf_tui.analysis.events.listing import EventList
from perf_tui.analysis.selection import Selection
from perf_tui.errors import UserError
from perf_tui.loading.feed import Step
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.loader import load
from perf_tui.loading.options import Detail, Follow, LoadOptions, Phase
from perf_tui.loading.piece_reader import PieceReader
from perf_tui.sources.files import File
from schedules import simulate, write
from snapshots import lives_of, rows_of
from support import DATA, SHOP, result, run, threads
from writer import MS, Writer

REPORTS = DATA / "reports"
REAL = [SHOP, *(DATA / f"{name}.data" for name in ("lost", "shop-cpu-wide", "shop-pipe-zstd"))]
REAL += [DATA / f"{name}.data" for name in ("killed-6.12", "overwrite", "shop-switch")]
REAL += [REPORTS / "control-pause.data"]
ENABLE_ON_EXEC = 12


def longest_waits(snapshot):
    found = defaultdict(int)
    for row in rows_of(snapshot):
        waits = row["delay_max_ns"] or 0, row["open_wait_ns"] or 0
        found[row["tid"]] = max(found[row["tid"]], *waits)
    return found


def assert_no_longer(part, whole):
    assert [tid for tid, wait in longest_waits(part).items() if wait > whole[tid]] == []


@pytest.mark.parametrize("path", REAL, ids=lambda path: path.stem)
def test_no_prefix_shows_a_longer_wait_than_the_whole(tmp_path, path):
    data, options, cut = path.read_bytes(), LoadOptions(Detail.SCHEDULE), tmp_path / "perf.data"
    whole, rng, opened = longest_waits(load(str(path), options)), random.Random(1), 0
    for _ in range(20):
        cut.write_bytes(data[: rng.randrange(len(data))])
        try:
            part = load(str(cut), options)
        except UserError:  # within its header
            continue
        opened += 1
        assert_no_longer(part, whole)
    assert opened > 10


@pytest.mark.parametrize("seed", range(12))
def test_a_cut_keeps_earlier_delays_and_invents_none(tmp_path, seed):
    events = simulate(seed)
    writer = write(events, cpus=3)
    data = [writer.file(), writer.file(finished=False), writer.pipe()][seed % 3]
    (tmp_path / "perf.data").write_bytes(data[: len(data) * (4 + seed % 4) // 10])
    shown = shown_delays(load(str(tmp_path / "perf.data"), LoadOptions()))
    assert len(true_delays(events)) // 8 < len(shown) and shown <= true_delays(events)


@pytest.mark.parametrize("chunks", [1, 3, 6, 9])
def test_no_stopped_load_shows_a_longer_wait_than_the_whole(monkeypatch, chunks):
    whole, read_chunk = longest_waits(load(str(SHOP), LoadOptions())), PieceReader._read_chunk

    def failing(reader, stream, track):
        if track.offset > chunks * 100_000:
            os.dup2(folder := os.open("/", os.O_RDONLY), track.file.descriptor)  # reads now fail
            os.close(folder)
        return read_chunk(reader, stream, track)

    monkeypatch.setattr(PieceReader, "_read_chunk", failing)
    part = load(str(SHOP), LoadOptions(chunk_bytes=100_000))
    assert part.recording.diagnostics.is_abandoned and not part.recording.complete
    assert_no_longer(part, whole)


def test_a_cut_file_has_no_stall_with_a_cause_and_says_what_is_unknown(tmp_path):
    (path := tmp_path / "perf.data").write_bytes(SHOP.read_bytes()[:400_000])
    explained = result("explain", path, "--kind", "all")
    assert max(stall["duration_ns"] for stall in result("explain", path)["stalls"]) < 15 * MS
    assert any("may lack some CPUs' events" in hint for hint in explained["hints"])
    assert result("diagnose", path)["findings"] == []
    assert run("diagnose", path).out.startswith("Not judged: only a part of the recording could")


def test_the_unknown_end_of_a_cut_file_is_no_stall_of_a_busy_thread(tmp_path):
    writer = Writer(cpus=2)
    for turn in range(4000):
        leaving, entering = 10 + turn % 2, 11 - turn % 2
        writer.wake((turn + 1) * 100_000, 0, leaving, entering)
        writer.switch((turn + 1) * 100_000 + 9, 0, leaving, "S", entering)
        if turn in (500, 1000):
            writer.round()
    whole = writer.file()
    (path := tmp_path / "perf.data").write_bytes(whole[: len(whole) * 9 // 10])
    assert threads(path)[10]["states_ns"]["unknown"] > 100 * MS
    assert result("diagnose", path)["findings"] == []


def starved(writer):
    writer.switch(1 * MS, 0, 5, "R", 6)
    writer.switch(2 * MS, 1, 0, "R", 7)
    writer.round()
    writer.switch(50 * MS, 0, 6, "R", 8)
    writer.switch(60 * MS, 1, 7, "S", 0)
    writer.round()
    return writer


def test_a_killed_recorder_keeps_an_open_wait_as_far_as_every_cpu_was_copied(tmp_path):
    found = threads(starved(Writer(cpus=2)).save(tmp_path / "perf.data", finished=False))[5]
    assert (states(found), found["open_wait_ns"]) == ({"preempted": 49, "unknown": 10}, 49 * MS)


def test_a_pipe_that_ends_between_two_cpus_is_partial(tmp_path):
    writer = starved(Writer(cpus=2))
    (path := tmp_path / "perf.data").write_bytes(writer.pipe())
    assert result("latency", path)["complete"]
    writer.switch(900 * MS, 0, 8, "S", 0)
    path.write_bytes(writer.pipe())
    assert not result("latency", path)["complete"] and threads(path)[5]["open_wait_ns"] is None


def test_a_live_round_that_is_half_written_makes_no_wait_grow(tmp_path):
    writer = starved(Writer(cpus=2))
    writer.switch(900 * MS, 0, 8, "S", 0)
    with following(writer.save(tmp_path / "perf.data", finished=False)) as follower:
        assert longest_waits(follower.reach(Phase.LIVE, samples=5))[5] == 59 * MS


def test_a_pause_is_no_wait():
    found = result("latency", REPORTS / "control-pause.data")
    (busy,) = found["threads"]
    assert busy["delay_max_ns"] < 13 * MS and 1000 < states(busy)["unknown"] < 1050
    assert any("paused" in hint for hint in found["hints"])
    assert result("diagnose", REPORTS / "control-pause.data")["findings"] == []


@pytest.mark.parametrize("compression", [None, abi.PERF_RECORD_COMPRESSED])
@pytest.mark.parametrize(
    ("option", "state"),
    [
        (["--control", "fifo:ctl"], "unknown"),
        (["-D", "0-10,900-999"], "unknown"),
        (["-agD", "0-10,900-999"], "unknown"),
        (["-aD0-10,900-999"], "unknown"),
        (["--del=0-10,900-999"], "unknown"),
        (["-oD0-10", "--data"], "preempted"),
        (["--control=fifo:/tmp/perf-tui-x/control"], "preempted"),  # which only pings
        (["--", "app", "--control", "x"], "preempted"),
    ],
)
def test_only_a_perf_that_could_be_paused_is_taken_to_have_been(
    tmp_path, option, state, compression
):
    w = Writer(cpus=1, command=["perf", "record", *option])
    for time, leaving, entering in ((1, 5, 6), (901, 6, 5), (902, 5, 6), (903, 6, 5), (904, 5, 6)):
        w.switch(time * MS, 0, leaving, "R", entering)
        w.round()
    data = w.file()
    if compression:  # perf leaves the ends of its rounds uncompressed
        data = compressed_by_round(w)
    (tmp_path / "perf.data").write_bytes(data)
    assert states(threads(tmp_path / "perf.data")[5])[state] >= 900


@pytest.mark.parametrize(
    ("option", "state"), [(["-D", "0-9,900-999"], "unknown"), ([], "preempted")]
)
def test_a_pause_without_rounds_as_under_threads(tmp_path, option, state):
    header, own = Writer(cpus=1, command=["perf", "record", "--threads", *option]), Writer(cpus=1)
    header.comm(5, "app")
    header.save(tmp_path / "data")
    for time, leaving, entering in ((1, 5, 6), (901, 6, 5), (902, 5, 6), (903, 6, 5)):
        own.switch(time * MS, 0, leaving, "R", entering)
    (tmp_path / "data.0").write_bytes(b"".join(own.records))
    assert states(threads(tmp_path)[5])[state] >= 900


def test_a_cut_takes_the_options_away_but_does_not_turn_a_pause_into_a_wait(tmp_path):
    (path := tmp_path / "perf.data").write_bytes(
        (REPORTS / "control-pause.data").read_bytes()[:11_173]
    )
    found = result("latency", path)
    assert found["threads"][0]["delay_max_ns"] < 13 * MS
    assert any("options are cut off" in hint for hint in found["hints"])


def compressed_by_round(writer):
    compressor, records, writer.records = zstd_module().ZstdCompressor(), writer.records, []
    for record in records:
        if len(record) == 8:
            writer.round()
        else:
            writer.record(
                abi.PERF_RECORD_COMPRESSED, compressor.compress(record, compressor.FLUSH_BLOCK)
            )
    return writer.file()


def test_time_before_a_delayed_start_is_not_given_to_later_samples():
    found = result("report", REPORTS / "delayed-start.data", "--sort", "dso")["rows"]
    on = {row["dso"]: row["period"] / MS for row in found if not row["offcpu"]}
    assert 90 < on["ph"] < 110 and 480 < max(on.values()) < 520


def test_threads_asleep_at_an_attach_are_accounted_for():
    found = {row["comm"]: row for row in threads(REPORTS / "attach-while-asleep.data").values()}
    assert sorted(found) == ["late", "never", "ticker"]  # and not perf's helper
    assert len({sum(row["states_ns"].values()) for row in found.values()}) == 1
    assert 1700 < states(found["late"])["unknown"] < 1900
    assert list(states(found["never"])) == ["unknown"]
    table = run("latency", REPORTS / "attach-while-asleep.data", "--comm", "never").out
    assert "0 ns" not in table


def test_a_command_that_perf_starts_has_no_time_before_its_first_switch(rows):  # noqa: F811
    w = Writer((), task=5)
    w.event("dummy", 1, 9, flags=[CONTEXT_SWITCH, ENABLE_ON_EXEC])
    w.comm(5, "app")
    w.fork(1 * MS, 5, 6)
    w.switch_record(2 * MS, 0, 6, out=False)
    w.switch_record(9 * MS, 0, 5, out=True)
    assert states(rows(w)[5]) == {}


def test_a_selected_thread_that_never_switched_is_named(tmp_path):
    w = starved(Writer())
    w.comm(9, "stuck", pid=5)
    hints = result("latency", w.save(tmp_path / "perf.data"), "--pid", 5)["hints"]
    assert any(hint.startswith("stuck (9) never switched") for hint in hints)


def test_an_untraced_task_in_a_traced_switch_has_no_time():
    path = REPORTS / "attach-helper-runs.data"
    assert [row["comm"] for row in threads(path).values()] == ["server"]
    assert result("report", path)["rows"] == []


def lives(writer, tmp_path):
    snapshot = load(str(writer.save(tmp_path / "perf.data")), LoadOptions())
    return [(tid, [(s, a // MS, b // MS) for s, a, b in own]) for tid, own in lives_of(snapshot)]


def test_a_thread_that_execs_goes_on_under_its_leaders_tid(tmp_path):
    w = switch_records(task=5)
    w.switch_record(1 * MS, 0, 5, out=False)
    w.fork(2 * MS, 5, 6, pid=5)
    w.switch_record(3 * MS, 1, 6, out=False)
    w.exit(4 * MS, 5)
    w.comm(5, "next", 5 * MS, is_exec=True)
    w.switch_record(8 * MS, 1, 5, out=True)
    w.switch_record(90 * MS, 1, 5, out=False)
    assert lives(w, tmp_path) == [
        (5, [("running", 1, 4)]),
        (5, [("running", 5, 8), ("sleeping", 8, 90)]),
        (6, [("running", 3, 5)]),
    ]


def test_the_same_on_whole_cpus(tmp_path):
    w = Writer()
    w.switch(1 * MS, 0, 0, "R", 5)
    w.fork(2 * MS, 5, 6, pid=5)
    w.switch(3 * MS, 1, 0, "R", 6)
    w.exit(4 * MS, 5)
    w.switch(4 * MS + 1, 0, 5, "Z", 0)
    w.comm(5, "next", 5 * MS, is_exec=True)
    w.switch(8 * MS, 1, 5, "S", 0)
    w.switch(90 * MS, 1, 0, "R", 5)
    assert lives(w, tmp_path)[1:] == [
        (5, [("running", 5, 8), ("sleeping", 8, 90)]),
        (6, [("running", 3, 5)]),
    ]


def test_a_thread_whose_last_switch_is_missing_ends_at_its_exit(tmp_path):
    w = Writer()
    w.switch(1 * MS, 0, 0, "R", 5)
    w.exit(4 * MS, 5)
    w.switch(90 * MS, 0, 7, "S", 0)
    assert lives(w, tmp_path) == [(5, [("unknown", 1, 4)])]


def listed(snapshot):
    events = EventList(snapshot, Selection())
    return [
        (row.fields.get("prev_pid", row.fields.get("record")), row.switch)
        for row in events.page(events.samples(0, len(events))).rows()
    ]


def test_a_followed_file_that_is_emptied_keeps_its_figures_and_shows_no_zeros(tmp_path):
    path = starved(Writer(cpus=2)).save(tmp_path / "perf.data", finished=False)
    with following(path, Follow.ALWAYS) as follower:
        follower.reach(Phase.LIVE, samples=4)
        os.truncate(path, 0)
        until(lambda: follower.snapshot.recording.diagnostics.warnings)
    assert listed(follower.snapshot) == [(GONE, "")] * 4
    assert "truncated" in follower.snapshot.recording.diagnostics.warnings[0]
    assert longest_waits(follower.snapshot)[5] == 49 * MS


def test_a_finished_file_that_is_truncated_keeps_its_figures_too(tmp_path):
    path = starved(Writer(cpus=2)).save(tmp_path / "perf.data")
    feed = FileFeed(LoadOptions(follow=Follow.ALWAYS), path)
    steps = feed.steps()
    assert Step.IDLE in steps
    read = feed.pipeline
    os.truncate(path, read_header(File.open(path).read_at, path.stat().st_size).data_end - 40)
    assert [next(steps) for _ in range(3)] == [Step.IDLE] * 3 and feed.pipeline is read


def test_half_a_record_is_gone_too(tmp_path):
    path = starved(Writer(cpus=2)).save(tmp_path / "perf.data", finished=False)
    snapshot = load(str(path), LoadOptions())
    os.truncate(path, path.stat().st_size - 40)
    assert listed(snapshot)[2:] == [(6, "OUT preempt"), (GONE, "")]
