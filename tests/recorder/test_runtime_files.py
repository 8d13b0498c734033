"""`record --runtime-names` ends no process, and leaves no file behind."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from code_support import functions, own_cache, tool  # noqa: F401
from loading.test_live import until
from recorder.test_record import perf, record, running  # noqa: F401
from support import PERF_TUI
from symbols.test_runtimes import PROGRAMS, java_command

pytestmark = pytest.mark.usefixtures("perf")
BUILD_REPORT = "void Reports.buildReport(long)"


@contextmanager
def started(words, **options):
    with subprocess.Popen(words, stdout=subprocess.PIPE, bufsize=0, **options) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()
            Path(f"/tmp/.java_pid{process.pid}").unlink(missing_ok=True)


def attach(folder, process):
    done = record(folder, "--no-tui", "--runtime-names", "--duration", "2s", "-p", process.pid)
    assert done.returncode == 0 and process.poll() is None, done.stderr
    return done.stderr


def maps():
    return set(Path("/tmp").glob("perf-*.map"))


@pytest.mark.parametrize("trap", ["", "trap 'exit 0' QUIT;"], ids=["default", "its own handler"])
def test_a_program_that_only_maps_libjvm_is_not_signalled(tmp_path, trap):
    tool("java", "--version")
    library = next(Path(shutil.which("java")).resolve().parents[1].rglob("libjvm.so"))
    words = ["sh", "-c", f"{trap} unset LD_PRELOAD; echo; while sleep 0.1; do :; done"]
    options = {"preexec_fn": lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL)}
    with started(words, env=os.environ | {"LD_PRELOAD": str(library)}, **options) as process:
        assert "was not asked for its names" in attach(tmp_path, process)


@pytest.mark.parametrize("option", ["-Xrs", "-XX:+DisableAttachMechanism"])
def test_a_jvm_that_would_not_take_the_signal_for_a_request_is_left_alone(tmp_path, option):
    java, *rest = java_command(tmp_path)
    with started([java, option, "-XX:-UsePerfData", *rest, "again"]) as process:
        Path(f"/tmp/.java_pid{process.pid}").unlink(missing_ok=True)  # as tmpfiles.d does
        assert "was not asked for its names" in attach(tmp_path, process)


@pytest.mark.parametrize("options", [[], ["-Xrs"]])
@pytest.mark.parametrize("earlier", [None, "1000 10 mine\n"])
def test_a_running_jvms_map_is_left_as_it_was(tmp_path, options, earlier):
    java, *rest = java_command(tmp_path)
    with started([java, *options, *rest, "again"]) as process:
        path = Path(f"/tmp/perf-{process.pid}.map")
        path.write_text(earlier) if earlier else path.unlink(missing_ok=True)
        attach(tmp_path, process)
    assert (path.read_text() if path.exists() else None) == earlier
    path.unlink(missing_ok=True)
    assert BUILD_REPORT in functions(tmp_path / "perf.data")


def test_the_maps_and_logs_of_a_commands_runtimes_are_removed(tmp_path):
    tool("node", "--version")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/isolate-0x1-1-v8.log").write_text("mine")
    before, java = maps(), " ".join(java_command(tmp_path))
    work = f"cd app; node -e 1; node {PROGRAMS / 'reports.js'}; {java}"
    assert record(tmp_path, "--no-tui", "--runtime-names", "--", "sh", "-c", work).returncode == 0
    assert maps() <= before and os.listdir(tmp_path / "app") == ["isolate-0x1-1-v8.log"]
    assert {BUILD_REPORT, "buildReport (reports.js:4)"} <= functions(tmp_path / "perf.data")


@pytest.mark.parametrize("words", ["node --perf-basic-prof", "NODE_OPTIONS=--perf-basic-prof node"])
def test_a_map_that_the_user_has_asked_for_stays(tmp_path, words):
    tool("node", "--version")
    (tmp_path / "start").write_text(f"{words} -p 'setTimeout(() => 0, 300), process.pid'")
    done = record(tmp_path, "--no-tui", "--runtime-names", "--", "sh", "start")
    assert (path := Path(f"/tmp/perf-{done.stdout.strip()}.map")).exists()
    path.unlink()


def test_a_profile_that_the_user_has_asked_for_stays(tmp_path):
    tool("node", "--version")
    record(tmp_path, "--no-tui", "--runtime-names", "--", "node", "--prof", "-e", "1")
    assert len(list(tmp_path.glob("isolate-*.log"))) == 1


def test_ctrl_c_upon_ctrl_c_loses_no_name_and_leaves_no_map(tmp_path):
    tool("node", "--version")
    spin = "function spin() { for (let i = 0; i < 1e7; i++); } for (let n = 0; ; n++) { spin();"
    spin += "if (n == 50) require('fs').writeFileSync('ready', ''); }"
    before, words = maps(), [*PERF_TUI, "record", "--runtime-names", "--", "node", "-e", spin]
    with running(tmp_path, *words) as recorder:
        until((tmp_path / "ready").exists)
        while recorder.poll() is None:
            recorder.send_signal(signal.SIGINT)
            time.sleep(0.02)
        assert "Traceback" not in recorder.stderr.read()
    assert maps() <= before and not list(tmp_path.glob("isolate-*"))
    assert any(name.startswith("spin ") for name in functions(tmp_path / "perf.data"))
