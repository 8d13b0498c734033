"""How to find the callers of an ELF file's functions."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from perf_parsers.elf.cfi import FrameTable
from perf_parsers.elf.file import AARCH64, X86_64, Elf
from perf_parsers.elf.go_table import GoTable
from perf_parsers.elf.rules import Rule
from perf_parsers.errors import FormatError
from perf_tui.symbols.binary import symbol_at
from perf_tui.symbols.runtimes import runtime_of

if TYPE_CHECKING:
    from perf_parsers.elf.epilogues import Epilogues

_GO_OUTERMOST = ("runtime.goexit", "runtime.mstart", "runtime.rt0_go")
_WITHOUT_FRAME = {
    X86_64: Rule(7, 8, (), ((16, -8),), (), 16, False),
    AARCH64: Rule(31, 0, (), (), (), 30, False),
}


class FrameRules:
    def __init__(self, path: str, elf: Elf, debug: Elf | None, go: GoTable | None) -> None:
        self._path, self._elf, self._go, self._tables = path, elf, go, list[FrameTable]()
        for file, section in ((elf, ".eh_frame"), (elf, ".debug_frame"), (debug, ".debug_frame")):
            with suppress(FormatError):
                if file and file.has(section):
                    self._tables.append(FrameTable(file, section))

    def rule_at(self, offset: int) -> Rule | None:
        """None leaves it to the frame pointer."""
        address = self._elf.address(offset)
        for table in self._tables:
            with suppress(FormatError):
                if rule := table.rule_at(address):
                    return rule
        with suppress(FormatError):
            if self._go:
                return self._go_rule(self._go, address)
            if self._epilogues:
                return self._epilogues.rule_at(address)
        return None

    @cached_property
    def _epilogues(self) -> "Epilogues | None":
        """What a runtime's own tables leave out is generated code, which keeps a frame pointer."""
        if self._elf.machine not in _WITHOUT_FRAME or runtime_of([self._path]):
            return None
        from perf_parsers.elf.epilogues import Epilogues  # slow, and few programs need it

        return Epilogues(self._elf)

    def _go_rule(self, go: GoTable, address: int) -> Rule | None:
        """For where Go's frame pointers mislead: at a stack's top, and in code with no frame."""
        if (symbol := symbol_at(go.symbols, address, 0)) and symbol.name in _GO_OUTERMOST:
            return Rule(0, 0, (), (), (), -1, False)
        return _WITHOUT_FRAME.get(self._elf.machine) if go.frame_size_at(address) == 0 else None
