"""`cut`: what it keeps, what it leaves out, and that perf reads it."""

import gzip
import os
import re
import shutil
import subprocess

import pytest

from perf_parsers.perf import abi, format_finder
from perf_tui.symbols.languages import with_folder
from scenes import MUTEX, NAP, RECEIVE, VARIABLES, Scene
from support import SAMPLES, SHOP, result, run, threads, use_small_batches
from writer import KERNEL, MS, PLAIN, TRACEPOINTS, USER, Writer


def cut(source, folder, *options):
    folder.mkdir(exist_ok=True)
    return result("cut", source, "-o", folder / "cut.data", *options), folder / "cut.data"


def verdicts(path, *options):
    return [each["verdict"] for each in result("diagnose", path, *options)["findings"]]


def everything_in(path):
    return path.read_bytes() + gzip.decompress(path.with_name(path.name + ".symbols").read_bytes())


@pytest.mark.parametrize("name", ["shop", "sleeper", "names", "rfc-offcpu", "nginx-node"])
def test_a_cut_of_everything_changes_no_figure(name, tmp_path, monkeypatch):
    use_small_batches(monkeypatch, 700)
    source = SAMPLES / f"{name}.data"
    _, path = cut(source, tmp_path)
    assert threads(path) == threads(source)
    for command, key in (("report", "rows"), ("diagnose", "findings")):
        assert result(command, path)[key] == result(command, source)[key]


