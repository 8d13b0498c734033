"""A task's own CPU time."""

import ctypes
import os
import struct
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from perf_parsers.perf import abi
from perf_tui.lifetime import libc

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
_EXCLUDE_KERNEL = 1 << (5 if sys.byteorder == "little" else 58)
_CALIBRATION_READS = 2000
_CALIBRATION_SLEEPS = 20


class CpuClock(NamedTuple):
    name: str
    read: Callable[[], int]


def open_cpu_clock() -> CpuClock:
    """For the calling task. Both kinds count from the task's birth."""
    if number := _PERF_EVENT_OPEN.get(os.uname().machine):
        # Leaving out the kernel needs no privileges, and a task clock counts its time all the same.
        attr = struct.pack(
            "=IIQ24xQ16x", abi.PERF_TYPE_SOFTWARE, 64, abi.PERF_COUNT_SW_TASK_CLOCK, _EXCLUDE_KERNEL
        )
        arguments = (ctypes.c_long(value) for value in (0, -1, -1, 0))
        if (
            counter := libc.syscall(
                ctypes.c_long(number), ctypes.create_string_buffer(attr), *arguments
            )
        ) >= 0:
            before = time.thread_time_ns()
            return CpuClock(
                "task-clock counter",
                lambda: before + int.from_bytes(os.read(counter, 8), sys.byteorder),
            )
    return CpuClock("thread CPU clock", time.thread_time_ns)


class Calibration(NamedTuple):
    clock: str
    read_ns: int  # one look at the CPU clock, and so how finely a run can be timed
    sleep_ns: int  # how much longer than asked a sleep takes


def calibrate() -> Calibration:
    clock, began = open_cpu_clock(), time.monotonic_ns()
    for _ in range(_CALIBRATION_READS):
        clock.read()
    read_ns, overshoots = (time.monotonic_ns() - began) // _CALIBRATION_READS, []
    for _ in range(_CALIBRATION_SLEEPS):
        began = time.monotonic_ns()
        time.sleep(0.001)
        overshoots.append(time.monotonic_ns() - began - 1_000_000)
    return Calibration(clock.name, read_ns, min(overshoots))
