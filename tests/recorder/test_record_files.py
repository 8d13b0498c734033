"""`record` loses no file, and leaves no process."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from code_support import build, functions, own_cache  # noqa: F401
from loading.test_live import until
from recorder.test_record import children, either, has_ended, has_started, record, running  # noqa: F401
from support import PERF_TUI, result, threads

pytestmark = pytest.mark.usefixtures("either")
BUSY = """
#include <time.h>
__attribute__((noipa)) void NAME(void) {
  while (clock() < CLOCKS_PER_SEC / 10) for (volatile int i = 0; i < 100000; i++) {}
}
int main(void) { NAME(); }
"""


@pytest.mark.parametrize("name", ["perf.data", "perf.data.log", "perf.data.symbols"])
@pytest.mark.parametrize("exists", [True, False])
def test_no_link_is_written_through(tmp_path, name, exists):
    if exists:
        (tmp_path / "precious").write_text("mine")
    (tmp_path / name).symlink_to("precious")
    assert record(tmp_path, "--light", "--", "true").returncode == 0
    assert (tmp_path / "precious").exists() == exists
    assert not exists or (tmp_path / "precious").read_text() == "mine"


@pytest.mark.parametrize("name", ["perf.data.log", "perf.data.symbols"])
def test_a_users_own_file_is_kept(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for _ in range(2):
        assert record(tmp_path, "--light", "--", "true").returncode == 0
    assert (tmp_path / name).read_text() == "mine"


def test_of_two_recorders_in_one_folder_the_second_is_refused(tmp_path):
    words = [*PERF_TUI, "record", "--light", "--", "sleep", "60"]
    with running(tmp_path, *words) as one, running(tmp_path, *words) as other:
        until(lambda: one.poll() is not None or other.poll() is not None)
        refused, first = (one, other) if one.poll() is not None else (other, one)
        assert refused.returncode == 2 and "still being recorded" in refused.stderr.read()
        assert has_started(first)
        first.terminate()
        assert first.wait(30) == 0
    assert sorted(os.listdir(tmp_path)) == ["perf.data", "perf.data.symbols"]
    assert result("info", tmp_path / "perf.data")["complete"]


def test_names_outlive_a_rebuild_and_the_next_recording(tmp_path):
    for name in ("first_build", "second_build"):
        assert record(tmp_path, "--", build(tmp_path, BUSY.replace("NAME", name))).returncode == 0
    (tmp_path / "program").unlink()
    assert "first_build" in functions(tmp_path / "perf.data.old")
    assert "second_build" in functions(tmp_path / "perf.data")
    assert (tmp_path / "perf.data.symbols").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("options", [[], ["--threads"], ["--flight"], ["--stop-on-delay", "99s"]])
def test_under_sudo_the_files_go_to_the_invoking_user(tmp_path, options):
    environment = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "4321"}
    done = record(tmp_path, "--light", *options, "--", "sleep", "0.1", env=environment)
    assert done.returncode == 0 and len(files := list(tmp_path.rglob("*"))) > 1
    assert {(each.stat().st_uid, each.stat().st_gid) for each in files} == {(1234, 4321)}


@pytest.mark.parametrize("rate", [["-F", "99"], ["--freq=99"], ["-TF99"], ["-c", "10000000"]])
def test_a_rate_thins_only_the_clock(tmp_path, rate):
    work = ["perf", "bench", "sched", "pipe", "-l", "2000"]
    assert record(tmp_path, "--light", *rate, "--", "taskset", "1", *work).returncode == 0
    found = threads(tmp_path / "perf.data", "--comm", "sched-pipe").values()
    assert sum(row["switches"] for row in found) >= 3900
    names = [event["name"] for event in result("info", tmp_path / "perf.data")["events"]]
    assert {"cpu-clock/freq=99/I", "cpu-clock/period=10000000/I"} & set(names)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGINT])
def test_a_killed_workload_has_the_status_that_a_shell_gives(tmp_path, ending):
    done = record(tmp_path, "--light", "--", "sh", "-c", f"kill -{int(ending)} $$")
    assert done.returncode == 128 + ending and signal.strsignal(ending) in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_workloads_children_end_with_it(tmp_path, ending):
    work = "sleep 60 & (trap '' TERM; exec sleep 60) & wait"
    with running(tmp_path, *PERF_TUI, "record", "--light", "--", "sh", "-c", work) as recorder:
        assert has_started(recorder)
        workload = min(children(*children(recorder.pid)))
        until(lambda: len(children(workload)) == 2)
        family = [*children(recorder.pid), workload, *children(workload)]
        time.sleep(0.3)
        recorder.send_signal(ending)
        until(lambda: all(map(has_ended, family)))
    assert result("info", tmp_path / "perf.data")["complete"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_an_orphan_ends_with_the_workload_too(tmp_path, ending):
    work = "(sleep 60 & echo $! >pid); touch ready; sleep 60"
    with running(tmp_path, *PERF_TUI, "record", "--light", "--", "sh", "-c", work) as recorder:
        assert has_started(recorder)
        until((tmp_path / "ready").exists)
        recorder.send_signal(ending)
        until(lambda: has_ended(int((tmp_path / "pid").read_text())))


def slow_to_end(seconds):
    handler = f"lambda *_: (signal(15, lambda *_: 0), sleep({seconds}), open('saved', 'w'), exit())"
    program = f"from signal import signal; from time import sleep; signal(15, {handler})"
    return "--light", "--", sys.executable, "-c", f"{program}; open('ready', 'w'); sleep(60)"


@pytest.mark.parametrize("is_patient", [True, False])
def test_a_workload_gets_time_to_save_its_data_unless_the_user_insists(tmp_path, is_patient):
    with running(tmp_path, *PERF_TUI, "record", *slow_to_end(4 if is_patient else 60)) as recorder:
        assert has_started(recorder)
        until((tmp_path / "ready").exists)
        recorder.send_signal(signal.SIGINT)
        assert any(line.startswith("Waiting for the command") for line in recorder.stderr)
        if not is_patient:
            recorder.send_signal(signal.SIGINT)
        assert ("was killed" in recorder.stderr.read()) != is_patient
    assert (tmp_path / "saved").exists() == is_patient
    assert result("info", tmp_path / "perf.data")["complete"]


def test_a_rate_past_the_kernels_limit_is_lowered(tmp_path):
    done = record(tmp_path, "--light", "-F", "99999999", "--", "true")
    assert done.returncode == 0 and "kernel.perf_event_max_sample_rate" in done.stderr


def test_a_command_that_never_ran_gets_no_verdict(tmp_path):
    (tmp_path / "script").write_text("#!/no/such/interpreter\n")
    (tmp_path / "script").chmod(0o755)
    done = record(tmp_path, "--light", "--", "./script")
    assert done.returncode == 2 and "No such file" in done.stderr and "stall" not in done.stderr


def test_a_pack_is_as_private_as_its_own_run(tmp_path):
    for _ in range(2):
        for piece in tmp_path.glob("perf.data.2*"):
            piece.chmod(0o644)
        assert record(tmp_path, "--light", "--stop-on-delay", "99s", "--", "true").returncode == 0
    assert (tmp_path / "perf.data.symbols").stat().st_mode & 0o777 == 0o600


def test_what_a_finished_workload_left_running_is_left_alone(tmp_path):
    words = [*PERF_TUI, "record", "--light", "--", "sh", "-c", "sleep 60 & echo $! >pid; sleep .2"]
    subprocess.run(words, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    pid = int((tmp_path / "pid").read_text())
    assert not has_ended(pid)
    os.kill(pid, signal.SIGKILL)


def test_the_pieces_of_an_earlier_run_keep_their_names(tmp_path):
    program = build(tmp_path, BUSY.replace("NAME", "first_build"))
    assert record(tmp_path, "--stop-on-delay", "99s", "--", program).returncode == 0
    program.unlink()
    piece = max(tmp_path.glob("perf.data.2*"))
    assert record(tmp_path, "--light", "--", "true").returncode == 0
    assert "first_build" in functions(piece)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "mine",
    [
        {"out": "notes"},
        {"out": "PERFILE2 earlier", "out.old": "notes"},
        {"out/data/results.csv": "mine"},
        {"out/data": "mine", "out/data.1": "mine too"},
        {"out/data": "PERFILE2", "out/kcore_dir/notes": "mine"},
        {"out": "PERFILE2 earlier", "out.old/data/results.csv": "mine"},
    ],
)
def test_only_a_recording_gives_way_to_a_new_one(tmp_path, mine):
    for name, text in mine.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before, done = files_in(tmp_path), record(tmp_path, "--light", "-o", "out", "--", "true")
    assert done.returncode == 2 and "is in the way" in done.stderr and files_in(tmp_path) == before


def test_an_empty_file_is_used_and_does_not_push_out_the_recording_before(tmp_path):
    (tmp_path / "perf.data").touch()
    (tmp_path / "perf.data.old").write_text("PERFILE2 earlier")
    assert record(tmp_path, "--light", "--", "true").returncode == 0
    assert (tmp_path / "perf.data.old").read_text() == "PERFILE2 earlier"
    assert sorted(os.listdir(tmp_path)) == ["perf.data", "perf.data.old", "perf.data.symbols"]


@pytest.mark.parametrize("options", [[], ["--threads"]])
def test_recording_again_and_again_keeps_two_of_each(tmp_path, options):
    for _ in range(4):
        assert record(tmp_path, "--light", *options, "--", "true").returncode == 0
    assert sorted(os.listdir(tmp_path)) == [
        *("perf.data", "perf.data.old", "perf.data.old.symbols", "perf.data.symbols")
    ]


@pytest.mark.parametrize(
    ("keep", "copy"),
    [
        ("gzip perf.data", "perf.data.gz"),
        ("gzip -k perf.data", "perf.data.gz"),
        ("cp perf.data slow", "slow"),
        ("mv perf.data slow", "slow"),
        ("tar czf run.tgz perf.data", "run.tgz"),
    ],
)
def test_a_recording_that_was_put_by_keeps_its_names(tmp_path, keep, copy):
    program = build(tmp_path, BUSY.replace("NAME", "first_build"))
    assert record(tmp_path, "--", program).returncode == 0
    program.unlink()
    subprocess.run(keep.split(), cwd=tmp_path, check=True)
    for _ in range(3):
        assert record(tmp_path, "--light", "--", "true").returncode == 0
    assert "first_build" in functions(tmp_path / copy)


def test_names_are_saved_though_a_users_file_has_the_packs_name(tmp_path):
    (tmp_path / "perf.data.symbols").write_text("mine")
    program = build(tmp_path, BUSY.replace("NAME", "first_build"))
    assert "perf.data.1.symbols" in record(tmp_path, "--", program).stderr
    program.unlink()
    assert "first_build" in functions(tmp_path / "perf.data")


@pytest.mark.parametrize(
    "hindrance",
    ["after._MOST_READ_BYTES = 0", "after.loading = lambda *_: signal.raise_signal(2)"],
    ids=["too large", "ctrl-c"],
)
def test_the_names_of_files_are_saved_though_the_recording_is_not_read(tmp_path, hindrance):
    if not shutil.which("flock"):
        pytest.skip("flock is not installed")
    script = "import signal, perf_tui.cli as cli, perf_tui.cli.after_recording as after;"
    work = "exec 777>unused; flock spool sleep 0.8 & sleep 0.1; flock spool true"
    words = [sys.executable, "-c", f"{script}{hindrance}; cli.run_and_exit()", "record"]
    subprocess.run([*words, "--", "bash", "-c", work], cwd=tmp_path, check=True)
    path, pack = tmp_path / "perf.data", tmp_path / "perf.data.symbols"
    for has_unused in (True, False):
        finding = result("diagnose", path, "--comm", "flock")["findings"][0]
        assert finding["waited_on"] == str(tmp_path / "spool")
        assert (b"/unused" in gzip.decompress(pack.read_bytes())) == has_unused
        result("pack", path)


def test_under_nohup_a_hangup_does_not_end_the_recording(tmp_path):
    words = ["nohup", *PERF_TUI, "record", "--light", "--", "sh", "-c", "sleep 1; touch done"]
    with running(tmp_path, *words) as recorder:
        assert any(line.startswith("Recording with") for line in recorder.stderr)
        recorder.send_signal(signal.SIGHUP)
        assert recorder.wait(30) == 0 and (tmp_path / "done").exists()


def test_a_wait_for_a_stall_gives_no_all_clear_when_blind(tmp_path):
    done = record(tmp_path, "--light", "--stop-on-stall", "50ms", "--", "sleep", "0.3")
    assert "Not judged: sleep" in done.stderr and "No selected thread" not in done.stderr
