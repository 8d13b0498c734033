"""The recorder's own priority, which is high only while it needs that to empty its buffers.

At a high one, it stalls a saturated server for the whole of each round.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

URGENT_NICE = -20
_CROWD = 2  # runnable threads for each CPU
_MOST_SHARE = 0.25  # of its time in rounds, beyond which it may fall behind
_SHARE_SECONDS, _CALM_SECONDS = 0.5, 5


def set_nice(nice: int) -> None:
    with suppress(OSError):  # it takes root
        os.setpriority(os.PRIO_PROCESS, 0, nice)


class Priority:
    def __init__(self) -> None:
        self._cpus = len(os.sched_getaffinity(0))
        self._urgent_until = self._share = 0.0
        self._last_end = time.monotonic()

    @contextmanager
    def round(self) -> Iterator[None]:
        began = time.monotonic()
        others = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[0]) - 1
        if others > _CROWD * self._cpus or self._share > _MOST_SHARE:
            self._urgent_until = began + _CALM_SECONDS
        set_nice(URGENT_NICE if began < self._urgent_until else 0)
        yield
        before, self._last_end = self._last_end, time.monotonic()
        weight = min((self._last_end - before) / _SHARE_SECONDS, 1)
        self._share += weight * ((self._last_end - began) / (self._last_end - before) - self._share)
