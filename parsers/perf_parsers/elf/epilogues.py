"""Unwinding rules for code that has no tables, as most of musl has none.

From an address it follows the code to a return, and notes what that does to the stack on the way.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import capstone

from perf_parsers.elf.file import AARCH64, X86_64, Elf, reading_elf
from perf_parsers.elf.rules import Rule

_MOST_STEPS = 600
_RUN_BYTES, _RUN_STEPS = 256, 16
_LARGEST_FRAME = 1 << 20
_NUMBER = r"#?(-?(?:0x[0-9a-f]+|\d+))"
_X86_KEPT = {"rbx": 3, "rbp": 6, "r12": 12, "r13": 13, "r14": 14, "r15": 15}  # as DWARF has them
_X86_SP, _X86_FP, _X86_PC = 7, 6, 16
_ARM_FP, _ARM_LINK, _ARM_SP = 29, 30, 31
_ARM_KEPT = {f"x{number}": number for number in range(19, 31)}
_ARM_TRANSFER = re.compile(rf"(\w+)(?:, (\w+))?, \[sp(?:, {_NUMBER})?\](!)?(?:, {_NUMBER})?")


class _Path(NamedTuple):
    """The stack pointer is now `base` plus `offset`, by the registers at the start."""

    base: int
    offset: int = 0
    loaded: tuple[tuple[int, int], ...] = ()  # each register, and the offset that it came from
    has_set_frame: bool = False  # so the frame pointer no longer has its first value
    has_called: bool = False

    def moved(self, distance: int) -> "_Path":
        return self._replace(offset=self.offset + distance)

    def loading(self, register: int | None, distance: int = 0) -> "_Path":
        """What it has stored there itself lies below where it began."""
        place = self.offset + distance
        is_own = place < 0 and self.base in (_X86_SP, _ARM_SP)
        if register is None or is_own:
            return self
        return self._replace(loaded=(*self.loaded, (register, place)))

    def from_frame(self, register: int, distance: int) -> "_Path | None":
        return None if self.has_set_frame else _Path(register, distance, (), False, self.has_called)

    def rule(self, link: int) -> Rule | None:
        saved = tuple((number, at - self.offset) for number, at in dict(self.loaded).items())
        is_sound = 0 <= self.offset < _LARGEST_FRAME and all(at < 0 for _, at in saved)
        return Rule(self.base, self.offset, (), saved, (), link, False) if is_sound else None


class _Machine(NamedTuple):
    engine: tuple[int, int]
    stack_pointer: int
    step: Callable[[_Path, str, str], _Path | None]  # None for what it cannot follow
    returned: Callable[[_Path], Rule | None]
    calls: re.Pattern[str]
    jumps: re.Pattern[str]  # that always do
    branches: re.Pattern[str]


def _x86_step(path: _Path, name: str, operands: str) -> _Path | None:
    target, _, source = operands.partition(", ")
    if name == "push":
        return path.moved(-8)
    if name == "pop":
        return path.loading(_X86_KEPT.get(target)).moved(8)
    if name == "leave":
        return (left := path.from_frame(_X86_FP, 0)) and left.loading(_X86_FP).moved(8)
    if target == "rbp" and name in ("mov", "lea"):
        return path._replace(has_set_frame=True)
    if target not in ("rsp", "esp") or name in ("cmp", "test"):
        return path
    if name in ("add", "sub") and re.fullmatch(_NUMBER, source):
        return path.moved(int(source, 0) * (1 if name == "add" else -1))
    if name in ("mov", "lea") and (found := re.fullmatch(r"rbp|\[rbp - (0x\w+|\d+)\]", source)):
        return path.from_frame(_X86_FP, -int(found[1] or "0", 0))
    return None


def _arm_step(path: _Path, name: str, operands: str) -> _Path | None:
    if found := _ARM_TRANSFER.fullmatch(operands):
        first, second, distance, is_before, after = found.groups()
        for place, register in enumerate((first, second) if name in ("ldp", "ldr") else ()):
            path = path.loading(_ARM_KEPT.get(register), int(distance or "0", 0) + 8 * place)
        return path.moved(int((distance if is_before else after) or "0", 0))
    if operands.startswith("x29, ") and name in ("mov", "add"):
        return path._replace(has_set_frame=True)
    if not operands.startswith("sp, ") or name == "cmp":
        return path
    found = re.fullmatch(rf"sp, (sp|x29)(?:, {_NUMBER}(, lsl #12)?)?", operands)
    if not found or name not in ("add", "sub", "mov"):
        return None
    distance = int(found[2] or "0", 0) * (-1 if name == "sub" else 1) << 12 * bool(found[3])
    return path.moved(distance) if found[1] == "sp" else path.from_frame(_ARM_FP, distance)


def _x86_returned(path: _Path) -> Rule | None:
    # At a call the stack is aligned. A path that has run on into another function seldom agrees.
    if path.has_called and path.base == _X86_SP and path.offset % 16 != 8:
        return None
    return path.loading(_X86_PC).moved(8).rule(_X86_PC) if path.offset >= 0 else None


def _arm_returned(path: _Path) -> Rule | None:
    return None if path.has_called and _ARM_LINK not in dict(path.loaded) else path.rule(_ARM_LINK)


_MACHINES = {
    X86_64: _Machine(
        (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        *(_X86_SP, _x86_step, _x86_returned),
        *map(re.compile, (r"(\w+ )?call", r"(\w+ )?jmp|hlt|ud2|int3", r"j\w+")),
    ),
    AARCH64: _Machine(
        (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
        *(_ARM_SP, _arm_step, _arm_returned),
        *map(re.compile, (r"blr?", r"br?|brk|udf", r"b\.\w+|[ct]bn?z")),
    ),
}


class Epilogues:
    def __init__(self, elf: Elf) -> None:
        self._elf, self._machine = elf, _MACHINES[elf.machine]
        self._engine = capstone.Cs(*self._machine.engine)

    def rule_at(self, address: int) -> Rule | None:
        """It is that of an instruction, or lies one before the address that a call returns to."""
        start = _Path(self._machine.stack_pointer)
        with reading_elf():
            if self._ends_call(address + 1):
                return self._follow(address + 1, start._replace(has_called=True), is_at_call=True)
            return self._follow(address, start, is_at_call=False)

    def _ends_call(self, end: int) -> bool:
        """In x86 code the last byte of a call is seldom the first of an instruction too."""
        for size in (4,) if self._elf.machine == AARCH64 else (5, 6, 2, 3, 4, 7):
            code = self._elf.code_at(end - size, size)
            for _, length, name, operands in self._engine.disasm_lite(code, end - size, 1):
                if length == size and self._machine.calls.fullmatch(name):
                    target = re.fullmatch(_NUMBER, operands)
                    if not target or self._elf.code_at(int(target[1], 0), 1):
                        return True
        return False

    def _follow(self, start: int, path: _Path, is_at_call: bool) -> Rule | None:
        """Paths with the fewest calls go first, as a call may never return."""
        machine, waiting, seen = self._machine, deque([(start, path)]), set[int]()
        while waiting and len(seen) < _MOST_STEPS:
            at, path = waiting.popleft()
            code, goes_on = self._elf.code_at(at, _RUN_BYTES), None
            for address, size, name, operands in self._engine.disasm_lite(code, at, _RUN_STEPS):
                goes_on = None
                if address in seen:
                    break
                seen.add(address)
                if name.startswith("ret") or name.endswith(" ret"):
                    if rule := machine.returned(path):
                        return rule
                    break
                if machine.calls.fullmatch(name):
                    is_in_frame = is_at_call or not path.offset
                    waiting.append((address + size, path._replace(has_called=is_in_frame)))
                    break
                is_jump = bool(machine.jumps.fullmatch(name))
                if is_jump or machine.branches.fullmatch(name):
                    if found := re.search(r"(?:^|, )#?(0x[0-9a-f]+)$", operands):
                        waiting.appendleft((int(found[1], 0), path))
                    if is_jump:
                        break
                elif following := machine.step(path, name, operands):
                    path = following
                else:
                    break
                goes_on = address + size
            if goes_on:
                waiting.appendleft((goes_on, path))
        return None
