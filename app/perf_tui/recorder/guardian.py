"""A process that ends the recorder and all that the command started, even if we are killed.

The recorder ends only the command itself. Its children are then nobody's, so they have to be
known beforehand, or by a mark in their environment.
"""

import os
import signal
import time
from contextlib import suppress

from perf_tui.lifetime import set_thread_name
from perf_tui.recorder.control import is_readable
from perf_tui.recorder.processes import (
    Process,
    ignores_sigterm,
    in_session_with,
    living,
    with_descendants,
)

MARK = "PERF_TUI_RECORDING"
GRACE_SECONDS = 30  # a server may save its data as it ends
_DEAF_GRACE_SECONDS = 2  # if all that are left ignore SIGTERM
_ANSWER_SECONDS = 2
_LOOK_SECONDS, _SLOWEST_LOOK_SECONDS = 0.02, 0.5
_END, _RELEASE, _KILL = b"e", b"r", b"k"


class Guardian:
    def __init__(self, recorder: int, mark: str) -> None:
        """`mark` is the value of MARK in the recorder's environment."""
        orders, ordering = os.pipe()
        self._orders = open(ordering, "wb", 0)  # noqa: SIM115
        self._done, done = os.pipe()
        with suppress(OSError):  # a machine in trouble may allow no more processes
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                try:
                    _detach(orders, done)
                    _guard(recorder, mark, orders, done)
                finally:
                    os._exit(0)
        os.close(orders)
        os.close(done)

    def dismiss(self, ends_all: bool) -> None:
        """Returns once they have all been told to end. Otherwise they are left as they are."""
        self._order(_END if ends_all else _RELEASE)
        is_readable(self._done, _ANSWER_SECONDS)
        os.close(self._done)

    def cut_grace_short(self) -> None:
        self._order(_KILL)

    def close(self) -> None:
        self._orders.close()

    def _order(self, order: bytes) -> None:
        with suppress(BrokenPipeError):
            self._orders.write(order)


def _detach(*kept: int) -> None:
    """From our process group, our terminal and our output, none of which it may hold up."""
    os.setsid()
    if os.fork():
        os._exit(0)
    set_thread_name("perf-guardian")
    os.setpriority(os.PRIO_PROCESS, 0, max(os.getpriority(os.PRIO_PROCESS, 0), 0))
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - set(kept):
        with suppress(OSError):
            os.close(descriptor)


def _guard(recorder: int, mark: str, orders: int, done: int) -> None:
    if (head := living(recorder)) is None:
        return
    family, pause = _grown({head}, head), _LOOK_SECONDS
    while not is_readable(orders, pause):
        family, pause = _grown(family, head), min(pause * 1.05, _SLOWEST_LOOK_SECONDS)
    if os.read(orders, 1) == _RELEASE:
        return
    family = _grown(family | in_session_with(head.session, f"{MARK}={mark}"), head)
    _signal(sorted(family, key=lambda each: each != head), signal.SIGTERM)
    os.close(done)
    _signal(list(_after_grace(family - {head}, head, orders)), signal.SIGKILL)


def _after_grace(family: set[Process], head: Process, orders: int) -> set[Process]:
    """Those that are left. The recorder is not among them: it may take its time."""
    began, is_listening = time.monotonic(), True
    while family := _grown(family, head):
        are_deaf = all(ignores_sigterm(each.pid) for each in family)
        if time.monotonic() - began >= (_DEAF_GRACE_SECONDS if are_deaf else GRACE_SECONDS):
            break
        if not is_listening:
            time.sleep(_LOOK_SECONDS)
        elif is_readable(orders, _LOOK_SECONDS):
            if os.read(orders, 1) == _KILL:
                break
            is_listening = False
    return family


def _grown(family: set[Process], head: Process) -> set[Process]:
    """A daemon that has made a session of its own means to stay, as it would under a shell."""
    pids = with_descendants([each.pid for each in family if living(each.pid) == each])
    return {each for each in map(living, pids) if each and each.session == head.session}


def _signal(processes: list[Process], number: int) -> None:
    for each in processes:
        with suppress(OSError):
            os.kill(each.pid, number)
