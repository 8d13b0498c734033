"""Containers, layouts and damage."""

import gzip
import lzma
import os
import struct
import subprocess
from operator import itemgetter

import pytest

import perf_parsers
from perf_parsers.perf import abi
from perf_parsers.perf.stream import zstd_module
from schedules import simulate, write
from support import DATA, PERF_TUI, SHOP, result, run, threads, use_small_batches
from writer import IDS, MS, PLAIN, Writer, format_text, terminated


@pytest.fixture
def path(tmp_path):
    return tmp_path / "perf.data"


@pytest.fixture
def schedule():
    return write(simulate(3))


@pytest.mark.parametrize("size", [64, 72, 96, 136, 200])
def test_every_attr_size(path, size):
    w = Writer(())
    w.sample(w.event(size=size), MS, 5, period=7)
    assert result("report", w.save(path))["event_count"] == 7


@pytest.mark.parametrize("order", "<>")
def test_a_late_field_is_found_behind_every_field_of_varying_size(path, order):
    w = Writer((), order=order)
    fields = (
        PLAIN
        | abi.PERF_SAMPLE_READ
        | abi.PERF_SAMPLE_CALLCHAIN
        | abi.PERF_SAMPLE_RAW
        | abi.PERF_SAMPLE_BRANCH_STACK
    )
    fields |= (
        abi.PERF_SAMPLE_REGS_USER
        | abi.PERF_SAMPLE_STACK_USER
        | abi.PERF_SAMPLE_WEIGHT
        | abi.PERF_SAMPLE_DATA_SRC
    )
    event = w.event(
        fields=fields, read_format=0x13, branches=abi.PERF_SAMPLE_BRANCH_HW_INDEX, registers=0b111
    )
    full = w.pack("I12xQQ24xQ24xQ16xQ", 12, 1, 0, 2, 16, 16)
    empty = w.pack("I4xQQQ", 4, 0, 0, 0)  # with no branches there is no index either
    for latency, middle in ((30, full), (50, empty)):
        w.sample(
            event,
            MS,
            5,
            before=bytes(32),
            chain=[1, 2],
            rest=middle + w.pack("QQ", latency, 2 | 1 << 33),
        )
    assert [
        (row["samples"], row["mean_latency"]) for row in result("mem", w.save(path))["levels"]
    ] == [(2, 40)]


def test_a_group_read_gives_each_member_the_difference_of_its_totals(path):
    w = Writer(())
    leader = w.event("cycles", 0, 0, PLAIN | abi.PERF_SAMPLE_READ, read_format=0xC)
    w.event("faults", 1, 2, PLAIN | abi.PERF_SAMPLE_READ, read_format=0xC)
    for time, cycles, faults in ((1, 100, 3), (2, 250, 3), (3, 300, 7)):
        w.sample(leader, time * MS, 5, before=w.pack("5Q", 2, cycles, 1, faults, 1001))
    assert result("report", w.save(path))["title"] == "Samples: 3 of 'cycles', Event count: ~300"
    assert (
        result("report", path, "--event", "faults")["title"]
        == "Samples: 2 of 'faults', Event count: ~7"
    )


def test_payload_that_looks_like_records_is_not_read_as_records(path):
    w = Writer(())
    event, decoy = (
        w.event(fields=PLAIN | abi.PERF_SAMPLE_CALLCHAIN),
        abi.PERF_RECORD_SAMPLE | 8 << 48,
    )
    for n in range(300):
        w.sample(event, MS + n, 5, chain=[decoy] * (n % 4))
    assert result("info", w.save(path))["sample_records"] == 300


def test_a_threads_directory_equals_the_single_file(tmp_path, path):
    events = [event._replace(time=event.time + n) for n, event in enumerate(simulate(2))]
    folder = tmp_path / "threads.data"
    folder.mkdir()
    write([]).save(folder / "data")
    for cpu in range(3):
        own = write([event for event in events if event.cpu == cpu]).records
        (folder / f"data.{cpu}").write_bytes(
            b"".join(record for record in own[6:] if len(record) > 8)
        )
    assert result("latency", folder) == result("latency", write(events).save(path))


