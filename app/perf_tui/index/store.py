"""Where the index lies: in memory, and past a limit in private temporary files that are mapped."""

import mmap
import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from perf_parsers.native import in_memory
from perf_tui.sources.files import File, ScratchError

_SHARE_OF_AVAILABLE = 0.5  # leaves room for the program under study
_INDEX_SHARE = 0.5  # of the limit; the rest is for working out views
_LEAST_EXTENT, _MOST_EXTENT = 4 << 20, 1 << 30
_WEIGHING_BYTES = 1 << 20


@cache
def _figures(_pid: int) -> File:
    """It stays open, as each system call hands the interpreter lock over."""
    return File.open(Path("/proc/self/statm"))


def used_memory() -> int:
    """Without the pages of mapped files, which the kernel takes back when it needs them."""
    with suppress(OSError):
        _, resident, of_files = map(int, _figures(os.getpid()).read_at(0, 256).split()[:3])
        return (resident - of_files) * mmap.PAGESIZE
    return 0


def default_limit() -> int:
    amounts = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    with suppress(OSError):
        found = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        amounts += [int(kilobytes) * 1024 for kilobytes in found]
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            amounts.append(int(Path("/sys/fs/cgroup", container_limit).read_text()))
    return used_memory() + int(min(amounts) * _SHARE_OF_AVAILABLE)


class Store:
    """Any thread may use it. A buffer is given back when the last view of it goes."""

    def __init__(self, limit: int | None, forgets: bool = False) -> None:
        """One that `forgets` keeps its files small, as only a whole one can be given back."""
        self.limit = limit or default_limit()
        self.spilled = 0
        self.failure: ScratchError | None = None  # why no more can be put in files
        self._most_extent = _LEAST_EXTENT * 4 if forgets else _MOST_EXTENT
        self._lock = threading.Lock()
        self._unweighed = _WEIGHING_BYTES
        self._is_full = False
        self._rest = memoryview(b"")  # of the last file

    def allocate(self, size: int) -> memoryview:
        """So many bytes of zeros. It does not raise `failure`, which would leave half a batch."""
        with self._lock:
            self._unweighed += size
            if self._unweighed >= _WEIGHING_BYTES:
                self._unweighed = 0
                self._is_full = used_memory() + size > self.limit * _INDEX_SHARE
            if self._is_full and size and not self.failure:
                try:
                    return self._in_file(size)
                except ScratchError as error:
                    self.failure = error
            return in_memory(size)

    def _in_file(self, size: int) -> memoryview:
        padded = size + -size % 8
        if padded > len(self._rest):
            # Each map holds a descriptor, so there must not be thousands.
            extent = min(max(self.spilled // 8, _LEAST_EXTENT), self._most_extent)
            self._rest = File.scratch().map(max(padded, extent))
        taken, self._rest = self._rest[:size], self._rest[padded:]
        self.spilled += padded
        return taken
