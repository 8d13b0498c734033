"""Code whose names are in the recording itself, as simpleperf leaves them."""

import os

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.model.events import Mmap
from perf_parsers.model.info import RecordedSymbols
from perf_parsers.native import ALL_BITS
from perf_tui.symbols.binary import Binary


class RecordedCode(Binary):
    def __init__(self, mapping: Mmap, build_id: bytes, recorded: RecordedSymbols) -> None:
        super().__init__(mapping.path, os.path.basename(mapping.path), build_id)
        self.use([SymbolTable.of(recorded.symbols)], "the recording")
        self._origin = np.uint64(0 if mapping.is_generated else recorded.origin & ALL_BITS)

    def addresses(self, offsets: Column) -> Column:
        return offsets + self._origin


def bias_of(mapping: Mmap, recorded: RecordedSymbols) -> int:
    """What to take off an address to count it as the symbols do, but for their origin."""
    if recorded.counts_from == "memory" or mapping.is_generated:
        return 0
    return mapping.start - (mapping.file_offset if recorded.counts_from == "file" else 0)
