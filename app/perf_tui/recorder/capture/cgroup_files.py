"""The cgroups that have a limit: what it is, who is in them, and how often it has bitten."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Each limit's file, and what it has when there is none. The first are of cgroup v2.
_LIMITS = {
    **{"cpu.max": r"max .*", "memory.max": "max", "memory.high": "max", "io.max": ""},
    **{"cpu.cfs_quota_us": "-1", "memory.limit_in_bytes": r"\d{19}"},
    **{
        f"blkio.throttle.{way}_{unit}_device": ""
        for way in ("read", "write")
        for unit in ("bps", "iops")
    },
}
# Of the same controller, and of these only the lines that match.
_COUNTERS = {
    "cpu": {"cpu.cfs_period_us": "", "cpu.stat": "throttled|periods"},
    "memory": {"memory.events": "", "memory.failcnt": ""},
    "io": {"io.pressure": "full"},
}
_MOST_BYTES = 16 << 10


def cgroup_mounts() -> Iterator[tuple[Path, list[str]]]:
    """Each with its controllers; none for cgroup v2."""
    for line in Path("/proc/mounts").read_text(errors="replace").splitlines():
        _, place, kind, options, *_ = line.split()
        if kind in ("cgroup", "cgroup2"):
            yield Path(place), options.split(",") * (kind == "cgroup")


def limited_files() -> dict[str, str]:
    """The text of each, by path."""
    found = {}
    for mount, _ in cgroup_mounts():
        for folder, _, names in os.walk(mount):
            for name in _LIMITS.keys() & names:
                limit = _text(path := f"{folder}/{name}")
                if limit and not re.fullmatch(_LIMITS[name], limit):
                    found[path] = limit
                    others = {"cgroup.procs": "", **_COUNTERS.get(name.partition(".")[0], {})}
                    for other in others.keys() & names:
                        found[f"{folder}/{other}"] = _text(f"{folder}/{other}", others[other])
    return found


def _text(path: str, wanted: str = "") -> str:
    with suppress(OSError), open(path) as file:
        lines = file.readlines(_MOST_BYTES)
        return "; ".join(line.strip() for line in lines if re.search(wanted, line))
    return ""
