"""Reads the source files that debug information names, which can be any file at all."""

import os
import pwd
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perf_tui.lifetime import libc
from perf_tui.symbols.binary import read_text

_NOGROUP = 65534
_groups_lock = threading.Lock()


def read_source(path: Path, owners: set[int]) -> str | None:
    """For root, only what each of these users could read. They chose the path."""
    others = owners - {0} if os.geteuid() == 0 else set()
    text = None if others else read_text(path)
    for uid in others:
        try:
            with _file_access_of(uid):
                # Root's other rights would still open /proc's links, and its files of no size.
                real = Path(os.path.realpath(path))
                text = read_text(real) if real.stat().st_size else None
        except (OSError, ValueError):
            return None
        if text is None:
            return None
    return text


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