def test_files_without_rounds_or_with_late_events_are_sorted_whole(path, monkeypatch):
    use_small_batches(monkeypatch, 16)
    w = write(
        [event._replace(time=event.time + n) for n, event in enumerate(simulate(2, steps=4000))]
    )
    expected = result("latency", w.save(path))
    w.records.append(w.records.pop(100))
    assert result("latency", w.save(path)) == expected
    w.records[6:] = [record for record in reversed(w.records[6:]) if len(record) > 8]
    assert result("latency", w.save(path)) == expected


def test_unknown_records_and_features_are_counted(path, schedule):
    expected = threads(schedule.save(path))
    schedule.record(200, bytes(16))
    schedule.records.insert(5, schedule.records.pop())
    schedule.features[77] = b"future"
    info = result("info", schedule.save(path))
    assert (info["unknown_records"], info["unknown_features"], info["complete"]) == (1, 1, True)
    assert threads(path) == expected


def test_lost_events_are_not_counted_twice():
    assert result("info", DATA / "lost.data")["lost_events"] == 420


def test_damage_keeps_what_came_before_and_names_its_offset(path, schedule):
    kept = sum(record[0] == abi.PERF_RECORD_SAMPLE for record in schedule.records[:100])
    schedule.records.insert(100, marker := struct.pack("<IHH", 9, 0x1234, 3))
    offset = schedule.file().index(marker)
    info = result("info", schedule.save(path))
    assert (info["sample_records"], info["complete"]) == (kept, False)
    assert f"at byte {offset}" in info["hints"][0]
    assert "Partial result" in run("latency", path).err


def test_a_cut_copy_still_has_its_switches(path):
    path.write_bytes(SHOP.read_bytes()[:1_000_000])
    found = result("latency", path)
    assert not found["complete"]
    assert found["wakeups_recorded"] and any(row["comm"] == "audio" for row in found["threads"])


@pytest.mark.parametrize("direction", [1, -1])
def test_a_killed_recorders_tracepoints_are_recognised(path, direction, monkeypatch):
    for name, number in IDS.items():
        monkeypatch.setitem(IDS, name, 9000 + direction * (number - 310))
    w = write(simulate(3))
    expected = threads(w.save(path))
    path.write_bytes(w.file(finished=False))
    assert threads(path) == expected
    assert "known layouts" in result("info", path)["formats_from"]

    # After a torn record, other CPUs' events may be missing: only open waits are then in doubt.
    path.write_bytes(w.file(finished=False) + w.records[0][:20])
    closed = itemgetter("switches", "yields", "preempts", "delays", "delay_total_ns", "migrations")
    assert [*map(closed, sorted(threads(path).values(), key=itemgetter("tid")))] == [
        closed(expected[tid]) for tid in sorted(expected)
    ]


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_formats_from_a_folder(tmp_path, path, schedule, saved):
    for name in IDS:
        (tmp_path / "events/sched" / name).mkdir(parents=True)
        (tmp_path / "events/sched" / name / "format").write_bytes(saved(format_text(name)))
    expected = threads(schedule.save(path))
    option = "--formats", tmp_path / "events"
    assert threads(schedule.save(path, finished=False), *option) == expected
    assert result("info", path, *option)["formats_from"] == str(tmp_path / "events")


@pytest.mark.parametrize("codec", [gzip, lzma, zstd_module()])
def test_a_compressed_copy_opens_like_the_plain_file(tmp_path, path, schedule, codec):
    for data in (schedule.file(), schedule.pipe()):
        (tmp_path / "packed").write_bytes(codec.compress(data))
        assert result("latency", tmp_path / "packed") == result("latency", schedule.save(path))


