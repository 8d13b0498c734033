"""One recording, from outside: its process is started, listened to, and always stopped."""

import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from perf_tui.errors import UserError
from perf_tui.lifetime import die_with
from perf_tui.recorder.control import is_readable
from perf_tui.recorder.guardian import GRACE_SECONDS, MARK, Guardian
from perf_tui.recorder.jvms import ask_jvms
from perf_tui.recorder.lookout import Lookout
from perf_tui.recorder.outputs import Log, full_disk_text, remove, replacing
from perf_tui.recorder.processes import all_pids, living, with_descendants
from perf_tui.recorder.request import Request
from perf_tui.recorder.runtime_files import RuntimeFiles
from perf_tui.recorder.runtime_names import (
    advice_for_command,
    advice_for_processes,
    naming_environment,
)

_POLL_SECONDS, _STOP_POLL_SECONDS = 0.1, 0.005
_FINISH_SECONDS = 60  # perf may read the whole recording again, for build ids
_MOST_NEWS_BYTES = 1 << 18
_SLOW_END_SECONDS = 2.5
_SLOW_END = f"Waiting for the command to end. It is killed after {GRACE_SECONDS} s, or by Ctrl-C."
_KILLED = "The command did not end on SIGTERM, and was killed."


class Recorder:
    """A context manager. Enter it on the main thread: it stops when the entering thread ends."""

    def __init__(
        self, request: Request, owns_terminal: bool, on_start: Callable[[], object] = lambda: None
    ) -> None:
        """Unless it `owns_terminal`, the workload's output goes to `log`."""
        self.request, self._on_start = request, on_start
        self.pid = 0  # of the capturing process, which tells the following
        self.introduction: list[str] = []
        self.command_line = self.missing = self.problem = self.notice = ""
        self.workload: int | None = None
        self.written_until = 0  # on CLOCK_MONOTONIC, which is the recording's clock
        self.seconds = 0.0  # for which it has recorded
        self.is_full = False
        self._shares_terminal = owns_terminal and bool(request.command)
        self._process: subprocess.Popen[bytes] | None = None
        self._guardian: Guardian | None = None
        self._deadline = math.inf
        self._was_stopped = False
        self._stopping, self._listening = threading.Lock(), threading.Lock()
        self._stopping_since: float | None = None
        self._ending_notice = ""
        self.lookout = Lookout()
        self.jvm_maps: dict[int, str] = {}  # by pid, once they have been asked for
        self.runtime_files = RuntimeFiles(request.command)

    def __enter__(self) -> "Recorder":
        request = self.request
        if request.command and not shutil.which(request.command[0]):
            raise UserError(f"There is no command {request.command[0]!r} to record.")
        if gone := [pid for pid in request.pids if not living(pid)]:
            raise UserError(f"There is no process {gone[0]}.")
        self.log = Log(request.output)
        try:
            if problem := full_disk_text(request.output):
                raise UserError(problem)
            with replacing(request.output):
                self._start()
        except BaseException:
            self.stop()
            self.log.close(keep=False)
            raise
        threading.Thread(target=self._supervise, daemon=True).start()
        if not request.light:
            self._while_running(self.lookout.watch, self._targets)
        if request.runtime_names and request.command:
            self._while_running(self.runtime_files.watch, lambda: with_descendants([self.pid]))
        return self

    def _while_running(self, watch: Callable[..., None], pids: Callable[[], Sequence[int]]) -> None:
        threading.Thread(target=watch, args=(pids, lambda: self.is_running), daemon=True).start()

    def naming_advice(self) -> list[str]:
        """For a target whose runtime will leave its functions unnamed."""
        request = self.request
        if request.light:
            return []
        found = advice_for_processes(with_descendants(request.pids), request.runtime_names)
        return found if request.runtime_names else [*found, advice_for_command(request.command)]

    def ask_for_names(self) -> list[str]:
        """Of JVMs that we did not start. Returns what went wrong."""
        request = self.request
        is_attached = request.pids or not request.command
        is_wanted = request.runtime_names and is_attached
        return ask_jvms(self._targets(), self.jvm_maps) if is_wanted else []

    def _targets(self) -> Sequence[int]:
        roots = self.request.pids or [self.workload or self.pid] * bool(self.request.command)
        return with_descendants(roots) if roots else all_pids()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def status(self) -> int:
        """The workload's, as a shell would give it. 0 if it was told to stop."""
        code = self._process.returncode if self._process and not self._was_stopped else 0
        return 128 - code if code and code < 0 else code or 0

    @property
    def notices(self) -> list[str]:
        """Why it has stopped early, and how the command takes being ended."""
        return list(filter(None, (self.notice, self._ending_notice)))

    def stop_in(self, seconds: float) -> None:
        """Safe from any thread. The earliest deadline holds."""
        self._deadline = min(time.monotonic() + seconds, self._deadline)

    def dump(self) -> None:
        self._signal(signal.SIGUSR2)

    def stop(self, tell_notices: Callable[[], None] = lambda: None) -> None:
        """The file is finished. The workload ends, with all that it has started."""
        if self._process is None:
            return
        since = self._ask_to_stop(self._process)
        while self.is_running:
            waited = time.monotonic() - since
            is_slow = waited > _SLOW_END_SECONDS and bool(self.workload and living(self.workload))
            self._ending_notice = _SLOW_END * is_slow
            if waited > GRACE_SECONDS + _FINISH_SECONDS:
                self._process.kill()
            try:
                tell_notices()
                time.sleep(_STOP_POLL_SECONDS)
            except KeyboardInterrupt:  # an early one is no impatience: a hang-up can come twice
                if is_slow and self._guardian:
                    self._guardian.cut_grace_short()
                elif waited > _SLOW_END_SECONDS:
                    raise
        while self._listen(0):
            pass
        was_killed = self._process.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
        self._ending_notice = _KILLED * (was_killed and self._was_stopped and bool(self.workload))
        if self._guardian:
            self._guardian.close()

    def _ask_to_stop(self, process: subprocess.Popen[bytes]) -> float:
        """Asks only once, and returns when that was."""
        with self._stopping:
            if self._stopping_since is None:
                self._stopping_since, is_cut_short = time.monotonic(), self.is_running
                self._was_stopped |= is_cut_short
                if self._guardian:
                    self._guardian.dismiss(ends_all=is_cut_short)
                self._signal(signal.SIGTERM)
                if is_cut_short and not self._shares_terminal:  # so its process group is its own
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGTERM)
            return self._stopping_since

    def _signal(self, number: int) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _start(self) -> None:
        self._launch()
        try:
            while not (self.introduction or self.problem) and (self._listen(1) or self.is_running):
                pass
            self._on_start()
        except KeyboardInterrupt:
            self.stop()
            if not self.introduction:
                remove(self.request.output)
                raise
        if not self.introduction:
            self.stop()
            remove(self.request.output)
            said = self.log.text().strip().rpartition("\n")[2]
            raise UserError(self.problem or f"The recorder did not start. {said}".strip())

    def _launch(self) -> None:
        request, shared = self.request, self._shares_terminal
        mark = f"{os.getpid()}.{time.monotonic_ns()}"
        variables = {**(naming_environment() if request.runtime_names else {}), MARK: mark}
        self._news, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # -P keeps the working directory's files from being imported, perhaps by root.
        words = [sys.executable, "-P", "-m", "perf_tui.recorder.capture", str(theirs.fileno())]
        with theirs:
            self._process = subprocess.Popen(
                [*words, json.dumps(variables), *request.to_words()],
                stdin=None if shared else subprocess.DEVNULL,
                stdout=None if shared else self.log.file,
                stderr=None if shared else self.log.file,
                pass_fds=[theirs.fileno()],
                start_new_session=not shared,
                preexec_fn=partial(die_with, os.getpid(), signal.SIGTERM),
            )
        self.pid, self._guardian = self._process.pid, Guardian(self._process.pid, mark)

    def _listen(self, seconds: float) -> bool:
        """False if it has said nothing."""
        is_readable(self._news.fileno(), seconds)
        with self._listening:
            if not is_readable(self._news.fileno(), 0):
                return False
            message, descriptors, *_ = socket.recv_fds(self._news, _MOST_NEWS_BYTES, 1)
            news = json.loads(message or "{}")
            key = news.pop("file", "")
            for each in descriptors:
                os.set_inheritable(each, False)
                self.lookout.sightings.files[key] = Path(f"/proc/self/fd/{each}")
            vars(self).update(news)
        return bool(message)

    def _supervise(self) -> None:
        while self.is_running:
            if not self._listen(_POLL_SECONDS):
                time.sleep(_STOP_POLL_SECONDS)
            if self._is_due_to_stop():
                self.stop()

    def _is_due_to_stop(self) -> bool:
        request = self.request
        if self.is_full or self.problem or time.monotonic() >= self._deadline:
            return True
        # Whole CPUs are recorded, so nothing else notices that the target has gone.
        return bool(request.pids) and not request.command and not any(map(living, request.pids))