@pytest.mark.parametrize("options", [[], ["--anonymize"]])
@pytest.mark.parametrize(("rank", "chain"), [(1, "auditor"), (2, "reindex")])
def test_a_finding_keeps_its_verdict_in_a_small_file(rank, chain, options, tmp_path):
    told, path = cut(SHOP, tmp_path, "--finding", rank, *options)
    assert told["verdict_kept"] and verdicts(SHOP)[rank - 1] in verdicts(path)
    assert chain in [each["comm"] for each in told["kept"]]
    assert told["bytes"] == path.stat().st_size < SHOP.stat().st_size / 2
    assert sorted(os.listdir(tmp_path)) == ["cut.data", "cut.data.symbols"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_findings_are_ranked_in_the_selection(tmp_path):
    told, path = cut(SHOP, tmp_path, "--comm", "audio", "--finding", 1)
    assert verdicts(path, "--comm", "audio") == [told["verdict"]] and "reindex" in told["verdict"]
    assert (
        "diagnose has 1 here"
        in run("cut", SHOP, "--comm", "audio", "--finding", 2, "-o", tmp_path / "b").err
    )


def test_a_range_has_the_figures_of_that_range(tmp_path):
    told, path = cut(SHOP, tmp_path, "--time", "60.2,60.5")
    assert 60_200 * MS <= told["start_ns"] < told["start_ns"] + told["duration_ns"] <= 60_500 * MS
    part, own = threads(SHOP, "--time", "60.2,60.5"), threads(path)
    assert {tid: row["switches"] for tid, row in own.items()}.items() <= {
        tid: row["switches"] for tid, row in part.items()
    }.items()
    assert own[246]["delay_max_ns"] == part[246]["delay_max_ns"] == 120270200


def lock_scene(folder):
    scene = Scene(folder, cgroups=True)
    victim, secret = scene.thread("victim"), scene.thread("payroll-export")
    holder = scene.thread("holder", beside=victim)
    scene.writer.cgroup(7, "/tenants/acme.slice", victim.tid, secret.tid)
    victim.ticks_until(2100).runs(1)
    holder.ticks_until(2000).runs(2500 - holder.now, "| | rebuild_cache").ticks_until(4000)
    victim.waits_until(2500, f"{MUTEX} cache_get", holder).ticks_until(4000)
    secret.ticks_until(2000, f"{NAP} hidden_function").runs(900, "| | hidden_function")
    secret.ticks_until(4000, f"{NAP} hidden_function")
    return scene


def test_other_processes_keep_their_switches_and_lose_their_code(tmp_path):
    source, *names = lock_scene(tmp_path).save()
    told, path = cut(source, tmp_path / "out", *names, "--comm", "victim", "--finding", 1)
    for binary in ("app", "libc.so.6", "kallsyms"):
        (tmp_path / binary).unlink()
    assert told["duration_ns"] < 800 * MS and b"hidden_function" not in everything_in(path)
    assert (
        verdicts(path, "--comm", "victim") == [told["verdict"]]
        and "rebuild_cache" in told["verdict"]
    )
    rows = result("report", path, "--comm", "payroll-export", "--no-offcpu")["rows"]
    assert [row["symbol"] for row in rows] == ["[left out]"]
    assert "This is a cut" in " ".join(result("diagnose", path, "--comm", "payroll-*")["hints"])


def test_an_anonymized_cut_has_no_other_name_host_or_path(tmp_path):
    source, *names = lock_scene(tmp_path).save()
    options = ("--comm", "victim", "--finding", 1, "--anonymize")
    told, path = cut(source, tmp_path / "out", *names, *options)
    data = everything_in(path)
    for secret in ("payroll", "hidden_function", "acme", "tenants", str(tmp_path), "test\0"):
        assert secret.encode() not in data
    assert (
        verdicts(path, "--comm", "victim") == [told["verdict"]] and b"/anonymized/libc.so.6" in data
    )
    assert sorted(row["comm"] for row in threads(path).values()) == ["holder", "other-a", "victim"]
    text = run("cut", source, *names, *options, "-o", tmp_path / "again.data").out
    assert b"libc.so.6".hex().encode() not in data  # which is its build id too
    assert "Remains: " in text and "Replaced: " in text


@pytest.mark.parametrize("order", "<>")
def test_stale_bytes_junk_frames_and_the_command_are_gone(order, tmp_path):
    writer = Writer(
        order=order, stacks=True, command=("perf", "record", "--", "db", "--password=x")
    )
    writer.comm(5, "app")
    writer.mmap(5, 0x1000, 0x1000, 0, "/home/alice/app")
    writer.names |= {5: "app\0SECRET1", 6: "SECRET2"}
    junk = int.from_bytes(b"SECRET3\0", "little" if order == "<" else "big")
    for time in range(1, 9, 2):
        writer.switch(time * MS, 0, 5, "S", 6, chain=(USER, 0x1010, junk, 0x1020))
        writer.switch((time + 1) * MS, 0, 6, "R", 5, chain=(KERNEL, 1 << 63, USER, 0x1010))
    source = writer.save(tmp_path / "perf.data")
    plain = everything_in(cut(source, tmp_path / "plain")[1])
    assert b"SECRET3" in plain and b"password" not in plain
    _, path = cut(source, tmp_path / "out", "--tid", 5, "--anonymize")
    assert not re.search(rb"SECRET|alice|password", everything_in(path))
    assert threads(path)[5]["states_ns"] == threads(source)[5]["states_ns"]


def test_an_anonymized_cut_has_no_register_but_descriptors_and_locks(tmp_path):
    secret, lock = int.from_bytes(b"SECRET!\0", "little"), VARIABLES["cache_lock"]
    scene = Scene(tmp_path, more=("sys_enter", "sys_exit"))
    victim = scene.thread("victim").ticks_until(50)
    holder = scene.thread("holder", beside=victim).ticks_until(100).runs(300, "| | rebuild")
    victim.runs(1).waits(1, "preempt_schedule_irq | pthread_mutex_lock | get", None, "R", 0, secret)
    victim.runs(1).waits(1, "do_user_addr_fault | memcpy | get", state="D", argument=secret)
    victim.runs(1).waits(1, f"{NAP} loop", argument=secret)
    victim.runs(1).waits(1, f"{RECEIVE} loop", argument=secret << 32 & 2**64 - 1 | 0x7A7B)
    for number, first in ((0, 7), (202, lock), (39, secret)):  # read, futex and getpid
        victim.hits("sys_enter", number, first, *[secret] * 5).runs(0.1).hits("sys_exit", number, 3)
    victim.hits("sys_exit", -1, secret).ticks_until(101).runs(1)
    victim.waits_until(holder.now, f"{MUTEX} get", holder, argument=lock).ticks_until(500)
    holder.ticks_until(500)
    source, *names = scene.save()
    _, path = cut(source, tmp_path / "out", *names, "--comm", "victim", "--anonymize")
    assert b"SECR" not in path.read_bytes() and (0x7A7B).to_bytes(8, "little") in path.read_bytes()
    assert [each["name"] for each in result("locks", path)["locks"]] == ["cache_lock"]
    texts = " ".join(each["text"] for each in result("events", path, "--grep", "sys_")["events"])
    assert "read(fd=7, buf=0, count=0)" in texts and f"uaddr={lock:#x}" in texts and "= 3" in texts


def test_an_anonymized_probe_has_other_values_that_still_pair(tmp_path, monkeypatch):
    for name in ("probe_work", "probe_work__return"):
        monkeypatch.setitem(TRACEPOINTS, name, "__probe_ip:Q job:q")
    writer = Writer(("sched_switch", "probe_work", "probe_work__return"))
    first, second = (int.from_bytes(each, "little") for each in (b"SECRET1", b"SECRET2"))
    writer.switch(MS, 0, 0, "R", 5)
    for time, name, job in ((2, "", first), (3, "", second), (5, "__return", first)):
        writer.tracepoint(f"probe_work{name}", time * MS, 0, 5, 0x1000, job)
    _, path = cut(writer.save(tmp_path / "perf.data"), tmp_path, "--tid", 5, "--anonymize")
    rule = ("--span", "job=probe_work,probe_work__return,job", "--kind", "custom")
    assert [each["total_ns"] for each in result("spans", path, *rule)["spans"]] == [3 * MS]
    assert b"SECRET" not in path.read_bytes()


def test_a_neighbour_that_only_preempted_the_victim_is_not_kept(tmp_path):
    scene = Scene(tmp_path)
    victim = scene.thread("victim")
    victim.ticks_until(200).runs(100, "| | spin").is_preempted(40)
    scene.thread("neighbour", cpu=victim.cpu, start=victim.now - 40).runs(39.9).leaves()
    victim.runs(200, "| | spin").ticks_until(800)
    source, *names = scene.save()
    told, path = cut(source, tmp_path / "out", *names, "--finding", 1, "--anonymize")
    assert "busy in spin" in told["verdict"] and b"neighbour" not in everything_in(path)


def test_another_threads_switch_out_has_no_stack_and_a_tree_still_selects(tmp_path):
    writer = Writer(cpus=1)
    stacks = writer.event("cs", 1, 3, fields=PLAIN | abi.PERF_SAMPLE_CALLCHAIN)
    writer.comm(2, "root")
    for parent in (2, 3, 4):
        writer.fork(MS, parent, parent + 1)
    for time in range(10, 20, 2):
        writer.sample(stacks, time * MS - 9, 4, ip=1 << 63, chain=(KERNEL, 1 << 63), misc=1)
        writer.switch(time * MS, 0, 4, "S", 5)
        writer.switch((time + 1) * MS, 0, 5, "S", 4)
    _, path = cut(writer.save(tmp_path / "perf.data"), tmp_path, "--tid", 5, "--time", "0.009,")
    rows = result("report", path, "--tid", 4)["rows"]
    assert [row["symbol"] for row in rows if row["offcpu"]] == ["[no stack]"]
    assert sorted(threads(path, "--tree", 2)) == [4, 5]


def test_perf_reads_an_anonymized_cut_of_a_killed_recording(tmp_path, monkeypatch):
    """It has no formats: some are recognised, and the others get none but the common fields."""
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    monkeypatch.setattr(format_finder, "_TRACEFS", ())
    writer = Writer(("sched_switch", "softirq_entry"), cpus=1)
    for time in range(1, 40, 2):
        writer.switch(time * MS, 0, 0, "R", 5)
        writer.tracepoint("softirq_entry", time * MS + 9, 0, 5, 3)
        writer.switch((time + 1) * MS, 0, 5, "S", 0)
        writer.round()
    (tmp_path / "killed.data").write_bytes(writer.file(finished=False))
    _, path = cut(tmp_path / "killed.data", tmp_path, "--tid", 5, "--anonymize")
    text = subprocess.check_output(["perf", "script", "-i", path], text=True)
    assert text.count("\n") == 60 and "next_comm=t5 next_pid=5" in text


def test_copies_of_stacks_become_call_chains(tmp_path):
    """The sample was made so. Its frames are those that unwinding gave."""
    path = SAMPLES / "nginx-node.data"
    fields = [event["attr"]["sample_fields"] for event in result("info", path)["events"]]
    assert not any("STACK_USER" in each for each in fields)
    names = {row["comm"] for row in threads(path).values()}
    assert {name for name in names if not re.fullmatch("other-[a-z]+", name)} == {
        "curl",
        "nginx",
        "node",
    }
    symbols = {row["symbol"] for row in result("report", path)["rows"]}
    assert {"ngx_process_events_and_timers", "[truncated]"} <= symbols


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        ("JS:*render /srv/my shop/a.js:2:3", "JS:*render /x/a.js:2:3"),
        ("JS:~ file:///srv/a.mjs:1:1", "JS:~ /x/a.mjs:1:1"),
        ("JS:^emit node:internal/events:4:4", "JS:^emit node:internal/events:4:4"),
        ("py::run:/home/al/lib/python3.12/asyncio/e.py", "py::run:/x/lib/python3.12/asyncio/e.py"),
        ("py::f:/home/al/lib/python3.12/site-packages/p/q.py", "py::f:/x/q.py"),
        ("JS:*b https://h/b.js?token=a/b:1:12", "JS:*b /x/b.js:1:12"),
        ("JS:*d C:\\Users\\al\\d.js:1:2", "JS:*d /x/d.js:1:2"),
        ("RegExp:token=\\w+", "RegExp"),
        ("RegExp::compile()", "RegExp::compile()"),
        ("Script: /srv/a.js", "Script: /x/a.js"),
        ("net/http.(*conn).serve", "net/http.(*conn).serve"),
        ("operator/(Money const&, int)", "operator/(Money const&, int)"),
    ],
)
def test_a_scripts_folder_is_hidden_in_its_functions_names(name, hidden):
    assert with_folder(name, "/x") == hidden


