"""How to find a function's caller, and the machines on which we can."""

from typing import Any, NamedTuple, TypeAlias

# A DWARF expression, as (operation, arguments...). The frame's address starts on its stack.
Program: TypeAlias = tuple[tuple[Any, ...], ...]

MOST_STEPS = 64


class Op:
    """The operations of a `Program` that we can do, by their names there."""

    UNKNOWN = 0
    END = 1
    REGISTER = 2
    CONSTANT = 3
    DEREF = 4
    DROP = 5
    PLUS = 6
    MINUS = 7
    MUL = 8
    AND = 9
    SHL = 10
    GE = 11


class Rule(NamedTuple):
    frame_register: int
    frame_offset: int
    frame_program: Program  # used instead, if there is one
    saved: tuple[tuple[int, int], ...]  # register, and its offset from the frame's address
    computed: tuple[tuple[int, Program], ...]  # register, and the program for its value
    return_register: int  # -1 in the outermost frame
    is_signal_frame: bool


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
