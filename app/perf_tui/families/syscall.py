"""System calls, from `raw_syscalls` or from the events that each call has of its own."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from perf_tui.families.rules import Events, Namer, Recorded, Rule, pair
from perf_tui.index.series import Series

# The amount is the first argument, and the result what the call returned.
BY_NUMBER = Series("syscall")
BY_EVENT = Series("syscall", name="syscalls")
ENTER, EXIT = "raw_syscalls:sys_enter", "raw_syscalls:sys_exit"
OWN_ENTER, OWN_EXIT = "syscalls:sys_enter_", "syscalls:sys_exit_"
MOST_ERRNO = 4095

_COLUMN_OF_ARCH = {"x86_64": 0, "aarch64": 1, "arm64": 1}
# In a stack without the kernel's frame, a call goes by the name of its wrapper.
_LIBC_NAMES = {"recv": "recvfrom", "send": "sendto", "pread": "pread64", "pwrite": "pwrite64"}

RECORDED = [Recorded(name, leaves_out_recorder=True) for name in (ENTER, EXIT)]
NAMERS: dict[Series, Namer] = {
    BY_NUMBER: lambda label, names: names.system_call(label),
    BY_EVENT: lambda label, names: names.tracepoint(label).removeprefix(OWN_ENTER),
}


def rules(events: Events) -> Iterator[Rule]:
    if ENTER in events and EXIT in events:  # and the others would count some calls twice
        yield from pair(events, BY_NUMBER, ENTER, EXIT, "id", "id", "args", "ret")
        return
    for name, number in events.items():
        if name.startswith(OWN_ENTER):
            end = OWN_EXIT + name.removeprefix(OWN_ENTER)
            yield from pair(events, BY_EVENT, name, end, number, number, "fd", "ret")


class Call(NamedTuple):
    name: str
    arguments: tuple[str, ...] | None  # as `syscalls.txt` marks them; None if it does not tell


@cache
def _table() -> list[tuple[list[str], Call]]:
    lines = Path(__file__).with_name("syscalls.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [(row[:2], Call(row[2], None if row[3:] == ["?"] else tuple(row[3:]))) for row in rows]


@cache
def calls_of(arch: str) -> dict[int, Call]:
    """By number; empty for an architecture that has no table here."""
    if (place := _COLUMN_OF_ARCH.get(arch)) is None:
        return {}
    return {int(numbers[place]): call for numbers, call in _table() if numbers[place] != "-"}


def name_of(arch: str, number: int) -> str:
    call = calls_of(arch).get(number)
    return call.name if call else f"syscall {number}"


@cache
def takes_descriptor(name: str) -> bool:
    """As its first argument."""
    name = _LIBC_NAMES.get(name, name)
    return any(call.name == name and (call.arguments or ())[:1] == ("fd",) for _, call in _table())
