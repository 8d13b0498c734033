"""A process that ends perf and all that the command started, even if we are killed outright.

perf ends only the command itself. The command's children are then nobody's, so they have to be
known beforehand.
"""

import os
import select
import signal
import time
from contextlib import suppress

from perf_tui.lifetime import set_thread_name
from perf_tui.recorder.processes import Process, living, with_descendants

_LOOK_SECONDS, _SLOWEST_LOOK_SECONDS = 0.02, 0.5
_GRACE_SECONDS = 2
_END, _RELEASE = b"e", b"r"


class Guardian:
    def __init__(self, perf: int) -> None:
        orders, self._orders = os.pipe()
        self._done, done = os.pipe()
        with suppress(OSError):  # a machine in trouble may allow no more processes
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                try:
                    _detach(orders, done)
                    _guard(perf, orders, done)
                finally:
                    os._exit(0)
        os.close(orders)
        os.close(done)

    def dismiss(self, ends_all: bool) -> None:
        """Returns once they have all been told to end. Otherwise they are left as they are."""
        with suppress(BrokenPipeError):
            os.write(self._orders, _END if ends_all else _RELEASE)
        select.select([self._done], [], [], _GRACE_SECONDS)
        os.close(self._orders)
        os.close(self._done)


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


def _guard(perf: int, orders: int, done: int) -> None:
    if (head := living(perf)) is None:
        return
    family, pause = _grown({head}, head), _LOOK_SECONDS
    while not select.select([orders], [], [], pause)[0]:
        family, pause = _grown(family, head), min(pause * 1.05, _SLOWEST_LOOK_SECONDS)
    if os.read(orders, 1) == _RELEASE:
        return
    family = _grown(family, head)
    _signal(sorted(family, key=lambda each: each != head), signal.SIGTERM)
    os.close(done)
    family, deadline = family - {head}, time.monotonic() + _GRACE_SECONDS  # perf may take its time
    while (family := _grown(family, head)) and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
    _signal(list(family), signal.SIGKILL)


def _grown(family: set[Process], head: Process) -> set[Process]:
    """A daemon that has made a session of its own means to stay, as it would under a shell."""
    pids = with_descendants([each.pid for each in family if living(each.pid) == each])
    return {each for each in map(living, pids) if each and each.session == head.session}


def _signal(processes: list[Process], number: int) -> None:
    for each in processes:
        with suppress(OSError):
            os.kill(each.pid, number)
