"""`record` with older perfs, wrapper scripts, and perfs that fail."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from loading.test_live import until
from perf_tui.recorder import refusals
from perf_tui.recorder.plans import Plan, Sight
from perf_tui.recorder.request import Request
from recorder.test_record import perf, record, running, with_perf  # noqa: F401
from support import PERF_TUI, result, run, threads

REAL = shutil.which("perf")
VERSIONS = ["5.4", "5.10", "mute"]
PARANOID = """Error:
Access to performance monitoring and observability operations is limited.
Consider adjusting /proc/sys/kernel/perf_event_paranoid setting to open
"""
NO_LIBRARY = """event syntax error: 'sched:sched_switch'
                     \\___ unsupported tracepoint

libtraceevent is necessary for tracepoint support
Run 'perf list' for a list of valid events

 Usage: perf record [<options>] [<command>]
"""
UBUNTU = """WARNING: perf not found for kernel 6.8.0-51

  You may need to install the following packages for this specific kernel:
    linux-tools-6.8.0-51-generic
    linux-cloud-tools-6.8.0-51-generic

  You may also want to install one of the following packages to keep up to date:
    linux-tools-generic
    linux-cloud-tools-generic
"""


def older(folder, version):
    script = Path(__file__).with_name("other_perf.py")
    return with_perf(folder, f'exec {sys.executable} {script} {version} {REAL} "$@"')


def complaining(text):
    return f"cat >&2 <<'END'\n{text}END\nexit 255"


@pytest.mark.usefixtures("perf")
@pytest.mark.parametrize("version", VERSIONS)
def test_an_older_perf_records_every_switch_of_a_flood(tmp_path, version):
    work = f"taskset 1 {REAL} bench sched pipe -l 10000 >/dev/null; exit 3"
    done = record(tmp_path, "--", "sh", "-c", work, env=older(tmp_path, version))
    assert done.returncode == 3 and "unknown option" not in done.stderr
    assert ("older than 5.10" in done.stderr) == (version == "5.4")
    assert "--tree" in done.stderr
    found = threads(tmp_path / "perf.data", "--comm", "sched-pipe").values()
    assert sum(row["switches"] for row in found) >= 19_900


@pytest.mark.usefixtures("perf")
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("limit", [["--duration", "200ms"], ["--max-size", "300K", "-F", "2000"]])
def test_an_older_perf_stops_at_a_limit(tmp_path, version, limit):
    work = ["sh", "-c", "while :; do :; done"]
    assert record(tmp_path, *limit, "--", *work, env=older(tmp_path, version)).returncode == 0
    assert result("info", tmp_path / "perf.data")["complete"]


@pytest.mark.usefixtures("perf")
def test_ctrl_c_while_perf_has_not_answered_keeps_the_recording(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", older(tmp_path, "mute")["PATH"])
    path = tmp_path / "perf.data"
    with running(
        tmp_path, *PERF_TUI, "record", "--light", "--", "sh", "-c", ">go; sleep 60"
    ) as one:
        until((tmp_path / "go").exists)
        one.send_signal(signal.SIGINT)
        assert one.wait(30) == 0
    assert result("info", path)["complete"]


@pytest.mark.usefixtures("perf")
@pytest.mark.parametrize("last_line", ['exec {} "$@"', '{} "$@"; exit $?'])
def test_a_wrappers_subshell_is_not_the_workload(tmp_path, last_line):
    environment = with_perf(tmp_path, "version=$(sleep 0.1; uname -r)\n" + last_line.format(REAL))
    work = ["sh", "-c", "echo $$; exec sleep 60"]
    done = record(tmp_path, "--light", "--duration", "200ms", "--", *work, env=environment)
    assert re.search(r"--tree (\d+)", done.stderr)[1] == done.stdout.strip()
    assert result("info", tmp_path / "perf.data")["complete"]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (NO_LIBRARY, "libtraceevent is necessary"),
        (UBUNTU, "linux-tools-6.8.0-51-generic linux-cloud-tools-6.8.0-51-generic"),
        (PARANOID, "observability operations is limited"),
    ],
)
def test_perfs_own_reason_is_kept(tmp_path, said, kept):
    done = record(tmp_path, "-a", env=with_perf(tmp_path, complaining(said)))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and kept in done.stderr


@pytest.mark.parametrize(("uid", "said"), [(0, PARANOID), (0, NO_LIBRARY), (1000, NO_LIBRARY)])
def test_nobody_is_told_to_be_root_where_that_would_not_help(monkeypatch, uid, said):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    for text in (
        refusals.failure_text(Request(Path("perf.data")), said),
        refusals.missing_text(Plan([], Sight.SWITCHES), said),
    ):
        assert "as root" not in text and refusals.reason(said) in text


def test_a_user_is_told_how_to_open_tracefs(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "remount,gid=$(id -g)" in refusals.missing_text(Plan([], Sight.OWN_TASKS), PARANOID)


@pytest.mark.usefixtures("perf")
def test_without_libtraceevent_it_records_switches_and_says_why(tmp_path):
    script = f'case "$*" in *sched:*) {complaining(NO_LIBRARY)};; esac; exec {REAL} "$@"'
    done = record(tmp_path, "--", "sleep", "0.05", env=with_perf(tmp_path, script))
    assert done.returncode == 0 and "libtraceevent is necessary" in done.stderr


def test_a_full_disk_is_named_and_the_earlier_recording_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", with_perf(tmp_path, "exit 1")["PATH"])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (path := tmp_path / "perf.data").write_text("earlier")
    outcome = run("record", "-a", "-o", path)
    assert outcome.status == 2 and "is full" in outcome.err and path.read_text() == "earlier"


@pytest.mark.usefixtures("perf")
def test_a_perf_that_cannot_write_on_is_a_failure(tmp_path):
    limit = 'case "$*" in *" true") ;; *) trap "" XFSZ; ulimit -f 1500;; esac'
    environment = with_perf(tmp_path, f'{limit}; exec {REAL} "$@"')
    work = ["sh", "-c", "while :; do :; done"]
    done = record(tmp_path, "--call-graph=dwarf", "--", *work, env=environment)
    assert done.returncode == 2 and "File too large" in done.stderr
    assert "The recording was not finished" in done.stderr
