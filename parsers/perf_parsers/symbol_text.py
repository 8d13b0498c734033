"""Symbol lists in text: the kernel's kallsyms, and the perf-PID.map that a JIT writes."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property

import numpy as np

from perf_parsers.symbol_table import GLOBAL, LOCAL, WEAK, SymbolTable

_KALLSYMS_CODE = re.compile(
    r"^[ \t]*([0-9a-fA-F]{8,16})[ \t]+([tTwW])[ \t]+([^\s$]\S*)(?:[ \t]+\[(\S+)\])?", re.MULTILINE
)
_HEX = r"(?:0[xX])?([0-9a-fA-F]{1,16})"
_JIT_LINE = re.compile(rf"^[ \t]*{_HEX}[ \t]+{_HEX}[ \t]+(.*\S)", re.MULTILINE)
_BINDINGS = {"T": GLOBAL, "t": LOCAL, "W": WEAK, "w": WEAK}


class Kallsyms:
    def __init__(self, source: str) -> None:
        self._source = source

    def address_of(self, name: str) -> int | None:
        """None also where kptr_restrict has replaced the addresses with zeros."""
        pattern = re.compile(rf"[ \t]{re.escape(name)}[ \t\r]*$", re.MULTILINE)
        if found := pattern.search(self._source):
            line = self._source[self._source.rfind("\n", 0, found.start()) + 1 : found.start()]
            if address := re.match(rf"\s*{_HEX}\s", line):
                return int(address[1], 16) or None
        return None

    def table(self, module: str = "") -> SymbolTable:
        """The code of one module, or of the kernel itself."""
        lines = self._by_module.get(module, [])
        digits = "".join([line[0].zfill(16) for line in lines])
        starts = np.frombuffer(bytes.fromhex(digits), ">u8").astype(np.uint64)
        bindings = np.array([_BINDINGS[line[1]] for line in lines], np.uint8)
        return SymbolTable(starts, np.zeros_like(starts), bindings, lambda row: lines[row][2])

    @cached_property
    def _by_module(self) -> dict[str, list[tuple[str, ...]]]:
        by_module = defaultdict(list)
        for line in _KALLSYMS_CODE.findall(self._source):
            by_module[line[3]].append(line)
        return by_module


def parse_jit_map(source: str) -> SymbolTable:
    """A JIT reuses memory, so a later line replaces those that it overlaps."""
    starts: list[int] = []
    ends: list[int] = []
    names: list[str] = []
    for start_digits, size_digits, name in _JIT_LINE.findall(source):
        start = int(start_digits, 16)
        end = min(start + int(size_digits, 16), (1 << 64) - 1)
        if end > start:
            overlapped = slice(bisect_right(ends, start), bisect_left(starts, end))
            starts[overlapped], ends[overlapped], names[overlapped] = [start], [end], [name]
    symbols = zip(starts, ends, names, strict=True)
    return SymbolTable.of([(start, end - start, name) for start, end, name in symbols])
