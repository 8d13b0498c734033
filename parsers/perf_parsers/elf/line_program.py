"""Runs a unit's DWARF line program. pyelftools takes ten times as long over it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from perf_parsers.cursor import Cursor

DW_LNS_extended, DW_LNS_copy, DW_LNS_advance_pc, DW_LNS_advance_line, DW_LNS_set_file = range(5)
DW_LNS_const_add_pc, DW_LNS_fixed_advance_pc = 8, 9
DW_LNE_end_sequence, DW_LNE_set_address = 1, 2

_Row = tuple[int, int, int]  # an address, a file and a line


def stretches(header: Any, program: Cursor) -> Iterator[tuple[int, int, int, int]]:
    """The start, end, file and line of each stretch of code. `header` is pyelftools'."""
    for rows in _sequences(header, program):
        if rows[0][0]:  # the linker moves the code that it discards to address 0
            for (start, file, line), (end, _, _) in pairwise(rows):
                if start < end:
                    yield start, end, file, line


def _sequences(header: Any, program: Cursor) -> Iterator[list[_Row]]:
    first_special, step = header["opcode_base"], header["minimum_instruction_length"]
    line_base, line_range = header["line_base"], header["line_range"]
    operand_counts = header["standard_opcode_lengths"]
    rows, address, file, line = list[_Row](), 0, 1, 1
    while program.remaining:
        opcode = program.byte()
        if opcode >= first_special:
            instructions, lines = divmod(opcode - first_special, line_range)
            address, line = address + instructions * step, line + line_base + lines
            rows.append((address, file, line))
        elif opcode == DW_LNS_copy:
            rows.append((address, file, line))
        elif opcode == DW_LNS_advance_line:
            line += program.signed_varint()
        elif opcode == DW_LNS_advance_pc:
            address += program.varint() * step
        elif opcode == DW_LNS_const_add_pc:
            address += (255 - first_special) // line_range * step
        elif opcode == DW_LNS_fixed_advance_pc:
            address += program.unpack("H")[0]
        elif opcode == DW_LNS_set_file:
            file = program.varint()
        elif opcode == DW_LNS_extended:
            kind, *operand = program.take(program.varint()) or [0]
            if kind == DW_LNE_set_address:
                address = int.from_bytes(operand, "little" if program.order == "<" else "big")
            elif kind == DW_LNE_end_sequence:
                yield [*rows, (address, file, line)]
                rows, address, file, line = [], 0, 1, 1
        else:
            for _ in range(operand_counts[opcode - 1]):
                program.varint()
