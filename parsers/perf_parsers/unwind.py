"""Walks the copy of the user stack in a `--call-graph dwarf` sample."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from perf_parsers.abi import Sample
from perf_parsers.columns import Column
from perf_parsers.layout import SampleFields

# A DWARF expression, as (operation, arguments...). The frame's address starts on its stack.
Program: TypeAlias = tuple[tuple[Any, ...], ...]

MOST_STEPS = 64
_MOST_FRAMES = 512
_ABI_64 = 2
_WORD = (1 << 64) - 1
_BINARY: dict[str, Callable[[int, int], int]] = {
    "plus": lambda a, b: a + b,
    "minus": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "and": lambda a, b: a & b,
    "shl": lambda a, b: a << min(b, 64),
    "ge": lambda a, b: int(a >= b),
}


class Rule(NamedTuple):
    frame_register: int
    frame_offset: int
    frame_program: Program  # used instead, if there is one
    saved: tuple[tuple[int, int], ...]  # register, and its offset from the frame's address
    computed: tuple[tuple[int, Program], ...]  # register, and the program for its value
    return_register: int  # -1 in the outermost frame
    is_signal_frame: bool


def evaluate(
    program: Program, frame: int, registers: dict[int, int], read: Callable[[int], int]
) -> int:
    """Raises `LookupError` for what the sample does not hold, or an operation that we lack."""
    stack = [frame & _WORD]
    for name, *arguments in program:
        if name == "register":
            stack.append(registers[arguments[0]] + arguments[1] & _WORD)
        elif name == "constant":
            stack.append(arguments[0] & _WORD)
        elif name == "deref":
            stack.append(read(stack.pop()))
        elif name == "drop":
            stack.pop()
        else:
            last = stack.pop()
            stack.append(_BINARY[name](stack.pop(), last) & _WORD)
    return stack[-1]


class Architecture(NamedTuple):
    dwarf_numbers: dict[int, int]  # by perf's number
    stack_pointer: int
    program_counter: int
    address_mask: int
    frame_pointer_rule: Rule  # for code without tables that keeps a frame pointer


X86_64 = Architecture(
    {0: 0, 1: 3, 2: 2, 3: 1, 4: 4, 5: 5, 6: 6, 7: 7, 8: 16} | {16 + n: 8 + n for n in range(8)},
    stack_pointer=7,
    program_counter=16,
    address_mask=(1 << 64) - 1,
    frame_pointer_rule=Rule(6, 16, (), ((6, -16), (16, -8)), (), 16, False),
)
ARM64 = Architecture(
    {number: number for number in range(33)},
    stack_pointer=31,
    program_counter=32,
    address_mask=(1 << 48) - 1,  # the bits above can hold a pointer's signature
    frame_pointer_rule=Rule(29, 16, (), ((29, -16), (30, -8)), (), 30, False),
)


def architecture_of(name: str, register_mask: int) -> Architecture | None:
    """An unfinished file does not name its machine, but perf's usual masks tell."""
    by_mask = {0xFF0FFF: X86_64, (1 << 33) - 1: ARM64}
    by_name = {"x86_64": X86_64, "aarch64": ARM64, "arm64": ARM64}
    return by_name.get(name) if name else by_mask.get(register_mask & (1 << 33) - 1)


class CopiedStack(NamedTuple):
    registers: dict[int, int]  # by DWARF's number; empty for a 32-bit task
    data: bytes


class CopiedStacks:
    """Those of some samples of one event."""

    def __init__(self, fields: SampleFields, machine: Architecture) -> None:
        self._block, mask = fields.block, fields.attr.sample_regs_user
        self._machine = machine
        self._numbers = [machine.dwarf_numbers.get(bit, -1) for bit in range(64) if mask >> bit & 1]
        self._layout = struct.Struct(f"{self._block.order}{1 + len(self._numbers)}Q")
        self.starts, room = fields.items(Sample.STACK_USER, 1)
        self.sizes = self._block.read("i8", self.starts + room).clip(0, room)
        self._registers_at = fields.place(Sample.REGS_USER)
        self._has_registers = self._registers_at + self._layout.size <= self.starts

    def __getitem__(self, row: int) -> CopiedStack:
        data, at = self._block.data.data, self._registers_at[row]
        abi, *values = self._layout.unpack_from(data, at) if self._has_registers[row] else (0,)
        registers = dict(zip(self._numbers, values, strict=True)) if abi & _ABI_64 else {}
        return CopiedStack(registers, self._block.bytes_at(self.starts[row], self.sizes[row]))

    def leading_registers(self) -> list[Column]:
        """The ABI, and the registers that give the first frames: the ip, and any link register."""
        wanted = {self._machine.program_counter, self._machine.frame_pointer_rule.return_register}
        words = [0, *(1 + place for place, number in enumerate(self._numbers) if number in wanted)]
        at = self._registers_at * self._has_registers
        return [
            self._block.read("u8", at + 8 * n * self._has_registers) * self._has_registers
            for n in words
        ]


def unwind(
    stack: CopiedStack,
    machine: Architecture,
    order: str,
    rule_at: Callable[[int], Rule | None],
    slots: list[int] | None = None,
) -> tuple[list[int], bool]:
    """An address inside each frame's current instruction, and whether the walk reached the top.

    `slots` gets the offsets in the copy of the return addresses, or a -1 if the walk hangs on more.
    """
    slots = [] if slots is None else slots
    registers, data = dict(stack.registers), stack.data
    sp, pc = machine.stack_pointer, machine.program_counter
    unpack = struct.Struct(order + "Q").unpack_from
    if sp not in registers or pc not in registers:
        return [], False
    base, address, last = registers[sp], registers[pc], len(data) - 8

    def read(place: int) -> int:
        if not 0 <= place - base <= last:
            raise LookupError("outside the copy")
        return int(unpack(data, place - base)[0])

    frames, top, mask = [address], base, machine.address_mask
    while len(frames) < _MOST_FRAMES and (rule := rule_at(address)):
        frame_register, distance, program, saved, computed, return_register, is_signal = rule
        if return_register < 0:
            return frames, True
        if program or computed:
            slots.append(-1)
        try:
            if program:
                frame = evaluate(program, 0, registers, read)
            else:
                frame = registers[frame_register] + distance
            if computed:
                values = [(n, evaluate(code, frame, registers, read)) for n, code in computed]
                registers.update(values)
            origin = frame - base
            for register, offset in saved:
                if (place := origin + offset) >= 0:  # else it has been restored already
                    if place <= last:
                        (registers[register],) = unpack(data, place)
                        slots += [place] * (register == return_register)
                    else:
                        registers.pop(register, None)
            returns_to = registers[return_register] & mask
        except LookupError:
            # Another copy's frame pointer may lead to a frame that is within reach.
            slots += [-1] * (frame_register != sp and len(frames) == 1)
            break
        if not returns_to:
            return frames, True
        # Only a signal handler can run on another stack, which may lie above its caller's.
        if frame <= top and not is_signal and (frame < top or returns_to - 1 == address):
            break
        registers[sp] = top = frame
        registers[pc] = returns_to
        address = returns_to if is_signal else returns_to - 1
        frames.append(address)
    return frames, False
