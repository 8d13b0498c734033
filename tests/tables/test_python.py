"""`perf_tui.open`."""

import re
import subprocess
import sys

import numpy as np
import pandas
import polars
import pyarrow
import pytest

import perf_tui
from perf_tui.tables.schema import SCHEMAS
from scenes import EPOLL, MUTEX, NAP, Scene, loopback
from support import ROOT, SAMPLES, SHOP, result, use_small_batches
from writer import MS, Writer

EXAMPLES = re.findall(
    r"```python\n(.*?)```\s*```text\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.DOTALL
)


@pytest.mark.parametrize(("code", "printed"), EXAMPLES)
def test_a_documented_example(code, printed, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(code, {})
    assert capsys.readouterr().out == printed and len(EXAMPLES) == 3


def test_the_public_names_and_what_they_import():
    assert perf_tui.__all__ == ["Error", "Recording", "__version__", "open"]
    code = f"""
import sys, perf_tui
assert "numpy" not in sys.modules
recording = perf_tui.open({str(SHOP)!r})
[recording.table(name) for name in recording.table_names()]
print(sorted({{"textual", "pandas", "polars", "pyarrow", "duckdb"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_every_column_is_documented():
    sections = (ROOT / "docs/tables.md").read_text().split("\n## ")[1:]
    documented = {each.partition("\n")[0]: each for each in sections}
    for table, schema in SCHEMAS.items():
        for name, *_ in schema.columns:
            who = re.fullmatch(r"(\w+_)?(?:thread|tid|pid|comm)", name)
            words = (
                [f"`{name}`", *[f"`{who[1]}`who" if who[1] else "| who |"] * bool(who)]
                if who
                else [f"`{name}`"]
            )
            assert any(word in documented[table] for word in words), (table, name)


@pytest.mark.parametrize("name", ["shop", "names", "sleeper", "branches", "lock-hot"])
def test_data_frames_take_every_table_with_its_nulls(name):
    recording = perf_tui.open(SAMPLES / f"{name}.data")
    for table in map(recording.table, recording.table_names()):
        plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in table.items()}
        plain = {k: [list(e) if isinstance(e, tuple) else e for e in v] for k, v in plain.items()}
        assert pyarrow.table(table).to_pydict() == plain
        assert polars.DataFrame(table).to_dict(as_series=False) == plain
        assert pandas.DataFrame(table).isna().sum().tolist() == [
            v.count(None) for v in plain.values()
        ]


def test_the_tables_say_what_the_commands_do(monkeypatch):
    use_small_batches(monkeypatch, 500)
    recording = perf_tui.open(SHOP)
    threads, latency = recording.threads(), result("latency", SHOP)["threads"]
    for key in ("tid", "pid", "switches", "yields", "delay_p99_ns", "delay_max_ns", "priority"):
        assert threads[key].tolist() == [row[key] for row in latency]
    findings = result("diagnose", SHOP)["findings"]
    assert recording.findings()["verdict"] == [each["verdict"] for each in findings]
    assert recording.findings()["culprit_comm"] == ["auditor", "reindex"]
    assert len(recording.samples()["event"]) == result("info", SHOP)["sample_records"]
    for table, key in (("intervals", "start_ns"), ("wakeups", "time_ns"), ("samples", "time_ns")):
        assert (np.diff(recording.table(table)[key]) >= 0).all()
    hot = perf_tui.open(SAMPLES / "lock-hot.data")
    (lock,), locks = result("locks", SAMPLES / "lock-hot.data")["locks"], hot.locks()
    assert (locks["name"], locks["holder_comm"]) == (["cache_lock"], ["worker-*"])
    assert hot.table("lock_waits")["duration_ns"].sum() == lock["wait_total_ns"]


def test_waits_and_wake_ups_have_their_code_and_their_senders(tmp_path):
    scene = Scene(tmp_path)
    client, server = scene.thread("client"), scene.thread("server")
    server.runs(1).waits(5, f"{NAP} fetch serve").runs(20)
    client.runs(1).waits(10, f"{EPOLL} await_reply", loopback(server), queued=2).runs(1)
    client.waits(3, f"{MUTEX} store", None).runs(1)
    path, _, kallsyms = scene.save()
    recording = perf_tui.open(path, kallsyms=kallsyms, comm="client")
    waits, wakeups = recording.waits(), recording.wakeups()
    assert list(zip(waits["reason"], waits["call"], waits["function"], strict=True))[:2] == [
        ("poll", "epoll_wait", "await_reply"),
        ("futex", "futex", "store"),
    ]
    assert waits["duration_ns"][0] == 10 * MS and waits["stack"][0][-1] == "await_reply"
    assert (wakeups["waker_comm"], wakeups["source"]) == (["server"], ["loopback"])
    assert wakeups["delay_ns"].tolist() == [2 * MS + 1000] and not wakeups["from_interrupt"][0]
    timer = recording.select(comm="server").wakeups()
    assert (timer["waker_tid"].tolist(), timer["source"]) == ([None], ["timer"])


def test_spans_and_a_tracepoints_fields(tmp_path):
    writer = Writer(("sched_switch", "sys_enter", "sys_exit", "contention_begin"))
    writer.comm(5, "app")
    writer.tracepoint("sys_enter", 1 * MS, 0, 5, 0, *[0] * 6)
    writer.tracepoint("sys_exit", 3 * MS, 0, 5, 0, -11)
    writer.tracepoint("contention_begin", 4 * MS, 1, 5, (1 << 64) - 8, 32)
    recording = perf_tui.open(writer.save(tmp_path / "perf.data"))
    (span,) = pyarrow.table(recording.spans()).to_pylist()
    assert (span["kind"], span["name"], span["duration_ns"]) == ("syscall", "read", 2 * MS)
    assert (span["errno"], span["queued_ns"], span["comm"]) == (11, None, "app")
    assert recording.table("sys_exit")["ret"].tolist() == [-11]
    (hit,) = pyarrow.table(recording.table("contention_begin")).to_pylist()
    assert (hit["lock_addr"], hit["sample_cpu"], hit["sample_comm"]) == ((1 << 64) - 8, 1, "app")


def test_a_selection_is_replaced_by_name_and_leaves_the_original():
    audio = perf_tui.open(SHOP, comm="audio", cpu=[1])
    assert audio.select(comm=["compress-*"], cpu=None).threads()["comm"].count("compress-0") == 1
    assert audio.threads()["comm"] == ["audio"]
    assert "No thread matches the selection." in audio.select(tid=np.int64(1)).hints()
    with pytest.raises(TypeError, match="'name' is not one of"):
        audio.select(name="x")
    with pytest.raises(ValueError, match="tid is empty"):
        audio.select(tid=[])


def test_what_a_recording_cannot_tell_is_null_with_a_hint():
    recording = perf_tui.open(SAMPLES / "branches.data")
    assert set(recording.threads()["running_ns"].tolist()) == {None}
    assert recording.intervals()["tid"].dtype == np.int64 and not recording.intervals()["comm"]
    assert "--switch-events" in " ".join(recording.hints("intervals"))


def test_errors_name_their_cause(tmp_path):
    with pytest.raises(perf_tui.Error, match="does not exist"):
        perf_tui.open(tmp_path / "none.data")
    with pytest.raises(perf_tui.Error, match="There is no table 'x'.*sched_switch"):
        perf_tui.open(SHOP).table("x")
    (tmp_path / "short.data").write_bytes(SHOP.read_bytes()[:900_000])
    assert "Partial result" in perf_tui.open(tmp_path / "short.data").hints()[0]
