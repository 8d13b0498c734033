"""Input that can be read only once."""

import fcntl
import os
import select
import time
from contextlib import suppress
from typing import Protocol

from perf_tui.sources.files import File

COPY_BYTES = 1 << 18  # less than a pipe holds, so that its writer can go on meanwhile
_PIPE_BYTES = 1 << 20
_BURST_PAUSE_MS = 2


class Stream(Protocol):
    def read_into(self, buffer: memoryview, patience: float) -> int | None:
        """The count of bytes read: 0 at the end, and None if nothing came in time."""

    def progress(self) -> float | None: ...


class Pipe:
    def __init__(self, file: File) -> None:
        self._file = file
        self._poll = select.poll()
        self._poll.register(file.descriptor, select.POLLIN)
        with suppress(OSError):  # it may be no pipe, or the size may be above the user's limit
            fcntl.fcntl(file.descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def read_into(self, buffer: memoryview, patience: float) -> int | None:
        filled, wait = 0, patience * 1000
        deadline = time.monotonic() + 2 * patience  # a steady trickle must not hold up the screen
        while filled < len(buffer) and time.monotonic() < deadline and self._poll.poll(wait):
            count = os.readv(self._file.descriptor, [buffer[filled:]])
            if not count:
                return filled
            filled += count
            wait = _BURST_PAUSE_MS if count >= 1 << 12 else 0
        return filled or None

    def progress(self) -> None:
        return None
