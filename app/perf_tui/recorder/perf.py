"""One running `perf record`: started, prodded so that it writes promptly, and always stopped."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from perf_tui.errors import UserError
from perf_tui.lifetime import die_with
from perf_tui.recorder.plans import Plan, Request, paranoid_level, plans

_PING_SECONDS = 0.08
_STOP_SECONDS = 5
_INSTALL = (
    "perf is not installed. Install it with: apt install linux-perf (Debian), "
    "apt install linux-tools-$(uname -r) (Ubuntu), or dnf install perf (Fedora, RHEL)."
)


class Perf:
    """A context manager. Enter it on the main thread: perf ends when the entering thread does."""

    def __init__(self, request: Request, owns_terminal: bool) -> None:
        """Unless it `owns_terminal`, the workload's output goes to `log`."""
        self.request = request
        self.log = request.output.with_name(request.output.name + ".log")
        self.command_line = ""
        self.missing = ""
        self.workload: int | None = None
        self.written_until = 0  # on CLOCK_MONOTONIC, which is the recording's clock
        self._owns_terminal = owns_terminal
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline: float | None = None

    def __enter__(self) -> "Perf":
        request, perf = self.request, shutil.which("perf")
        if perf is None:
            raise UserError(_INSTALL)
        if request.command and not shutil.which(request.command[0]):
            raise UserError(f"There is no command {request.command[0]!r} to record.")
        if gone := [pid for pid in request.pids if not Path(f"/proc/{pid}").exists()]:
            raise UserError(f"There is no process {gone[0]}.")
        old = self._set_aside()
        try:
            for plan in plans(request):
                if self._start(perf, plan):
                    return self
                _remove(request.output)
            raise UserError(self._failure())
        except BaseException:
            self.stop()
            if old and not request.output.exists():
                old.rename(request.output)
            self.log.unlink(missing_ok=True)
            raise

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def stop_in(self, seconds: float) -> None:
        """Safe from any thread. The earliest deadline holds."""
        self._deadline = min(time.monotonic() + seconds, self._deadline or float("inf"))

    def dump(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGUSR2)

    def stop(self) -> None:
        """perf finishes its file, and ends the workload."""
        if self._process is None:
            return
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:  # perf waits for a workload that ignores SIGTERM
            if self.workload in _children(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(self.workload, signal.SIGKILL)
            try:
                self._process.wait(_STOP_SECONDS * 12)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def _set_aside(self) -> Path | None:
        """perf would do this too, but again for each attempt."""
        output = self.request.output
        old = output.with_name(output.name + ".old")
        try:
            self.log.write_bytes(b"")
            if not output.exists():
                return None
            if not (output.is_file() or (output / "data").is_file()):
                self.log.unlink()
                raise UserError(
                    f"{output} is in the way, and is no recording. Name another with -o."
                )
            _remove(old)
            return output.rename(old)
        except OSError as error:
            raise UserError(
                f"Cannot write {output}: {error.strerror}. Name another with -o."
            ) from error

    def _start(self, perf: str, plan: Plan) -> bool:
        """perf answers its control pipe only once its events are open and the workload runs."""
        (orders, control), (acks, answers) = os.pipe(), os.pipe()
        request = self.request
        words = ["record", *plan.options, "-o", str(request.output)]
        command = ["--", *request.command] if request.command else []
        with self.log.open("wb") as log:
            shared = self._owns_terminal
            self._process = subprocess.Popen(
                [perf, *words, f"--control=fd:{orders},{answers}", *command],
                stdin=None if shared else subprocess.DEVNULL,
                stdout=None if shared else log,
                stderr=log,
                pass_fds=(orders, answers),
                start_new_session=not shared,
                preexec_fn=partial(die_with, os.getpid(), signal.SIGTERM),
            )
        os.close(answers)
        self.command_line, self.missing = shlex.join(["perf", *words, *command]), plan.missing
        self.workload = None
        os.write(control, b"ping\n")
        while self.is_running and not select.select([acks], [], [], 0.005)[0]:
            if request.command and self.workload is None:
                self.workload = next(iter(_children(self.pid)), None)
        if select.select([acks], [], [], 0)[0] and os.read(acks, 4096):
            pipes = control, acks, orders
            threading.Thread(target=self._keep_prodding, args=pipes, daemon=True).start()
            return True
        for descriptor in (orders, control, acks):
            os.close(descriptor)
        self._process.wait()
        return (
            b"[ perf record: Captured" in self.log.read_bytes()
        )  # a workload that was over at once

    def _keep_prodding(self, control: int, acks: int, orders: int) -> None:
        """On a quiet workload perf writes nothing until something wakes it."""
        answered = 0
        while self.is_running:
            time.sleep(_PING_SECONDS)
            if self._deadline is not None and time.monotonic() >= self._deadline:
                self.stop()
            elif not self.request.flight:
                sent = time.monotonic_ns()
                os.write(control, b"ping\n")
                if select.select([acks], [], [], 1)[0] and os.read(acks, 4096):
                    # It answers first and writes afterwards, so only the ping before is sure.
                    self.written_until, answered = answered, sent
        for descriptor in (orders, control, acks):
            os.close(descriptor)

    def _failure(self) -> str:
        lines = [line.strip() for line in self.log.read_text(errors="replace").splitlines()]
        said = " ".join([line for line in lines if line and line != "Error:"][:2])
        if not any("paranoid" in line or "ermission" in line for line in lines):
            return f"perf could not record: {said or 'it gave no reason'}"
        own = self.request.pids or self.request.command
        return (
            f"Recording is not permitted: kernel.perf_event_paranoid is {paranoid_level()}. Run as root"
            + ("" if own else ", or record a program of your own with -p PID or -- COMMAND")
            + f", or allow it with: sudo sysctl kernel.perf_event_paranoid={2 if own else -1}"
        )


def _remove(recording: Path) -> None:
    if (recording / "data").is_file():
        shutil.rmtree(recording)
    else:
        recording.unlink(missing_ok=True)


def _children(parent: int) -> list[int]:
    found = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            if (
                int(Path("/proc", process, "stat").read_bytes().rpartition(b")")[2].split()[1])
                == parent
            ):
                found.append(int(process))
    return found
