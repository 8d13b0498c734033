"""Runs scripts as processes, so that no interpreter lock makes them take turns."""

import gc
import mmap
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from perf_tui.errors import UserError
from perf_tui.lifetime import die_with, set_thread_name
from perf_tui.replay.cpu_clock import Calibration, open_cpu_clock
from perf_tui.replay.script import Action, Script

_WAKEUPS_MADE, _CPU_TIME, _FINISHED, _WAS_REFUSED, _SLOTS = range(5)
_SPIN = range(200)  # between looks at the clock, so that most of a run is spent in user space


class Performance(NamedTuple):
    wall_ns: int
    cpu_times: list[int]
    priorities_refused: bool


@dataclass(frozen=True)
class Stage:
    scripts: list[Script]
    calibration: Calibration
    keeps_priorities: bool = True
    keeps_cpus: bool = True

    def perform(self) -> Performance:
        """No task is left running, whatever ends it."""
        board = memoryview(mmap.mmap(-1, 8 * _SLOTS * len(self.scripts))).cast("q")
        bells = [os.eventfd(0) for _ in self.scripts]
        ready, curtain = os.eventfd(0, os.EFD_SEMAPHORE), os.eventfd(0, os.EFD_SEMAPHORE)
        parent, running = os.getpid(), set()
        gc.freeze()  # a collection in a child would copy all of the parent's pages
        try:
            for task in range(len(self.scripts)):
                if not (child := os.fork()):
                    self._act(task, parent, board, bells, ready, curtain)
                running.add(child)
            for _ in self.scripts:
                os.eventfd_read(ready)
            began = time.monotonic_ns()
            os.eventfd_write(curtain, len(self.scripts))
            while running:
                child, status = os.wait()
                if child in running and status:
                    running.remove(child)
                    raise UserError("A replayed task was killed, so the replay was stopped.")
                running.discard(child)
        except OSError as error:
            raise UserError(f"Cannot start the tasks: {error.strerror}.") from error
        finally:
            for child in running:
                with suppress(ProcessLookupError):  # Ctrl-C came just after it was reaped
                    os.kill(child, signal.SIGKILL)
            for child in running:
                with suppress(ChildProcessError):
                    os.waitpid(child, 0)
            for descriptor in (*bells, ready, curtain):
                os.close(descriptor)
            gc.unfreeze()
        columns = [board[slot::_SLOTS].tolist() for slot in (_FINISHED, _CPU_TIME, _WAS_REFUSED)]
        return Performance(max(columns[0]) - began, columns[1], any(columns[2]))

    def _act(
        self, task: int, parent: int, board: memoryview, bells: list[int], ready: int, curtain: int
    ) -> NoReturn:
        status = 1
        try:
            script, own = self.scripts[task], task * _SLOTS
            try:
                die_with(parent, signal.SIGKILL)
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                set_thread_name(f":{script.comm}")
                if self.keeps_cpus and script.cpus:
                    allowed = sorted(os.sched_getaffinity(0))
                    with suppress(OSError):
                        os.sched_setaffinity(
                            0, {allowed[cpu % len(allowed)] for cpu in script.cpus}
                        )
                cpu_time = open_cpu_clock().read
                for action, amount, _ in script.steps[:1]:  # the curtain is its first wake-up
                    if action is Action.PRIORITY and self.keeps_priorities:
                        _set_priority(amount)
            finally:
                os.eventfd_write(ready, 1)
            os.eventfd_read(curtain)
            for action, amount, other in script.steps:
                if action is Action.RUN:
                    while cpu_time() < amount:
                        for _ in _SPIN:
                            pass
                elif action is Action.SLEEP:
                    time.sleep(max(amount - self.calibration.sleep_ns, 0) / 1e9)
                elif action is Action.WAKE:
                    board[own + _WAKEUPS_MADE] += 1
                    os.eventfd_write(bells[other], 1)
                elif action is Action.AWAIT:
                    while board[other * _SLOTS + _WAKEUPS_MADE] < amount:
                        os.eventfd_read(bells[task])
                elif self.keeps_priorities and not _set_priority(amount):
                    board[own + _WAS_REFUSED] = 1
            board[own + _CPU_TIME], board[own + _FINISHED] = cpu_time(), time.monotonic_ns()
            status = 0
        finally:
            os._exit(status)


def _set_priority(priority: int) -> bool:
    try:
        if priority < 0:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(min(-1 - priority, 99) or 1))
        else:
            if os.sched_getscheduler(0) == os.SCHED_FIFO:
                os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, 0, priority - 20)
    except OSError:
        return False
    return True
