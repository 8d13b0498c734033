"""The parts of an ELF file that name addresses.

Every report reads these, so they are read here: pyelftools takes longer to import than this takes.
"""

import io
import lzma
import re
import struct
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.cursor import text
from perf_parsers.elf.symbol_table import GLOBAL, LOCAL, WEAK, SymbolTable
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.perf.stream import zstd_module

I386, ARM, X86_64, AARCH64 = 3, 40, 62, 183  # e_machine

_SYMBOL_FIELDS = {
    8: "name:u4 info:u1 other:u1 section:u2 value:u8 size:u8",
    4: "name:u4 value:u4 size:u4 info:u1 other:u1 section:u2",
}
_NOTYPE, _OBJECT, _FUNC, _IFUNC = 0, 1, 2, 10
_PT_LOAD, _PT_NOTE, _PF_X = 1, 4, 1
_SHT_NOBITS, SHF_EXECINSTR, _SHF_COMPRESSED = 8, 4, 0x800
_ZLIB = 1
_PAGES = (1 << 12, 1 << 14, 1 << 16)
_BUILD_ID_NOTE = 3
_MOST_NOTES, _MOST_NOTE_BYTES = 16, 1 << 16
_MOST_NAME_BYTES = 256
_PLT_HEADER_BYTES = {I386: 16, AARCH64: 32}
_PLT_ENTRY_BYTES = 16
_X86_JUMP_THROUGH_SLOT = b"\xff\x25"


@contextmanager
def reading_elf() -> Iterator[None]:
    """Libraries report a damaged file with whichever error the damage happens to cause."""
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
            return notes[body : body + min(size, 64)]
        at = body + size + -size % 4
    return b""


