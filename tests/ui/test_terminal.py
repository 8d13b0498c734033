"""The product under a real terminal and a real shell."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from loading.test_live import turns, until
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from recorder.test_record import children, has_ended, refusal
from support import PERF_TUI, SHOP

TUI = shlex.join(PERF_TUI)


class Terminal:
    def __init__(self, socket, folder):
        self._words = ["tmux", "-u", "-f", os.devnull, "-S", socket]
        shell = "env -u NO_COLOR LC_ALL=C.UTF-8 PS1='ready> ' HISTFILE= bash --norc --noediting"
        self.tmux("new-session", "-d", "-x", "120", "-y", "30", "-c", folder, f"exec {shell}")
        self.see("ready>")
        self.shell = int(self.ask("pane_pid"))
        self._settings = self.settings()

    def tmux(self, *words):
        return subprocess.check_output([*self._words, *words], encoding="utf-8", timeout=30)

    def ask(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def settings(self):
        return subprocess.check_output(["stty", "-g", "-F", self.ask("pane_tty")])

    def type(self, line):
        self.tmux("send-keys", "-l", line, ";", "send-keys", "Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def see(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p", "-J"), re.M):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{screen}"
            time.sleep(0.03)
        return screen

    def assert_restored(self):
        modes = ("alternate_on", "mouse_any_flag", "cursor_flag")
        assert [self.ask(mode) for mode in modes] == ["0", "0", "1"]
        assert self.settings() == self._settings


@pytest.fixture
def terminal(tmp_path):
    if not (shutil.which("tmux") and shutil.which("bash")):
        pytest.skip("tmux or bash is not installed")
    with tempfile.TemporaryDirectory() as short:  # a socket's path has to be
        opened = Terminal(str(Path(short, "socket")), tmp_path)
        yield opened
        subprocess.run([*opened._words, "kill-server"], capture_output=True)


@pytest.fixture
def perf():
    if refusal():
        pytest.skip(refusal())


def test_browsing_suspending_and_quitting(terminal):
    terminal.type(f"{TUI} {shlex.quote(str(SHOP))} --comm audio")
    terminal.see(r"▶audio")
    terminal.press("w", "e")
    terminal.see(r"reindex \(real-time\) held it")
    terminal.press("C-z")
    terminal.see("Stopped")
    terminal.assert_restored()
    terminal.type("fg; echo status $?")
    terminal.see(r"(?s)Samples.*reindex \(real-time\) held it.*q quit")
    terminal.press("C-c")
    terminal.see("^status 0")
    terminal.assert_restored()


def test_ascii_without_colour_and_a_kill(terminal):
    terminal.type(f"NO_COLOR=1 {TUI} {shlex.quote(str(SHOP))} --ascii; echo status $?")
    assert terminal.see("audio").isascii()
    codes = re.findall(r"\x1b\[([\d;]*)m", terminal.tmux("capture-pane", "-p", "-e"))
    colours = {*range(30, 39), *range(40, 49), *range(90, 108)}
    assert codes and not colours & {int(n or 0) for code in codes for n in code.split(";")}
    os.kill(*children(terminal.shell), signal.SIGTERM)
    terminal.see(r"^status 1\d\d")
    terminal.assert_restored()


def test_a_silent_pipe_takes_keys_and_lets_go(terminal, tmp_path):
    (tmp_path / "start").write_bytes(turns(0, 50).pipe())
    terminal.type(f"(cat start; exec sleep 100) | {TUI} -")
    terminal.see(r"(?s)LIVE.*t10")
    terminal.press("C-z")
    terminal.see("Stopped")
    terminal.type("fg")
    terminal.see(r"(?s)LIVE.*t10.*q quit")
    terminal.press("Space")
    terminal.see("paused")
    terminal.press("q")
    terminal.see("Ctrl-C stops it")
    terminal.assert_restored()
    until(lambda: sum(not has_ended(pid) for pid in children(terminal.shell)) == 1)


def test_a_reader_that_leaves_early_is_no_error(terminal):
    terminal.type(
        f"{TUI} events {shlex.quote(str(SHOP))} | head -1; echo status ${{PIPESTATUS[0]}}"
    )
    assert "Traceback" not in terminal.see("^status 0")


def test_a_real_perf_through_a_pipe(terminal, perf):
    events = "-a -m 8 --no-bpf-event -e sched:sched_switch -e sched:sched_waking"
    workload = "sh -c 'until [ -e stop ]; do sleep 0.01; done'"
    terminal.type(f"perf record -q {events} -o - -- {workload} | {TUI} - --comm sleep; echo left")
    terminal.see(r"(?s)LIVE.*▶sleep")
    Path(terminal.ask("pane_current_path"), "stop").touch()
    assert "partial" not in terminal.see("ended")
    terminal.press("q")
    terminal.see("^left")
    terminal.assert_restored()


def test_record_shows_a_quiet_workload_and_keeps_its_output_off_the_screen(
    terminal, perf, tmp_path
):
    terminal.type(f"{TUI} record -- sh -c 'echo noise$((6*7)); sleep 100; :'; echo status $?")
    assert "noise42" not in terminal.see(r"(?s)LIVE.*Selected: pid.*[ ▶]sleep  ")
    terminal.press("T")
    terminal.see(r"┬\d\d:\d\d:\d\d")
    family = children(terminal.shell)
    for _ in ("perf", "sh", "sleep"):
        family += children(family[-1])
    assert len(family) == 4
    terminal.press("q")
    assert re.search(r"(?s)Recording with .*noise42.*Recorded", terminal.see("^status 0"))
    terminal.assert_restored()
    until(lambda: all(map(has_ended, family)))
    assert load(str(tmp_path / "perf.data"), LoadOptions()).recording.complete


def test_closing_the_terminal_finishes_the_recording(terminal, perf, tmp_path):
    terminal.type(f"{TUI} record -a --light")
    terminal.see("LIVE")
    (viewer,) = children(terminal.shell)
    (recorder,) = children(viewer)
    terminal.tmux("kill-server")
    until(lambda: has_ended(viewer) and has_ended(recorder))
    assert load(str(tmp_path / "perf.data"), LoadOptions()).recording.complete


@pytest.mark.parametrize("command", ["{0}", "diff {0} {0}", "record -a --light --flight"])
def test_a_hangup_signal_restores_a_terminal_that_is_still_there(terminal, command, request):
    if command.startswith("record"):
        request.getfixturevalue("perf")
    terminal.type(f"{TUI} {command.format(shlex.quote(str(SHOP)))}; echo status $?")
    terminal.see("audio|Flight recorder is on")
    os.kill(*children(terminal.shell), signal.SIGHUP)
    terminal.see(r"^status \d")
    terminal.assert_restored()


def test_the_browser_ends_when_its_terminal_goes_away_with_no_signal():
    master, slave = os.openpty()  # it is no process's controlling terminal
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with subprocess.Popen([*PERF_TUI, SHOP], **streams, start_new_session=True) as browser:
        try:
            os.close(slave)
            drawn = b""
            while b"audio" not in drawn:
                drawn += os.read(master, 1 << 16)
            os.close(master)
            assert browser.wait(30) == 128 + signal.SIGHUP
        finally:
            browser.kill()


def test_a_bad_theme_is_refused_before_perf_starts(terminal, tmp_path):
    terminal.type(f"{TUI} record --theme nosuch -a; echo status $?")
    assert "There is no theme" in terminal.see("^status 2") and os.listdir(tmp_path) == []


def test_a_flight_recorder_names_the_dump_that_was_looked_at(terminal, perf):
    terminal.type(f"{TUI} record -a --light --flight")
    terminal.see("Flight recorder is on")
    terminal.press("Enter")
    terminal.see("q quit")
    terminal.press("q")
    terminal.see("Still recording")
    terminal.press("q")
    screen = terminal.see("Open it with")
    assert re.search(r"Dumped (\S+)", screen)[1] == re.search(r"with: perf-tui (\S+)", screen)[1]


@pytest.mark.parametrize(("given", "rate"), [({}, "240"), ({"TEXTUAL_FPS": "10"}, "10")])
def test_frames_follow_keys_closely_unless_the_user_sets_a_rate(given, rate):
    code = "import perf_tui.cli.terminal, textual.screen as s; print(round(1 / s.UPDATE_PERIOD))"
    own = {name: value for name, value in os.environ.items() if name != "TEXTUAL_FPS"}
    assert subprocess.check_output([sys.executable, "-c", code], env=own | given).split() == [
        rate.encode()
    ]
