"""Reads the source files that debug information names, which can be any file at all."""

import os
import pwd
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perf_tui.lifetime import libc
from perf_tui.symbols.binary import read_bytes

_NOGROUP = 65534
_groups_lock = threading.Lock()


def read_source(path: Path, owners: set[int]) -> str | None:
    """For root, only what each of these users could read. They chose the path."""
    others = owners - {0} if os.geteuid() == 0 else set()
    data = None if others else read_bytes(path)
    for uid in others:
        try:
            with _file_access_of(uid):
                # Root's other rights would still open /proc's links, and its files of no size.
                real = Path(os.path.realpath(path))
                data = read_bytes(real) if real.stat().st_size else None
        except (OSError, ValueError):
            return None
        if data is None:
            return None
    # Only now, as that user may not be able to read the codec's module.
    return None if data is None else data.decode("utf-8-sig", "replace")


@contextmanager
def _file_access_of(uid: int) -> Iterator[None]:
    """The file system ids are this thread's alone, and root's other threads need no groups."""
    try:
        user = pwd.getpwuid(uid)
        gid, groups = user.pw_gid, os.getgrouplist(user.pw_name, user.pw_gid)
    except KeyError:
        gid, groups = _NOGROUP, []
    with _groups_lock:
        own_groups = os.getgroups()
        os.setgroups(groups)
        try:
            libc.setfsgid(gid)
            libc.setfsuid(uid)
            if libc.setfsuid(-1) % 2**32 != uid:  # it reports no error
                raise PermissionError(f"cannot act as user {uid}")
            yield
        finally:
            libc.setfsuid(0)
            libc.setfsgid(os.getegid())
            os.setgroups(own_groups)