def test_standard_input_in_both_formats_and_with_perfs_own_words(path, schedule):
    expected = run("latency", schedule.save(path), "--csv").out
    for data in (
        schedule.file(),
        schedule.pipe() + b"[ perf record: Woken up 1 times to write data ]\n",
    ):
        done = subprocess.run(
            [*PERF_TUI, "latency", "-", "--csv"], input=data, capture_output=True, text=False
        )
        assert done.stdout.decode() == expected
        assert b"Partial" not in done.stderr


def test_an_awkward_path_in_a_read_only_folder_under_the_c_locale(tmp_path, schedule):
    folder = tmp_path / "mes données"
    folder.mkdir()
    path = schedule.save(folder / "perf été.data")
    folder.chmod(0o555)
    environment = {**os.environ, "LANG": "C", "LC_ALL": "C"}
    done = subprocess.run([*PERF_TUI, path], capture_output=True, env=environment)
    assert (done.returncode, done.stdout[:8]) == (0, b"Samples:")
    assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (b"PERFILE2" + bytes(20), "header"),
        (b"hello, world, and more", "not a perf.data"),
        (b"  audio   246 [001]    60.411776: sched:sched_switch: prev_comm=a\n", "perf script"),
        (b"\x17\x08\x44tracing6\0" + bytes(30), "trace-cmd"),
        (b"BZh91AY&SY" + bytes(30), "compressed file is damaged"),
        (b"# tracer: nop\n#\n# entries-in-buffer/entries-written: 9/9   #P:2\n", "ftrace"),
        (b"   <idle>-0       [001] d..2.  60.411776: sched_switch: prev_comm=a\n", "ftrace"),
        (b"cpus=2\n   audio-246   [001]    60.411776: sched_switch:  audio:246\n", "ftrace"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n", "Git LFS"),
        (gzip.compress(b'{"format":"perf-tui symbols","version":2}', mtime=0), "it is a pack"),
        (b"hello\n", 'begins with text ("hello")'),
        (b"Listening on :80\n" + bytes(200), "perf record PROGRAM > perf.data"),
    ],
)
def test_a_foreign_file_gets_one_line(path, content, words):
    path.write_bytes(content)
    status, out, err = run("latency", path)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_a_missing_or_unreadable_file_says_what_to_do(path, monkeypatch):
    assert run("info", path).status == 2
    assert "does not exist" in run("info", path).err

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    Writer().save(path)
    monkeypatch.setattr(os, "open", refuse)
    assert "sudo chown" in run("info", path).err


def test_limits_are_refused_by_name(path):
    data = bytearray(Writer().file())
    struct.pack_into("<Q", data, 32, 1 << 40)
    path.write_bytes(data)
    assert "16384 events" in run("info", path).err
    w = Writer(cpus=2)
    w.features[7] = w.pack("II", 1 << 30, 1 << 30)
    assert "limit of 16384" in result("info", w.save(path))["hints"][0]


def test_a_decompression_bomb_stops_early(path):
    w, packer = Writer(), zstd_module().ZstdCompressor()
    filler = (
        w.pack("IHH", abi.PERF_RECORD_FINISHED_INIT, 0, 1 << 15) + bytes((1 << 15) - 8)
    ) * 1024
    for _ in range(64):
        w.record(abi.PERF_RECORD_COMPRESSED, packer.compress(filler, packer.FLUSH_BLOCK))
    assert "past the limit" in result("latency", w.save(path))["hints"][0]


def test_a_name_keeps_its_bytes_but_for_invalid_utf8(path):
    w = Writer()
    w.side(abi.PERF_RECORD_COMM, w.pack("ii", 5, 5) + terminated(b"\x1b[2J\xe6\x97"), 0)
    w.switch(MS, 0, 5, "S", 0)
    assert threads(w.save(path))[5]["comm"] == "\x1b[2J\ufffd"


def test_the_public_names():
    assert perf_parsers.__all__ == ["FormatError", "PerfFile", "SampleBatch", "SwitchBatch"]
