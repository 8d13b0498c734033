"""One running `perf record`: started, prodded so that it writes promptly, and always stopped."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from perf_tui.errors import UserError
from perf_tui.lifetime import die_with
from perf_tui.present.units import size
from perf_tui.recorder.governor import Governor
from perf_tui.recorder.outputs import remove, replacing, size_of
from perf_tui.recorder.plans import Plan, Request, paranoid_level, plans

_PING_SECONDS = 0.08
_TICK_SECONDS = 0.02  # a flood of copies fills a buffer in about five of these
_URGENT_NICE = -20  # among hundreds of runnable threads, perf would not get to empty its buffers
_WORKLOAD_STOP_SECONDS = 2
_PERF_STOP_SECONDS = 60  # it may read the whole recording again, for build ids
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
        self.plan = Plan([])
        self.seconds = 0.0  # for which it has recorded
        self.workload: int | None = None
        self.written_until = 0  # on CLOCK_MONOTONIC, which is the recording's clock
        self._shares_terminal = owns_terminal and bool(request.command)
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline: float | None = None
        self._was_stopped = False
        self._governor = Governor(())
        self._out_of_room = ""

    def __enter__(self) -> "Perf":
        request = self.request
        if not shutil.which("perf"):
            raise UserError(_INSTALL)
        if request.command and not shutil.which(request.command[0]):
            raise UserError(f"There is no command {request.command[0]!r} to record.")
        if gone := [pid for pid in request.pids if not _is_alive(pid)]:
            raise UserError(f"There is no process {gone[0]}.")
        try:
            self.log.write_bytes(b"")
        except OSError as error:
            problem = f"Cannot write {request.output}: {error.strerror}"
            raise UserError(f"{problem}. Name another with -o.") from error
        try:
            with replacing(request.output):
                self._start_best_plan()
        except BaseException:
            self.stop()
            self.log.unlink(missing_ok=True)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def status(self) -> int:
        """As a shell would give it. perf passes on the workload's. 0 if it was told to stop."""
        code = self._process.returncode if self._process and not self._was_stopped else 0
        if not code or code == -signal.SIGTERM:  # as at --max-size, where perf ends the workload
            return 0
        return code if code > 0 else 128 - code

    @property
    def notices(self) -> list[str]:
        """What it has had to leave out so far."""
        return list(filter(None, [*self._governor.notices.values(), self._out_of_room]))

    def stop_in(self, seconds: float) -> None:
        """Safe from any thread. The earliest deadline holds."""
        self._deadline = min(time.monotonic() + seconds, self._deadline or float("inf"))

    def dump(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGUSR2)

    def stop(self) -> None:
        """perf finishes its file, and ends the workload."""
        if self._process is None or not self.is_running:
            return
        self._was_stopped = True
        with suppress(ProcessLookupError):
            # With no terminal, nothing else would ever reach the workload's own children.
            (os.kill if self._shares_terminal else os.killpg)(self.pid, signal.SIGTERM)
        try:
            self._process.wait(_WORKLOAD_STOP_SECONDS)
        except subprocess.TimeoutExpired:  # perf waits for a workload that ignores SIGTERM
            if self.workload and self.workload in _children(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(self.workload, signal.SIGKILL)
            try:
                self._process.wait(_PERF_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def _start_best_plan(self) -> None:
        # A plan for some tasks only would follow their new children, but not the present ones.
        for plan in plans(self.request, _with_descendants(self.request.pids)):
            if self._shares_terminal and not self._rehearse(plan):
                continue
            with tempfile.TemporaryDirectory(prefix="perf-tui-") as folder:
                if self._start(plan, Path(folder)):
                    return
            remove(self.request.output)
        raise UserError(self._failure())

    def _rehearse(self, plan: Plan) -> bool:
        """The workload inherits perf's standard error, which refused plans must not litter."""
        with tempfile.TemporaryDirectory(prefix="perf-tui-") as folder, self.log.open("wb") as log:
            # Leaves out the slow work at each end, which needs no permission.
            options = [*plan.options, "--no-buildid", "--no-buildid-cache"]
            status = subprocess.call(
                _words(options, Path(folder, "perf.data"), ["true"]),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return status == 0

    def _start(self, plan: Plan, folder: Path) -> bool:
        """perf answers its control pipe only once its events are open and the workload runs."""
        # FIFOs, because perf opens those at both ends and keeps them from the workload. When a
        # plain pipe's other end dies, perf 6.1 can give up without finishing its file.
        fifos = folder / "control", folder / "acks"
        for fifo in fifos:
            os.mkfifo(fifo)
        control, acks = (os.open(fifo, os.O_RDWR) for fifo in fifos)
        request, shared = self.request, self._shares_terminal
        options = [*plan.options, f"--control=fifo:{fifos[0]},{fifos[1]}"]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                _words(options, request.output, request.command),
                stdin=None if shared else subprocess.DEVNULL,
                stdout=None if shared else log,
                stderr=None if shared else log,
                start_new_session=not shared,
                preexec_fn=partial(die_with, os.getpid(), signal.SIGTERM),
            )
        self.command_line = shlex.join(_words(plan.options, request.output, request.command))
        self.plan, self.workload = plan, None
        os.write(control, b"ping\n")
        has_answered = False
        with _urgently():  # which the supervising thread inherits
            while self.is_running and not has_answered:
                has_answered = bool(select.select([acks], [], [], 0.005)[0])
                if request.command and self.workload is None:
                    self.workload = next(iter(_children(self.pid)), None)
            if select.select([acks], [], [], 0)[0] and os.read(acks, 4096):
                _renice(self.pid, _URGENT_NICE)  # only now, or the workload would inherit it
                self._governor = Governor(plan.tiers)
                threading.Thread(target=self._supervise, args=(control, acks), daemon=True).start()
                return True
        os.close(control)
        os.close(acks)
        # A workload can be over before perf looks at the pipe. It must not be run twice.
        return not self._process.wait() or shared or b"Captured" in self.log.read_bytes()

    def _supervise(self, control: int, acks: int) -> None:
        def tell(command: str) -> bool:
            """False if perf has not answered by the time that it is to stop."""
            os.write(control, f"{command}\n".encode())
            while not select.select([acks], [], [], _PING_SECONDS)[0]:
                if self._is_due_to_stop() or not self.is_running:
                    return False
            return bool(os.read(acks, 4096))

        request, answered, began = self.request, 0, time.monotonic()
        is_bounded = request.max_size or request.rotate or request.flight
        room = None if is_bounded else shutil.disk_usage(request.output.parent).free // 2
        while self.is_running:
            time.sleep(_TICK_SECONDS if self._governor.is_copying else _PING_SECONDS)
            if self._is_due_to_stop():
                self.stop()
            elif not request.flight and not self._out_of_room:
                self.seconds = time.monotonic() - began
                for command in self._governor.poll():
                    tell(command)
                # On a quiet workload perf writes nothing until something wakes it.
                if (sent := time.monotonic_ns()) - answered >= _PING_SECONDS * 1e9 and tell("ping"):
                    # It answers first and writes afterwards, so only the ping before is sure.
                    self.written_until, answered = answered, sent
                if room is not None and size_of(request.output) > room:
                    self._out_of_room = (
                        f"Recording stopped at {size(room)}, half of the disk's free space. "
                        "Set another limit with --max-size."
                    )
                    tell("disable")  # stopping perf would end the workload too
        os.close(control)
        os.close(acks)

    def _is_due_to_stop(self) -> bool:
        request = self.request
        if self._deadline is not None and time.monotonic() >= self._deadline:
            return True
        # Whole CPUs are recorded, so perf does not notice that the target has gone.
        is_gone = request.pids and not any(map(_is_alive, request.pids))
        return not request.command and bool(is_gone or self._out_of_room)

    def _failure(self) -> str:
        lines = [line.strip() for line in self.log.read_text(errors="replace").splitlines()]
        said = [line.removeprefix("Error:").strip() for line in lines]
        said = [line for line in said if line and not line.startswith(("Usage:", "or:"))][:2]
        if not any("paranoid" in line or "ermission" in line for line in lines):
            return f"perf could not record: {' '.join(said) or 'it gave no reason'}"
        if others := [
            pid for pid in self.request.pids if not os.access(f"/proc/{pid}/fd", os.R_OK)
        ]:
            return f"Recording is not permitted: process {others[0]} is not yours. Run as root."
        own = self.request.pids or self.request.command
        return (
            f"Recording is not permitted: kernel.perf_event_paranoid is {paranoid_level()}. "
            "Run as root"
            + ("" if own else ", or record a program of your own with -p PID or -- COMMAND")
            + f", or allow it with: sudo sysctl kernel.perf_event_paranoid={2 if own else -1}"
        )


@contextmanager
def _urgently() -> Iterator[None]:
    """On Linux, each thread has a nice value of its own."""
    thread = threading.get_native_id()
    before = os.getpriority(os.PRIO_PROCESS, thread)
    _renice(thread, _URGENT_NICE)
    try:
        yield
    finally:
        _renice(thread, before)


def _renice(thread: int, nice: int) -> None:
    with suppress(OSError):  # it takes root
        os.setpriority(os.PRIO_PROCESS, thread, nice)


def _words(options: list[str], output: Path, command: Sequence[str]) -> list[str]:
    return ["perf", "record", *options, "-o", str(output), *(["--", *command] if command else [])]


def _state_of(process: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat after the name, or none."""
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    return []


def _is_alive(pid: int) -> bool:
    """A process whose main thread has ended is a zombie with more than one thread."""
    state = _state_of(pid)
    return bool(state) and (state[0] != b"Z" or int(state[17]) > 1)


def _with_descendants(pids: Sequence[int]) -> tuple[int, ...]:
    children, family = _children_by_parent(), list(pids)
    for pid in family:
        family += children.pop(pid, ())
    return tuple(dict.fromkeys(family))


def _children(parent: int) -> list[int]:
    return _children_by_parent()[parent]


def _children_by_parent() -> dict[int, list[int]]:
    children = defaultdict(list)
    for process in filter(str.isdigit, os.listdir("/proc")):
        if state := _state_of(process):
            children[int(state[1])].append(int(process))
    return children