class Load(NamedTuple):
    offset: int
    size: int
    address: int
    is_code: bool
    size_in_memory: int


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Elf:
    """An "address" here is one as the file states it, before the program is loaded anywhere."""

    def __init__(self, stream: IO[bytes]) -> None:
        """Takes over the stream."""
        self._stream = stream
        weakref.finalize(self, stream.close)
        with reading_elf():
            self._size = stream.seek(0, io.SEEK_END)
            self._read_headers()

    def _read_headers(self) -> None:
        header = self.read(0, 64)
        if not header.startswith(b"\x7fELF"):
            raise FormatError("not an ELF file")
        self.word_size, self.order = {1: 4, 2: 8}[header[4]], {1: "<", 2: ">"}[header[5]]
        self.machine, segments_at, sections_at, segments, sections, names_in = (
            int(field) for field in self._layout("18xH4x_WW8xH2xHH").unpack_from(header)
        )
        self._sections = [Section(*row) for row in self._rows("IIWWWWIIWW", sections_at, sections)]
        names = self._data(self._sections[names_in]) if names_in < len(self._sections) else b""
        self._by_name = {
            text(names[each.name : each.name + _MOST_NAME_BYTES]): each for each in self._sections
        }
        self.loads: list[Load] = []
        notes = [self.data(".note.gnu.build-id")[:_MOST_NOTE_BYTES]]
        is_wide = self.word_size == 8
        for row in self._rows("IIWW_WW_" if is_wide else "IWW_WWI_", segments_at, segments):
            row = (row[0], *row[2:], row[1]) if is_wide else row
            kind, offset, address, size, size_in_memory, flags = row
            if kind == _PT_LOAD:
                self.loads.append(Load(offset, size, address, bool(flags & _PF_X), size_in_memory))
            elif kind == _PT_NOTE and len(notes) < _MOST_NOTES:
                notes.append(self.read(offset, min(size, _MOST_NOTE_BYTES)))
        self.build_id = next(filter(None, (build_id_in_notes(n, self.order) for n in notes)), b"")

    def _layout(self, fields: str) -> struct.Struct:
        """As for `struct`, with W for a word of the file's size, and _ for one to skip."""
        word = "Q" if self.word_size == 8 else "I"
        fields = fields.replace("W", word).replace("_", f"{self.word_size}x")
        return struct.Struct(self.order + fields)

    def _rows(self, fields: str, offset: int, count: int) -> Iterator[tuple[int, ...]]:
        layout = self._layout(fields)
        data = self.read(offset, count * layout.size)
        if len(data) < count * layout.size:
            raise FormatError("truncated ELF file")
        return layout.iter_unpack(data)

    def read(self, offset: int, size: int) -> bytes:
        if offset >= self._size:
            return b""
        with reading_elf():
            self._stream.seek(offset)
            return self._stream.read(min(size, self._size - offset))

    def crc(self) -> int:
        crc, step = 0, 1 << 20
        for offset in range(0, self._size, step):
            crc = zlib.crc32(self.read(offset, step), crc)
        return crc

    def has(self, name: str) -> bool:
        return name in self._by_name and self._by_name[name].kind != _SHT_NOBITS

    def data(self, name: str) -> bytes:
        return self._data(self._by_name[name]) if self.has(name) else b""

    def address_of(self, name: str) -> int:
        return self._by_name[name].address

    def addresses(self, offsets: Column) -> Column:
        """The address of each file offset; 0 for one that is not loaded."""
        addresses = np.zeros(len(offsets), np.uint64)
        for load in sorted(self.loads, key=lambda load: load.is_code):
            inside = offsets - np.uint64(load.offset)
            np.copyto(addresses, inside + np.uint64(load.address), where=inside < load.size)
        return addresses

    def address(self, offset: int) -> int:
        loads = [load for load in self.loads if 0 <= offset - load.offset < load.size]
        load = max(reversed(loads), key=lambda load: load.is_code, default=None)
        return (offset - load.offset + load.address) % (1 << 64) if load else 0

    def code_at(self, address: int, size: int) -> bytes:
        loads = [load for load in self.loads if 0 <= address - load.address < load.size]
        if not loads or self.is_debug_only:
            return b""
        return self.read(address - loads[0].address + loads[0].offset, size)

    @property
    def is_debug_only(self) -> bool:
        return ".text" in self._by_name and not self.has(".text")

    def place_code(self, offset: int, length: int) -> bool:
        """A debug file lacks its code's offset. This takes it from a map that is of its length."""
        for load in filter(lambda load: load.is_code, self.loads):
            for page in _PAGES:
                before = load.address % page
                if 0 <= length - before - load.size_in_memory < page:
                    self.loads = [load._replace(offset=offset + before, size=load.size_in_memory)]
                    return True
        return False

    def symbol_address(self, name: str) -> int | None:
        with reading_elf():
            entries, strings = self._entries(".symtab")
        # A linker lets a name share the end of a longer one.
        places = [found.start() for found in re.finditer(re.escape(name).encode() + b"\0", strings)]
        return next(iter(entries["value"][np.isin(entries["name"], places)].tolist()), None)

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
        with suppress(FormatError), reading_elf():
            tables.insert(0, self._plt_stubs())
        with suppress(FormatError), reading_elf():
            if packed := self.data(".gnu_debugdata"):  # MiniDebugInfo has what .dynsym lacks
                plain = lzma.LZMADecompressor().decompress(packed, MAX_SECTION_BYTES)
                tables.append(Elf(io.BytesIO(plain))._symbols(".symtab"))
        return [table for table in tables if len(table)]

    def variables(self) -> SymbolTable:
        with reading_elf():
            entries, strings = self._entries(".symtab" if self.has(".symtab") else ".dynsym")
        entries = entries[(entries["info"] & 15 == _OBJECT) & (entries["size"] > 0)]
        return SymbolTable(
            entries["value"],
            entries["size"],
            np.zeros(len(entries), np.uint8),
            lambda row: _name(strings, entries["name"][row]),
        )

    def _data(self, section: Section) -> bytes:
        data = self.read(section.offset, section.size)
        if not section.flags & _SHF_COMPRESSED:
            return data
        with reading_elf():
            header = self._layout("I4xW_" if self.word_size == 8 else "IW_")
            method, size = header.unpack_from(data)
            if not 0 < size <= MAX_SECTION_BYTES:
                raise FormatError("a compressed section is past the limit on size")
            engine = zlib.decompressobj() if method == _ZLIB else zstd_module().ZstdDecompressor()
            return bytes(engine.decompress(data[header.size :], size))

    def _entries(self, name: str) -> tuple[Column, bytes]:
        pairs = (field.split(":") for field in _SYMBOL_FIELDS[self.word_size].split())
        dtype = np.dtype([(field, self.order + code) for field, code in pairs])
        data = self.data(name)
        strings = self._data(self._sections[self._by_name[name].link]) if data else b""
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize), strings + b"\0"

    def _symbols(self, name: str) -> SymbolTable:
        entries, strings = self._entries(name)
        kinds = entries["info"] & 15
        code = [n for n, section in enumerate(self._sections) if section.flags & SHF_EXECINSTR]
        first_letters = np.frombuffer(strings, np.uint8).take(entries["name"], mode="clip")
        # Assembly leaves labels untyped. On Arm, those with a $ only mark code and data.
        is_label = (kinds == _NOTYPE) & np.isin(entries["section"], code)
        is_label &= (first_letters != ord("$")) & (first_letters != ord("."))
        is_function = ((kinds == _FUNC) | (kinds == _IFUNC)) & (entries["section"] != 0)
        entries = entries[(is_function | is_label) & (first_letters != 0)]
        starts = entries["value"].astype(np.uint64)
        if self.machine == ARM:  # bit 0 marks Thumb code
            starts &= ~np.uint64(1)
        bindings = np.array([LOCAL, GLOBAL, WEAK, GLOBAL]).take(entries["info"] >> 4, mode="clip")
        section_ends = [(each.address + each.size) % (1 << 64) for each in self._sections]
        limits = np.array([*section_ends, 0], np.uint64).take(entries["section"], mode="clip")
        offsets = entries["name"]
        return SymbolTable(
            starts, entries["size"], bindings, lambda row: _name(strings, offsets[row]), limits
        )

    def _relocations(self, name: str) -> Column:
        """Rows of a slot's address and its symbol's number."""
        data, width = self.data(name), 3 if name.startswith(".rela") else 2
        count = len(data) // (self.word_size * width) * width
        rows = np.frombuffer(data, f"{self.order}u{self.word_size}", count).reshape(-1, width)
        return np.column_stack([rows[:, 0], rows[:, 1] >> (32 if self.word_size == 8 else 8)])

    def _plt_stubs(self) -> SymbolTable:
        """Stubs have no symbols. Each is named after the slot that it jumps through."""
        stubs = list(self._x86_64_stubs() if self.machine == X86_64 else self._stubs_in_order())
        entries, strings = self._entries(".dynsym")
        starts, sizes, targets = np.array(stubs, np.uint64).reshape(-1, 3).T
        names = np.append(entries["name"].astype(np.int64), 0)
        names = names.take(targets.astype(np.int64), mode="clip")
        return SymbolTable(
            starts,
            sizes,
            np.zeros(len(stubs), np.uint8),
            lambda row: f"{_name(strings, names[row]) or '*ABS*'}@plt",
        )

    def _x86_64_stubs(self) -> Iterator[tuple[int, int, int]]:
        others = self._relocations(".rela.dyn")
        slots = dict([*others[others[:, 1] > 0].tolist(), *self._relocations(".rela.plt").tolist()])
        for name in filter(self.has, (".plt", ".plt.sec", ".plt.got")):
            code, section = self.data(name), self._by_name[name]
            size = 8 if section.entry_size == 8 else _PLT_ENTRY_BYTES
            for at in range(0, len(code), size):
                if (jump := code.find(_X86_JUMP_THROUGH_SLOT, at, at + size - 4)) >= 0:
                    distance = int.from_bytes(code[jump + 2 : jump + 6], "little", signed=True)
                    if (slot := section.address + jump + 6 + distance) in slots:
                        yield section.address + at, size, slots[slot]

    def _stubs_in_order(self) -> Iterator[tuple[int, int, int]]:
        slots = self._relocations(".rela.plt" if self.has(".rela.plt") else ".rel.plt")
        if self.machine not in _PLT_HEADER_BYTES or not self.has(".plt") or not len(slots):
            return
        plt, header = self._by_name[".plt"], _PLT_HEADER_BYTES[self.machine]
        if self.has(".plt.sec"):
            plt, header = self._by_name[".plt.sec"], 0
        # Branch protection makes arm64's stubs longer.
        size = 24 if plt.size - header == 24 * len(slots) else _PLT_ENTRY_BYTES
        for place, (_, target) in enumerate(sorted(slots.tolist())):
            yield plt.address + header + place * size, size, target


def _name(strings: bytes, offset: Any) -> str:
    start = min(int(offset), len(strings) - 1)
    return strings[start : strings.index(b"\0", start)].decode(errors="replace").partition("@")[0]
