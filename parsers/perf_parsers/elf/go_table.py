"""The table of functions and lines that Go's runtime needs, and so keeps in a stripped binary."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from perf_parsers.cursor import Cursor
from perf_parsers.elf.file import Elf, reading_elf
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.errors import FormatError

GO_1_16, GO_1_18, GO_1_20 = 0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1  # the magic of each layout
_OWN_SECTIONS = (".gopclntab", ".data.rel.ro.gopclntab")
_TEXT_IN_MODULE_DATA = 22  # words after its pointer to the table


class _Function(NamedTuple):
    """Offsets into the table's parts."""

    name: int
    stack_sizes: int
    files: int
    lines: int
    unit: int


def go_table(elf: Elf) -> "GoTable | None":
    for section in filter(elf.has, _OWN_SECTIONS):
        return GoTable(elf, elf.data(section), elf.address_of(section))
    if elf.has(".go.buildinfo"):  # the system's linker puts it among a PIE's other constants
        data = elf.data(".data.rel.ro")
        for magic in (GO_1_20, GO_1_18, GO_1_16):
            for step in (1, 4):
                start = struct.pack(elf.order + "IHBB", magic, 0, step, elf.word_size)
                if (at := data.find(start)) >= 0:
                    return GoTable(elf, data[at:], elf.address_of(".data.rel.ro") + at)
    return None


class GoTable:
    def __init__(self, elf: Elf, data: bytes, address: int) -> None:
        self._data, self._order = data, elf.order
        word = "Q" if elf.word_size == 8 else "I"
        header = Cursor(data, elf.order, "Go's function table")
        magic, self._instruction_size = header.unpack("I2xBx")
        if magic not in (GO_1_16, GO_1_18, GO_1_20):
            raise FormatError("its function table is not that of Go 1.16 or later")
        count, _ = header.unpack(2 * word)
        text, self._entry = 0, word
        if magic != GO_1_16:  # entries count from the start of the text
            text, self._entry = header.unpack(word)[0] or _text_of(elf, word, address), "I"
        self._names, self._units, self._files, self._values, self._base = header.unpack(5 * word)
        with reading_elf():
            pairs = np.frombuffer(data, elf.order + self._entry, 2 * count + 1, self._base)
        bounds = pairs[::2].astype(np.uint64) + np.uint64(text)
        if (bounds[1:] < bounds[:-1]).any():
            raise FormatError("Go's function table is out of order")
        self._starts, self._offsets = bounds, pairs[1::2]
        self._steps = lru_cache(maxsize=256)(lambda at: list(self._decode(at)))
        self.symbols = SymbolTable(
            bounds[:-1], np.diff(bounds), np.zeros(count, np.uint8), self._name
        )

    def line_at(self, address: int) -> tuple[str, int] | None:
        """Of inlined code, it is the line in the function that was inlined."""
        with reading_elf():
            file, line = self._value(address, "files"), self._value(address, "lines")
            if file is None or line is None or file < 0:
                return None
            unit = self._function(self._row(address)).unit
            (name,) = struct.unpack_from(
                self._order + "I", self._data, self._units + 4 * (unit + file)
            )
            return self._text(self._files + name), line

    def frame_size_at(self, address: int) -> int | None:
        with reading_elf():
            return self._value(address, "stack_sizes")

    def _row(self, address: int) -> int:
        return int(self._starts.searchsorted(np.uint64(address), "right")) - 1

    def _function(self, row: int) -> _Function:
        at = self._base + int(self._offsets[row]) + struct.calcsize(self._entry)
        return _Function(*Cursor(self._data, self._order, "a function", at).unpack("I8xIII4xI"))

    def _name(self, row: int) -> str:
        try:
            return self._text(self._names + self._function(row).name) or "?"
        except FormatError:
            return "?"

    def _text(self, at: int) -> str:
        return self._data[at : max(self._data.find(b"\0", at), at)].decode(errors="replace")

    def _value(self, address: int, table: str) -> int | None:
        if not 0 <= (row := self._row(address)) < len(self._offsets):
            return None
        if not (at := getattr(self._function(row), table)):
            return None
        offset = address - int(self._starts[row])
        return next((value for end, value in self._steps(self._values + at) if offset < end), None)

    def _decode(self, at: int) -> Iterator[tuple[int, int]]:
        """The offset up to which each value holds. Both are stored as differences."""
        cursor, value, end = Cursor(self._data, self._order, "a table of values", at), -1, 0
        while (change := cursor.varint()) or not end:
            value += ~(change >> 1) if change & 1 else change >> 1
            end += cursor.varint() * self._instruction_size
            yield end, value


def _text_of(elf: Elf, word: str, table_address: int) -> int:
    """Where the table does not say, the runtime's description of its module does."""
    for section in (".go.module", ".noptrdata"):
        data = elf.data(section)
        if (at := data.find(struct.pack(elf.order + word, table_address))) >= 0:
            at += _TEXT_IN_MODULE_DATA * elf.word_size
            return int(Cursor(data, elf.order, "Go's module data", at).unpack(word)[0])
    raise FormatError("Go's function table does not say where the code starts")
