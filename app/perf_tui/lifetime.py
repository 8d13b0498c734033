"""Keeps child processes from outliving this one, however it ends."""

import ctypes
import os

_PR_SET_PDEATHSIG = 1
libc = ctypes.CDLL(None, use_errno=True)


def die_with(parent: int, signal_number: int) -> None:
    """Call it in the child."""
    libc.prctl(_PR_SET_PDEATHSIG, signal_number)
    if os.getppid() != parent:  # it was too late
        os._exit(1)
