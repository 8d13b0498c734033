"""One running `perf record`: started, prodded so that it writes promptly, and always stopped."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from perf_parsers.perf.description import OWN_CONTROL_FOLDER
from perf_tui.errors import UserError
from perf_tui.lifetime import die_with
from perf_tui.present.units import size
from perf_tui.recorder import refusals
from perf_tui.recorder.control import Control
from perf_tui.recorder.extras import left_out_text
from perf_tui.recorder.governor import Governor
from perf_tui.recorder.guardian import GRACE_SECONDS, MARK, Guardian
from perf_tui.recorder.jvms import ask_jvms
from perf_tui.recorder.lookout import Lookout
from perf_tui.recorder.outputs import Log, full_disk_text, remove, replacing, size_of
from perf_tui.recorder.plans import OPTIONAL, Plan, Request, Sight, can_step_down, plans
from perf_tui.recorder.processes import all_pids, first_with_open, living, with_descendants
from perf_tui.recorder.runtime_files import RuntimeFiles
from perf_tui.recorder.runtime_names import (
    advice_for_command,
    advice_for_processes,
    naming_environment,
)
from perf_tui.sources.files import header_file

_PING_SECONDS = 0.08
_TICK_SECONDS = 0.02  # a flood of copies fills a buffer in about five of these
_START_POLL_SECONDS = 0.005
# How long to wait for the first answer, once perf has written its header.
_ANSWER_SECONDS, _OLD_PERF_START_SECONDS = 2, 0.2
_URGENT_NICE = -20  # among hundreds of runnable threads, perf would not get to empty its buffers
_PERF_STOP_SECONDS = 60  # it may read the whole recording again, for build ids
_SLOW_END_SECONDS = 2.5
_SLOW_END = f"Waiting for the command to end. It is killed after {GRACE_SECONDS} s, or by Ctrl-C."
_KILLED = "The command did not end on SIGTERM, and was killed."
_OLD_PERF = "This perf is older than 5.12, so it cannot step down when the machine is busy"


class Perf:
    """A context manager. Enter it on the main thread: perf ends when the entering thread does."""

    def __init__(self, request: Request, owns_terminal: bool) -> None:
        """Unless it `owns_terminal`, the workload's output goes to `log`."""
        self.request = request
        self.command_line = ""
        self.plan = Plan([])
        self.missing = ""  # what it cannot record, and what would allow it
        self.seconds = 0.0  # for which it has recorded
        self.pid = 0  # of perf itself, behind any wrapper script
        self.workload: int | None = None
        self.written_until = 0  # on CLOCK_MONOTONIC, which is the recording's clock
        self._shares_terminal = owns_terminal and bool(request.command)
        self._process: subprocess.Popen[bytes] | None = None
        self._guardian: Guardian | None = None
        self._unknown_options: set[str] = set()
        self._answers_ping = False
        self._deadline: float | None = None
        self._was_stopped = False
        self._stopping = threading.Lock()
        self._stopping_since: float | None = None
        self._ending_notice = ""
        self._mark = f"{os.getpid()}.{time.monotonic_ns()}"
        self._governor = Governor(())
        self._out_of_room = ""
        self.lookout = Lookout()
        self.jvm_maps: dict[int, str] = {}  # by pid, once they have been asked for
        self.runtime_files = RuntimeFiles(request.command)

    def __enter__(self) -> "Perf":
        request = self.request
        if not shutil.which("perf"):
            raise UserError(refusals.INSTALL)
        if request.command and not shutil.which(request.command[0]):
            raise UserError(f"There is no command {request.command[0]!r} to record.")
        if gone := [pid for pid in request.pids if not living(pid)]:
            raise UserError(f"There is no process {gone[0]}.")
        self.log = Log(request.output)
        try:
            if problem := full_disk_text(request.output):
                raise UserError(problem)
            with replacing(request.output):
                self._start_best_plan()
        except BaseException:
            self.stop()
            self.log.close(keep=False)
            raise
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
        """As a shell would give it. perf passes on the workload's. 0 if it was told to stop."""
        code = self._process.returncode if self._process and not self._was_stopped else 0
        code = 128 - code if code and code < 0 else code or 0
        return 0 if code == 128 + signal.SIGTERM and self._has_reached_max_size() else code

    @property
    def notices(self) -> list[str]:
        """What it has had to leave out so far, and how the command takes being ended."""
        notices = [*self._governor.notices.values(), self._out_of_room, self._ending_notice]
        return list(filter(None, notices))

    def stop_in(self, seconds: float) -> None:
        """Safe from any thread. The earliest deadline holds."""
        self._deadline = min(time.monotonic() + seconds, self._deadline or float("inf"))

    def dump(self) -> None:
        self._signal(signal.SIGUSR2)

    def stop(self, tell_notices: Callable[[], None] = lambda: None) -> None:
        """perf finishes its file. The workload ends, with all that it has started."""
        if self._process is None:
            return
        since = self._ask_to_stop(self._process)
        while self.is_running:
            waited = time.monotonic() - since
            is_slow = waited > _SLOW_END_SECONDS and bool(self.workload and living(self.workload))
            self._ending_notice = _SLOW_END * is_slow
            if waited > GRACE_SECONDS + _PERF_STOP_SECONDS:
                self._process.kill()
            try:
                tell_notices()
                time.sleep(_START_POLL_SECONDS)
            except KeyboardInterrupt:  # an early one is no impatience: a hang-up can come twice
                if is_slow and self._guardian:
                    self._guardian.cut_grace_short()
                elif waited > _SLOW_END_SECONDS:
                    raise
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
                    self._guardian.dismiss(ends_all=is_cut_short or self._has_reached_max_size())
                self._signal(signal.SIGTERM)
                if is_cut_short and not self._shares_terminal:  # so its process group is its own
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGTERM)
            return self._stopping_since

    def _signal(self, number: int) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _has_reached_max_size(self) -> bool:
        request = self.request
        is_limit = request.max_size and not request.rotate and not request.flight
        return bool(is_limit) and size_of(request.output) >= (request.max_size or 0)

    def _start_best_plan(self) -> None:
        # A plan for some tasks only would follow their new children, but not the present ones.
        family, unknown = with_descendants(self.request.pids), self._unknown_options
        waiting, without_tracepoints = plans(self.request, family), ""
        while plan := next(waiting, None):
            if self._attempt(plan):
                notes = [refusals.missing_text(plan, without_tracepoints)]
                notes.append(left_out_text(self.request.families, plan.sight is Sight.ALL))
                if not can_step_down(unknown):
                    lags = ", and it writes only when a buffer fills" * ("--control" in unknown)
                    notes.append(f"{_OLD_PERF}{lags}.")
                self.missing = " ".join(filter(None, notes))
                return
            remove(self.request.output)
            said = self.log.text()
            if (option := refusals.unknown_option(said)) in set(OPTIONAL) - unknown:
                unknown.add(str(option))
                waiting = plans(self.request, family, unknown)
            elif plan.sight is Sight.ALL:
                without_tracepoints = said
        problem = full_disk_text(self.request.output)
        raise UserError(problem or refusals.failure_text(self.request, self.log.text()))

    def _attempt(self, plan: Plan) -> bool:
        # The workload inherits perf's standard error, which refused plans must not litter.
        if self._shares_terminal and not self._rehearse(plan):
            return False
        with tempfile.TemporaryDirectory(prefix=OWN_CONTROL_FOLDER) as folder:
            control = Control(Path(folder))
            self._launch(plan, control)
            with _urgently():  # which the supervising thread inherits
                try:
                    self._await_start(control)
                except KeyboardInterrupt:
                    self.stop()
                    if not size_of(self.request.output):
                        raise
                if self.is_running:
                    _renice(self.pid, _URGENT_NICE)  # only now, or the workload would inherit it
                    self._governor = Governor(plan.tiers)
                    threading.Thread(target=self._supervise, args=(control,), daemon=True).start()
                    return True
        control.close()
        # A workload can be over before perf looks at the pipe. It must not be run twice.
        has_run = self._was_stopped or self._answers_ping or "Captured" in self.log.text()
        if self._shares_terminal or has_run or not self.status:
            return True
        self.stop()
        return False

    def _options(self, plan: Plan, control: Control) -> list[str]:
        return [*plan.options, *[control.option] * ("--control" not in self._unknown_options)]

    def _rehearse(self, plan: Plan) -> bool:
        self.log.clear()
        with tempfile.TemporaryDirectory(prefix=OWN_CONTROL_FOLDER) as folder:
            control = Control(Path(folder))
            # Leaves out the slow work at each end, which needs no permission.
            options = [*self._options(plan, control), "--no-buildid", "--no-buildid-cache"]
            status = subprocess.call(
                _words(options, Path(folder, "perf.data"), ["true"]),
                stdin=subprocess.DEVNULL,
                stdout=self.log.file,
                stderr=self.log.file,
            )
            control.close()
        return status == 0

    def _launch(self, plan: Plan, control: Control) -> None:
        request, shared = self.request, self._shares_terminal
        self.log.clear()
        self._guardian = self._stopping_since = None
        self._process = subprocess.Popen(
            _words(self._options(plan, control), request.output, request.command),
            stdin=None if shared else subprocess.DEVNULL,
            stdout=None if shared else self.log.file,
            stderr=None if shared else self.log.file,
            env={
                **os.environ,
                **(naming_environment() if request.runtime_names else {}),
                MARK: self._mark,
            },
            start_new_session=not shared,
            preexec_fn=partial(die_with, os.getpid(), signal.SIGTERM),
        )
        self.command_line = shlex.join(_words(plan.options, request.output, request.command))
        self.plan, self.pid, self.workload = plan, self._process.pid, None

    def _await_start(self, control: Control) -> None:
        """perf answers once its events are open and the workload runs. An old one never does."""
        is_old = not can_step_down(self._unknown_options)
        patience, deadline = _OLD_PERF_START_SECONDS if is_old else _ANSWER_SECONDS, None
        control.send("ping")
        while self.is_running and not self._answers_ping:
            self._answers_ping = control.is_answered(_START_POLL_SECONDS)
            self._find_processes()
            if size_of(self.request.output):
                deadline = deadline or time.monotonic() + patience
                if time.monotonic() > deadline:
                    return

    def _find_processes(self) -> None:
        """A wrapper script has children of its own, but perf is the one that opens the output."""
        if self._guardian is None:
            output = header_file(self.request.output)
            if (perf := first_with_open(with_descendants([self.pid]), output)) is None:
                return
            self.pid, self._guardian = perf, Guardian(perf, self._mark)
        if self.request.command and self.workload is None:
            self.workload = next(iter(with_descendants([self.pid])[1:]), None)

    def _supervise(self, control: Control) -> None:
        def tell(command: str) -> bool:
            """False if perf has not answered by the time that it is to stop."""
            control.send(command)
            while not control.is_answered(_PING_SECONDS):
                if self._is_due_to_stop() or not self.is_running:
                    return False
            return True

        request, answered, began = self.request, 0, time.monotonic()
        is_bounded = request.max_size or request.rotate or request.flight
        room = None if is_bounded else shutil.disk_usage(request.output.parent).free // 2
        while self.is_running:
            time.sleep(_TICK_SECONDS if self._governor.is_copying else _PING_SECONDS)
            if self._is_due_to_stop():
                self.stop()
            elif not request.flight and not self._out_of_room:
                self.seconds = time.monotonic() - began
                # On a quiet workload perf writes nothing until something wakes it.
                if self._answers_ping:
                    for command in self._governor.poll():
                        tell(command)
                    sent = time.monotonic_ns()
                    if sent - answered >= _PING_SECONDS * 1e9 and tell("ping"):
                        # It answers first and writes afterwards, so only the ping before is sure.
                        self.written_until, answered = answered, sent
                elif control.is_read:  # perf 5.10 gives no answer, but it does wake up
                    self._answers_ping = control.is_answered(_TICK_SECONDS)
                    if not self._answers_ping:
                        control.send("ping")
                if room is not None and size_of(request.output) > room:
                    self._out_of_room = (
                        f"Recording stopped at {size(room)}, half of the disk's free space. "
                        "Set another limit with --max-size."
                    )
                    control.send("disable")  # stopping perf would end the workload too
        control.close()

    def _is_due_to_stop(self) -> bool:
        request, unknown = self.request, self._unknown_options
        if self._deadline is not None and time.monotonic() >= self._deadline:
            return True
        if "--max-size" in unknown and self._has_reached_max_size():
            return True
        if self._out_of_room and (not request.command or "--control" in unknown):
            return True
        # Whole CPUs are recorded, so perf does not notice that the target has gone.
        return bool(request.pids) and not request.command and not any(map(living, request.pids))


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
