"""Symbol lists in text: the kernel's kallsyms, and the perf-PID.map that a JIT writes."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.symbol_table import GLOBAL, LOCAL, WEAK, SymbolTable
from perf_parsers.quick_start import regex

_HEX = r"(?:0[xX])?([0-9a-fA-F]{1,16})"
_JIT_LINE = regex(rf"^[ \t]*{_HEX}[ \t]+{_HEX}[ \t]+(.*\S)", re.MULTILINE)
_NOT_CODE, _NOT_A_DIGIT = 255, 255
_BINDINGS = np.full(256, _NOT_CODE, np.uint8)
_BINDINGS[list(b"TtWw")] = GLOBAL, LOCAL, WEAK, WEAK
_DIGITS = bytes(
    int(chr(code), 16) if code in b"0123456789abcdefABCDEF" else _NOT_A_DIGIT for code in range(256)
)
_MOST_DIGITS = 16
_BYTES_AT_ONCE = 1 << 16  # fits the cache, and fresh memory costs more than the work


class Kallsyms:
    """Lines of `address type name [module]`. There are 200,000, so they are read as columns."""

    def __init__(self, source: bytes) -> None:
        # The margins let every word have its neighbours looked at.
        self._text = b"".join([b" " * _MOST_DIGITS, source, b"\n. . .\n"])
        letters = np.frombuffer(self._text, np.uint8)
        edges = _word_edges(self._text)
        self._starts, self._ends = starts, ends = edges[::2], edges[1::2]
        lengths = ends - starts
        # A line is known by the number of its first word.
        lines = np.flatnonzero((lengths[1:-3] == 1) & (lengths[:-4] >= 8))
        after_type = letters[ends[lines + 1]]
        lines = lines[(after_type == ord(" ")) | (after_type == ord("\t"))]
        addresses, is_valid = _hexadecimal(self._text, ends[lines], lengths[lines])
        lines, self._addresses = lines[is_valid], addresses[is_valid]
        self._names = lines + 2
        self._name_lengths = lengths[self._names]
        self._initials = letters[starts[self._names]]
        self._bindings = _BINDINGS[letters[starts[lines + 1]]]
        self._is_in_module = letters[starts[lines + 3]] == ord("[")
        self._is_code = (self._bindings != _NOT_CODE) & (self._initials != ord("$"))

    def address_of(self, name: str) -> int | None:
        """None also where kptr_restrict has replaced the addresses with zeros."""
        raw = name.encode()
        alike = (self._name_lengths == len(raw)) & (self._initials == raw[0]) & ~self._is_in_module
        for row in np.flatnonzero(alike).tolist():
            if self._word(self._names[row]) == name:
                return int(self._addresses[row]) or None
        return None

    def table(self, module: str = "") -> SymbolTable:
        """The code of one module, or of the kernel itself."""
        if module:
            rows = np.array(self._modules.get(f"[{module}]", []), np.int64)
        else:
            rows = np.flatnonzero(self._is_code & ~self._is_in_module)
        names, sizes = self._names[rows], np.zeros(len(rows), np.uint64)
        return SymbolTable(
            self._addresses[rows], sizes, self._bindings[rows], lambda row: self._word(names[row])
        )

    def variables(self) -> SymbolTable:
        """Only a kernel with CONFIG_KALLSYMS_ALL lists more than the bounds of its sections."""
        rows = np.flatnonzero((self._bindings == _NOT_CODE) & ~self._is_in_module)
        names, nothing = self._names[rows], np.zeros(len(rows), np.uint8)
        return SymbolTable(
            self._addresses[rows], nothing, nothing, lambda row: self._word(names[row])
        )

    @cached_property
    def _modules(self) -> dict[str, list[int]]:
        modules: dict[str, list[int]] = {}
        rows = np.flatnonzero(self._is_code & self._is_in_module)
        for row, name in zip(rows.tolist(), self._names[rows].tolist(), strict=True):
            modules.setdefault(self._word(name + 1), []).append(row)
        return modules

    def _word(self, number: int) -> str:
        return self._text[self._starts[number] : self._ends[number]].decode()


def _word_edges(text: bytes) -> Column:
    """Where each word starts and ends. Symbols are ASCII, so any other byte counts as a space."""
    letters, parts = np.frombuffer(text, np.int8), []
    for first in range(0, len(letters), _BYTES_AT_ONCE):
        is_blank = letters[first : first + _BYTES_AT_ONCE + 1] <= ord(" ")
        parts.append(np.flatnonzero(is_blank[1:] != is_blank[:-1]).astype(np.int32) + (first + 1))
    return np.concatenate(parts)


def _hexadecimal(text: bytes, ends: Column, lengths: Column) -> tuple[Column, Column]:
    """The values of the words that end at these places, and which of them are numbers at all."""
    windows: Column = np.ndarray(len(text) - _MOST_DIGITS + 1, "V16", text, strides=(1,))
    raw = bytearray(windows[ends - _MOST_DIGITS].data).translate(_DIGITS)
    digits = np.frombuffer(raw, np.uint8).reshape(-1, _MOST_DIGITS)
    short = np.flatnonzero(lengths < _MOST_DIGITS)
    digits[short] *= np.arange(_MOST_DIGITS, 0, -1) <= lengths[short, None]
    halves, pairs = digits.view(np.uint64), digits.view("<u2")
    is_valid = (halves[:, 0] | halves[:, 1]) & np.uint64(0xF0F0F0F0F0F0F0F0) == 0
    values = (pairs << 4 | pairs >> 8).astype(np.uint8).view(">u8").ravel().astype(np.uint64)
    return values, is_valid & (lengths <= _MOST_DIGITS)


def parse_jit_map(source: str) -> SymbolTable:
    return SymbolTable.of(jit_map_entries(source))


def jit_map_entries(source: str) -> list[tuple[int, int, str]]:
    """A JIT reuses memory, so a later line replaces those that it overlaps."""
    starts: list[int] = []
    ends: list[int] = []
    names: list[str] = []
    for start_digits, size_digits, name in _JIT_LINE.findall(source.replace("\r", "\n")):
        start = int(start_digits, 16)
        end = min(start + int(size_digits, 16), (1 << 64) - 1)
        if end > start:
            overlapped = slice(bisect_right(ends, start), bisect_left(starts, end))
            starts[overlapped], ends[overlapped], names[overlapped] = [start], [end], [name]
    symbols = zip(starts, ends, names, strict=True)
    return [(start, end - start, name) for start, end, name in symbols]