def test_a_loss_that_is_reported_after_the_range_still_counts(tmp_path):
    writer = Writer(cpus=1)
    writer.switch(1 * MS, 0, 0, "R", 5)
    writer.switch(2 * MS, 0, 5, "S", 6)
    writer.lost(50 * MS, 0, 9)
    writer.switch(51 * MS, 0, 6, "R", 5)
    _, path = cut(writer.save(tmp_path / "perf.data"), tmp_path, "--time", "0%-50%")
    assert threads(path)[5]["states_ns"]["sleeping"] == 0
    assert result("info", path)["lost_events"] == 9


def test_a_pause_is_still_known_without_the_command(tmp_path):
    writer = Writer(cpus=1, command=("perf", "record", "--control", "fifo:/home/al/ctl"))
    for time in (1, 3, 100, 102):
        writer.switch(time * MS, 0, 0, "R", 5)
        writer.switch((time + 1) * MS, 0, 5, "S", 0)
        writer.round()
    source = writer.save(tmp_path / "perf.data")
    _, path = cut(source, tmp_path, "--tid", 5, "--anonymize")
    assert threads(path)[5]["states_ns"] == threads(source)[5]["states_ns"]
    assert threads(path)[5]["states_ns"]["unknown"] > 90 * MS and b"/home" not in path.read_bytes()


