"""How much memory this process has, and may have."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

_HUGE_PAGE_BYTES = 30 << 20
_SHARE_OF_AVAILABLE = 0.5  # leaves room for the analysis, and for the program under study


def resident_bytes(process: int | str = "self") -> int:
    with suppress(OSError), open(f"/proc/{process}/statm", "rb", 0) as figures:
        return int(figures.read(256).split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


def default_limit() -> int | None:
    amounts = []
    with suppress(OSError):
        found = re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
        amounts += [int(kilobytes) * 1024 for kilobytes in found]
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            amounts.append(int(Path("/sys/fs/cgroup", container_limit).read_text()))
    return resident_bytes() + int(min(amounts) * _SHARE_OF_AVAILABLE) if amounts else None


def prefer_huge_pages() -> None:
    """numpy asks for huge pages under a large array, and smaller arrays inherit its addresses."""
    np.empty(_HUGE_PAGE_BYTES, np.uint8)
