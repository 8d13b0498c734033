"""Where the index lies: in memory, and past a limit in private temporary files that are mapped."""

import mmap
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from perf_parsers.native import in_memory
from perf_tui.sources.files import File, ScratchError

_SHARE_OF_AVAILABLE = 0.5  # leaves room for the program under study
_INDEX_SHARE = 0.5  # of the limit; the rest is for working out views
_LEAST_EXTENT, _MOST_EXTENT = 4 << 20, 1 << 30
_WEIGHING_BYTES = 1 << 20
_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is cgroup v1's
_UNRECLAIMABLE = r"(?m)^(?:anon|total_rss) (\d+)"
_LEAST_ROOM = 16 << 20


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
    return used_memory() + int(min([*amounts, *room_in_cgroups()]) * _SHARE_OF_AVAILABLE)


def room_in_cgroups(
    memberships: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """What each limit on our cgroup or one above it leaves, if the page cache gives way.

    A container may be told its path on the host, and have its own cgroup at the root.
    """
    for line in _text(memberships).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        own = PurePosixPath(path.lstrip("/"))
        for folder in (
            root / ("memory" if controllers else "") / each for each in (own, *own.parents)
        ):
            used = sum(map(int, re.findall(_UNRECLAIMABLE, _text(folder / "memory.stat"))))
            limits = (_text(folder / name).strip() for name in _LIMITS)
            yield from (max(int(each) - used, _LEAST_ROOM) for each in limits if each.isdecimal())


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""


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