def test_a_counters_total_from_before_the_cut_is_no_period(tmp_path):
    writer = Writer(())
    fields = PLAIN | abi.PERF_SAMPLE_READ
    event = writer.event(fields=fields, read_format=abi.PERF_FORMAT_ID)
    for step in range(1, 11):
        counter = writer.pack("QQ", 1000 * step, writer.events[event][2][0])
        writer.sample(event, step * MS, 5, before=counter)
    _, path = cut(writer.save(tmp_path / "perf.data"), tmp_path, "--time", "0.0055,")
    assert result("report", path)["title"].endswith("Event count: ~5000")


def test_nothing_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.data.gz").write_bytes(gzip.compress(SHOP.read_bytes(), 1))
    shutil.copy(f"{SHOP}.symbols", "a.data.symbols")
    shutil.copy(SHOP, "b.data")
    os.symlink("a.data.gz", "link")
    for name in ("notes", "c.symbols"):
        (tmp_path / name).write_text("mine")
    before = {each.name: each.read_bytes() for each in tmp_path.iterdir()}
    for output in (
        "a.data.gz",
        "a.data",
        "a.data.symbols",
        "link",
        "b.data",
        "notes",
        "c",
        ".",
        "-",
        "no/x",
    ):
        outcome = run("cut", "a.data.gz", "-o", output)
        assert (outcome.status, outcome.err.count("\n")) == (2, 1), output
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == before


@pytest.mark.parametrize("options", [[], ["--finding", 1, "--anonymize"]])
def test_perf_reads_every_sample(options, tmp_path):
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    _, path = cut(SHOP, tmp_path, *options)

    def perf(*words):
        done = subprocess.run(
            ["perf", *words, "-i", path], capture_output=True, text=True, check=True
        )
        assert "Error" not in done.stderr
        return done.stdout

    lines = perf("script", "-G", "-F", "comm,event").splitlines()
    assert len(lines) == result("info", path)["sample_records"]
    assert re.search(r"prev_comm=auditor prev_pid=\d+ prev_prio=120 prev_state=S", perf("script"))
    assert "auditor" in perf("sched", "latency") and "scenes" in perf("report", "--stdio")
