"""Unwinds copies of user stacks as they come, so that none has to be stored."""

import gc
import os
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf import epilogues  # noqa: F401  (slow to import, so not while recording)
from perf_parsers.elf.rules import ARM64, X86_64, Architecture, Rule
from perf_parsers.elf.unwind import Walker
from perf_parsers.model.details import StackCopies
from perf_parsers.model.stack_table import StackTable
from perf_parsers.native import ALL_BITS, in_memory
from perf_tui.recorder.capture.program_files import KeepFile, rules_of
from perf_tui.recorder.capture.tasks import Space, Tasks
from perf_tui.symbols.address_maps import is_anonymous
from perf_tui.symbols.frame_rules import FrameRules
from perf_tui.symbols.programs import file_key

COPY_BYTES = 16 << 10
_MOST_FRAMES, _MOST_VIEWS, _MOST_FILES = 1 << 20, 20_000, 500  # before it starts over
_GENERATED = 0  # the number of all code that is in no file


class Registers(NamedTuple):
    """By perf's numbers."""

    machine: Architecture
    names: dict[int, str]  # of those that unwinding needs: the ones that a call keeps
    ip: int
    sp: int
    argument: int  # the first of a system call
    argument_name: str
    resume: int  # it equals `ip` within a system call. arm64 has no other that tells
    resume_name: str

    @property
    def mask(self) -> int:
        return sum(1 << number for number in self.names)


_BY_MACHINE = {
    "x86_64": Registers(
        X86_64,
        {1: "bx", 6: "bp", 7: "sp", 8: "ip", 20: "r12", 21: "r13", 22: "r14", 23: "r15"},
        *(8, 7, 5, "di", 2, "cx"),
    ),
    "aarch64": Registers(
        ARM64,
        {number: f"x{number}" for number in range(19, 30)} | {30: "lr", 31: "sp", 32: "pc"},
        *(32, 31, 0, "x0", 32, "pc"),
    ),
}
REGISTERS = _BY_MACHINE.get(os.uname().machine)  # None where we have no unwinder


def place_in(mask: int, register: int) -> int:
    return (mask & (1 << register) - 1).bit_count()


class Unwinding:
    def __init__(self, registers: Registers, tasks: Tasks, keep: KeepFile) -> None:
        self._machine, self._tasks, self._keep = registers.machine, tasks, keep
        self._numbers: dict[str, int] = {}  # of files, by key
        self._files: list[FrameRules | None] = [None]
        self._start_over()

    def _start_over(self) -> None:
        self.table = StackTable(in_memory)
        self._spaces: dict[int, Space] = {}  # by view
        self._walker = Walker(self._machine, self.table, self._find_map, self._find_rule)
        self._walker.drops_unmapped = True

    def make_room(self) -> None:
        """The numbers of earlier walks may then be void."""
        if len(self._files) > _MOST_FILES:
            self._numbers, self._files = {}, [None]
        elif self.table.frames.count < _MOST_FRAMES and len(self._spaces) < _MOST_VIEWS:
            return
        self._start_over()
        gc.collect()  # what was dropped has cycles, and a steady loop never gets to collect them

    def walks(self, copies: StackCopies, pids: list[int], times: list[int]) -> Column:
        """Their numbers in `table`. Each begins with the user's instruction pointer."""
        spaces = list(map(self._tasks.space_at, pids, times))
        self._spaces.update((space.view, space) for space in spaces)
        views, found = np.array([space.view for space in spaces]), np.empty(len(pids), np.int64)
        whole = copies._replace(is_in_user_code=np.zeros(len(pids), bool))
        self._walker.walk_all(whole, views.data, found.data)
        return found

    def _find_map(self, view: int, address: int) -> tuple[int, int, int, int] | None:
        space = self._spaces[view]
        if (place := (layout := space.layout()).place_of(address)) is None:
            return None
        mapping, number = layout.maps[place], _GENERATED
        if not is_anonymous(mapping):
            if (key := file_key(mapping)) not in self._numbers:
                # Another process may yet lead to a file that this one, by ending, does not.
                if (rules := rules_of(mapping._replace(pid=space.pid), self._keep)) is None:
                    return layout.starts[place], layout.ends[place], -1, 0
                self._numbers[key] = len(self._files)
                self._files.append(rules)
            number = self._numbers[key]
        bias = mapping.start - (0 if mapping.path == "[vdso]" else mapping.file_offset)
        return layout.starts[place], layout.ends[place], number, bias & ALL_BITS

    def _find_rule(self, number: int, offset: int) -> Rule | None:
        rules = self._files[number] if number >= 0 else None
        own = rules.rule_at(offset) if rules else None
        return own or (self._machine.frame_pointer_rule if number >= 0 else None)
