"""Keeps child processes from outliving this one, however it ends."""

import ctypes
import os

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
libc = ctypes.CDLL(None, use_errno=True)


def die_with(parent: int, signal_number: int) -> None:
    """Call it in the child."""
    libc.prctl(_PR_SET_PDEATHSIG, signal_number)
    if os.getppid() != parent:  # it was too late
        os._exit(1)


def set_thread_name(name: str) -> None:
    libc.prctl(_PR_SET_NAME, name.encode(errors="replace")[:15])
