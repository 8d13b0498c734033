"""The parts of an ELF file that name addresses."""

import io
import lzma
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from elftools.elf.elffile import ELFFile

from perf_parsers.columns import Column
from perf_parsers.cursor import text
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.symbol_table import GLOBAL, LOCAL, WEAK, SymbolTable

_SYMBOL_FIELDS = {
    64: "name:u4 info:u1 other:u1 section:u2 value:u8 size:u8",
    32: "name:u4 value:u4 size:u4 info:u1 other:u1 section:u2",
}
_NOTYPE, _FUNC, _IFUNC = 0, 2, 10
_EXECUTABLE_SEGMENT, _EXECUTABLE_SECTION = 1, 4
_BUILD_ID_NOTE = 3
_PLT_HEADER_BYTES = {"EM_X86_64": 16, "EM_386": 16, "EM_AARCH64": 32}
_PLT_ENTRY_BYTES = 16


@contextmanager
def reading_elf() -> Iterator[None]:
    """pyelftools reports a damaged file with whichever error the damage happens to cause."""
    try:
        yield
    except FormatError:
        raise
    except Exception as error:
        raise FormatError(f"damaged ELF file ({type(error).__name__})") from error


def build_id_in_notes(notes: bytes, order: str) -> bytes:
    at = 0
    while at + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from(order + "III", notes, at)
        body = at + 12 + name_size + -name_size % 4
        if kind == _BUILD_ID_NOTE and notes[at + 12 : at + 12 + name_size] == b"GNU\0":
            return notes[body : body + size]
        at = body + size + -size % 4
    return b""


class Load(NamedTuple):
    offset: int
    size: int
    address: int
    is_code: bool


