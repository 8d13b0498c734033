"""A function's instructions."""

import re
from typing import NamedTuple

import numpy as np

from perf_parsers.elf import file as elf
from perf_parsers.elf.demangle import demangle
from perf_parsers.elf.symbol_table import SymbolTable
from perf_tui.errors import UserError
from perf_tui.symbols.binary import Binary, CodeFile, Symbol

_MOST_CODE_BYTES = 1 << 20
_JUMP = re.compile(r"(?:call|jmp|bl|b) (0x[0-9a-f]+)")


class Decoded(NamedTuple):
    address: int
    size: int
    text: str


def disassemble(binary: Binary, file: CodeFile, extents: list[Symbol]) -> list[Decoded]:
    """Raises `UserError` if it cannot be done here."""
    if file.elf.is_debug_only:
        raise UserError(
            f"Only the debug file of {binary.name} is at hand, which has no instructions. "
            "Pass --symfs DIR with a copy."
        )
    import capstone  # slow

    machines = {
        elf.X86_64: (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        elf.I386: (capstone.CS_ARCH_X86, capstone.CS_MODE_32),
        elf.AARCH64: (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
    }
    if file.elf.machine not in machines:
        raise UserError("Instructions can be shown only for x86 and arm64.")
    engine = capstone.Cs(*machines[file.elf.machine])
    engine.skipdata = True
    # The kernel's own tables may count as another boot did.
    tables = file.elf.symbol_tables() if binary.is_kernel else binary.tables
    return [
        Decoded(address, size, _with_callee(tables, f"{mnemonic} {operands}".strip()))
        for start, length, _ in extents
        if (code := file.elf.code_at(file.address(start), min(length, _MOST_CODE_BYTES)))
        for address, size, mnemonic, operands in engine.disasm_lite(code, file.address(start))
    ]


def _with_callee(tables: list[SymbolTable], text: str) -> str:
    if jump := _JUMP.fullmatch(text.replace("#", "")):
        target = np.array([int(jump[1], 16)], np.uint64)
        for table in tables:
            symbol = int(table.find(target)[0])
            if symbol >= 0 and table.starts[symbol] == target[0]:
                return f"{text} <{demangle(table.name(symbol))}>"
    return text
