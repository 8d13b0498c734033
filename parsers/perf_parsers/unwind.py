"""Walks the copy of the user stack in a `--call-graph dwarf` sample."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from perf_parsers.abi import Sample
from perf_parsers.cfi import Rule, evaluate
from perf_parsers.layout import SampleFields

_MOST_FRAMES = 512
_ABI_64 = 2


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


def copied_stacks(fields: SampleFields, machine: Architecture) -> Iterator[CopiedStack]:
    block, mask = fields.block, fields.attr.sample_regs_user
    numbers = [machine.dwarf_numbers.get(bit, -1) for bit in range(64) if mask >> bit & 1]
    layout = struct.Struct(f"{block.order}{1 + len(numbers)}Q")
    starts, sizes = fields.items(Sample.STACK_USER, 1)
    used = block.read("i8", starts + sizes).clip(0, sizes)
    columns = (fields.place(Sample.REGS_USER), starts, used)
    for at, start, size in zip(*(values.tolist() for values in columns), strict=True):
        abi, *values = layout.unpack_from(block.data.data, at)
        registers = dict(zip(numbers, values, strict=True)) if abi & _ABI_64 else {}
        yield CopiedStack(registers, block.bytes_at(start, size))


def unwind(
    stack: CopiedStack, machine: Architecture, order: str, rule_at: Callable[[int], Rule | None]
) -> tuple[list[int], bool]:
    """An address inside each frame's current instruction, and whether the walk reached the top."""
    registers, data = dict(stack.registers), stack.data
    sp, unpack = machine.stack_pointer, struct.Struct(order + "Q").unpack_from
    if sp not in registers or machine.program_counter not in registers:
        return [], False
    base, address, last = registers[sp], registers[machine.program_counter], len(data) - 8

    def read(place: int) -> int:
        if not 0 <= place - base <= last:
            raise LookupError("outside the copy")
        return int(unpack(data, place - base)[0])

    frames = [address]
    while len(frames) < _MOST_FRAMES and (rule := rule_at(address)):
        if rule.return_register < 0:
            return frames, True
        try:
            if rule.frame_program:
                frame = evaluate(rule.frame_program, 0, registers, read)
            else:
                frame = registers[rule.frame_register] + rule.frame_offset
            computed = [(n, evaluate(code, frame, registers, read)) for n, code in rule.computed]
            for register, offset in rule.saved:
                if 0 <= (place := frame + offset - base) <= last:
                    registers[register] = unpack(data, place)[0]
                elif place > 0:  # one below the stack pointer has been restored already
                    registers.pop(register, None)
            registers.update(computed)
            returns_to = registers[rule.return_register] & machine.address_mask
        except LookupError:
            break
        if not returns_to:
            return frames, True
        if frame < registers[sp] or (frame == registers[sp] and returns_to - 1 == address):
            if not rule.is_signal_frame:
                break
        registers[sp], registers[machine.program_counter] = frame, returns_to
        address = returns_to - (not rule.is_signal_frame)
        frames.append(address)
    return frames, False