class Elf:
    """An "address" here is one as the file states it, before the program is loaded anywhere."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._size = stream.seek(0, io.SEEK_END)
        with reading_elf():
            self.file = ELFFile(stream)
            self.order = "<" if self.file.little_endian else ">"
            self.machine = str(self.file["e_machine"])
            self._sections = list(self.file.iter_sections())
            self._by_name = {section.name: section for section in self._sections}
            segments = [segment.header for segment in self.file.iter_segments()]
        self.loads = [
            Load(s.p_offset, s.p_filesz, s.p_vaddr, bool(s.p_flags & _EXECUTABLE_SEGMENT))
            for s in segments
            if s.p_type == "PT_LOAD"
        ]
        notes = [self.data(".note.gnu.build-id"), self.data(".notes")]
        notes += [self.read(s.p_offset, s.p_filesz) for s in segments if s.p_type == "PT_NOTE"]
        self.build_id = next(filter(None, (build_id_in_notes(n, self.order) for n in notes)), b"")

    def read(self, offset: int, size: int) -> bytes:
        if offset >= self._size:
            return b""
        self._stream.seek(offset)
        return self._stream.read(min(size, self._size - offset))

    def has(self, name: str) -> bool:
        return name in self._by_name and self._by_name[name]["sh_type"] != "SHT_NOBITS"

    def data(self, name: str) -> bytes:
        return self._data(self._by_name[name]) if self.has(name) else b""

    def address_of(self, name: str) -> int:
        return int(self._by_name[name]["sh_addr"])

    def addresses(self, offsets: Column) -> Column:
        """The address of each file offset; 0 for one that is not loaded."""
        addresses = np.zeros(len(offsets), np.uint64)
        for load in sorted(self.loads, key=lambda load: load.is_code):
            inside = offsets - np.uint64(load.offset)
            np.copyto(addresses, inside + np.uint64(load.address), where=inside < load.size)
        return addresses

    def address(self, offset: int) -> int:
        return int(self.addresses(np.array([offset], np.uint64))[0])

    def debug_link(self) -> tuple[str, int] | None:
        """The name of the debug file, and its CRC-32."""
        data = self.data(".gnu_debuglink")
        if len(data) < 8:
            return None
        return text(data), struct.unpack(self.order + "I", data[-4:])[0]

    def symbol_tables(self) -> list[SymbolTable]:
        """Best first."""
        with reading_elf():
            tables = [self._symbols(".symtab" if self.has(".symtab") else ".dynsym")]
            if packed := self.data(".gnu_debugdata"):  # MiniDebugInfo has what .dynsym lacks
                plain = lzma.LZMADecompressor().decompress(packed, MAX_SECTION_BYTES)
                tables.append(Elf(io.BytesIO(plain))._symbols(".symtab"))
            return [table for table in (self._plt_stubs(), *tables) if len(table)]

    def _data(self, section: Any) -> bytes:
        if not section.compressed:
            return self.read(section["sh_offset"], section["sh_size"])
        if section.data_size > MAX_SECTION_BYTES:
            raise FormatError(f"section {section.name} is past the limit on size")
        with reading_elf():
            return bytes(section.data())

    def _entries(self, name: str) -> tuple[Column, bytes]:
        pairs = (field.split(":") for field in _SYMBOL_FIELDS[self.file.elfclass].split())
        dtype = np.dtype([(field, self.order + code) for field, code in pairs])
        data = self.data(name)
        strings = self._data(self._sections[self._by_name[name]["sh_link"]]) if data else b""
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize), strings + b"\0"

    def _symbols(self, name: str) -> SymbolTable:
        entries, strings = self._entries(name)
        kinds = entries["info"] & 15
        code = [n for n, s in enumerate(self._sections) if s["sh_flags"] & _EXECUTABLE_SECTION]
        first_letters = np.frombuffer(strings, np.uint8).take(entries["name"], mode="clip")
        # Assembly leaves labels untyped. On Arm, those with a $ only mark code and data.
        is_label = (kinds == _NOTYPE) & np.isin(entries["section"], code)
        is_label &= (first_letters != ord("$")) & (first_letters != ord("."))
        is_function = ((kinds == _FUNC) | (kinds == _IFUNC)) & (entries["section"] != 0)
        entries = entries[(is_function | is_label) & (first_letters != 0)]
        starts = entries["value"].astype(np.uint64)
        if self.machine == "EM_ARM":  # bit 0 marks Thumb code
            starts &= ~np.uint64(1)
        bindings = np.array([LOCAL, GLOBAL, WEAK, GLOBAL]).take(entries["info"] >> 4, mode="clip")
        offsets = entries["name"]
        return SymbolTable(starts, entries["size"], bindings, lambda n: _name(strings, offsets[n]))

    def _plt_stubs(self) -> SymbolTable:
        """Stubs have no symbols, but stand in the order of their relocations."""
        header = _PLT_HEADER_BYTES.get(self.machine)
        relocations = self._by_name.get(".rela.plt", self._by_name.get(".rel.plt"))
        if header is None or relocations is None or not self.has(".plt"):
            return SymbolTable.of([])
        first = self.address_of(".plt") + header
        if self.has(".plt.sec"):
            first = self.address_of(".plt.sec")
        is_wide = self.file.elfclass == 64
        word = np.dtype(self.order + ("u8" if is_wide else "u4"))
        width = 3 if relocations.name == ".rela.plt" else 2
        data = self._data(relocations)
        rows = np.frombuffer(data, word, len(data) // (word.itemsize * width) * width)
        rows = rows.reshape(-1, width)
        targets = rows[np.argsort(rows[:, 0]), 1] >> (32 if is_wide else 8)
        entries, strings = self._entries(".dynsym")
        names = np.append(entries["name"], 0).take(targets.astype(np.int64), mode="clip")
        starts = np.uint64(first) + np.arange(len(rows), dtype=np.uint64) * _PLT_ENTRY_BYTES
        return SymbolTable(
            starts,
            np.full(len(rows), _PLT_ENTRY_BYTES),
            np.zeros(len(rows), np.uint8),
            lambda row: f"{_name(strings, names[row]) or '*ABS*'}@plt",
        )


def _name(strings: bytes, offset: Any) -> str:
    start = min(int(offset), len(strings) - 1)
    return strings[start : strings.index(b"\0", start)].decode(errors="replace").partition("@")[0]
