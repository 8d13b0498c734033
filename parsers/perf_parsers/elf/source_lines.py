"""Source lines and inlined calls, from DWARF."""

import inspect
import io
import posixpath
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from perf_parsers.cursor import Cursor
from perf_parsers.elf.demangle import demangle
from perf_parsers.elf.file import Elf, reading_elf
from perf_parsers.elf.line_program import stretches
from perf_parsers.errors import FormatError

_SECTIONS = (
    *("info", "abbrev", "addr", "line", "line_str", "str", "str_offsets"),
    *("ranges", "rnglists", "loclists"),
)
_DWARF_64 = 0xFFFFFFFF
_SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")
_IN_ANOTHER_FILE = ("DW_FORM_GNU_ref_alt", "DW_FORM_ref_sup4", "DW_FORM_ref_sup8")  # after dwz
_CONTAINERS = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type")


class Place(NamedTuple):
    path: str
    line: int
    inlined: str  # the function that was inlined, if this line is in one


class _Unit:
    def __init__(self, dwarf: Any, unit: Any) -> None:
        self.dwarf, self.unit = dwarf, unit
        self.program = dwarf.line_program_for_CU(unit)
        self.program.stream.seek(start := self.program.program_start_offset)
        code = self.program.stream.read(max(self.program.program_end_offset - start, 0))
        order = "<" if dwarf.config.little_endian else ">"
        self.rows = sorted(stretches(self.program.header, Cursor(code, order, "a table of lines")))
        self._children: dict[int, list[tuple[int, int, Any]]] = {}  # by their scope's offset
        self._places: dict[tuple[int, int, int], list[Place]] = {}
        self._paths: dict[int, str] = {}

    def places(self, address: int) -> list[Place]:
        row = bisect_right(self.rows, address, key=itemgetter(0)) - 1
        if row < 0 or address >= self.rows[row][1]:
            return []
        calls, (_, _, file, line) = list(self._inlined_at(address)), self.rows[row]
        key = calls[-1].offset if calls else 0, file, line
        if key not in self._places:
            lines = [
                (call.attributes["DW_AT_call_file"].value, call.attributes["DW_AT_call_line"].value)
                for call in calls
            ]
            pairs = zip([*lines, (file, line)], ["", *map(_name, calls)], strict=True)
            self._places[key] = [Place(self._path(n), line, name) for (n, line), name in pairs]
        return self._places[key]

    def _path(self, number: int) -> str:
        if number not in self._paths:
            self._paths[number] = self._find_path(number)
        return self._paths[number]

    def _find_path(self, number: int) -> str:
        header = self.program.header
        first = 0 if header["version"] >= 5 else 1
        entry = header["file_entry"][number - first]
        folders, own = header["include_directory"], self.unit.get_top_DIE().attributes
        # Folder 0 is where the compiler ran. Before DWARF 5, only the unit names it.
        root = getattr(own.get("DW_AT_comp_dir"), "value", b"") if first else folders[0]
        folder = folders[entry.dir_index - first] if entry.dir_index else b""
        joined = posixpath.join(root if isinstance(root, bytes) else b"", folder, entry.name)
        return str(posixpath.normpath(joined).decode(errors="replace"))

    def _inlined_at(self, address: int) -> Iterator[Any]:
        """Outermost first."""
        scope = self.unit.get_top_DIE()
        while True:
            inner = self._inner_ranges(scope)
            place = bisect_right(inner, address, key=itemgetter(0)) - 1
            if place < 0 or address >= inner[place][1]:
                return
            scope = inner[place][2]
            if scope.tag == "DW_TAG_inlined_subroutine":
                yield scope

    def _inner_ranges(self, scope: Any) -> list[tuple[int, int, Any]]:
        """Of the scopes directly in this one, by address."""
        if scope.offset not in self._children:
            is_outermost = scope.tag not in _SCOPES
            ranges = (
                (low, high, die)
                for die in _scopes_in(scope, is_outermost)
                if not is_outermost or die.tag == "DW_TAG_subprogram"
                for low, high in _ranges(self.dwarf, self.unit, die)
                if 0 < low < high
            )
            self._children[scope.offset] = sorted(ranges, key=itemgetter(0))
        return self._children[scope.offset]


def _holds(ranges: list[tuple[int, int]], address: int) -> bool:
    return any(0 < low <= address < high for low, high in ranges)


def _scopes_in(parent: Any, is_outermost: bool) -> Iterator[Any]:
    """A lambda or a local class is declared in a function, but has its code outside it."""
    previous = parent.offset
    for die in parent.iter_children():
        if die.offset <= previous:
            raise FormatError("its entries form a loop")
        previous = die.offset
        if die.tag in _SCOPES:
            yield die
        if die.tag in _CONTAINERS or (is_outermost and die.tag in _SCOPES):
            yield from _scopes_in(die, is_outermost)


def _ranges(dwarf: Any, unit: Any, die: Any) -> list[tuple[int, int]]:
    attributes = die.attributes
    if "DW_AT_low_pc" in attributes and "DW_AT_high_pc" in attributes:
        low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        return [(low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value)]
    if "DW_AT_ranges" not in attributes:
        return []
    unit_start = unit.get_top_DIE().attributes.get("DW_AT_low_pc")
    base, found = unit_start.value if unit_start else 0, []
    for entry in dwarf.range_lists().get_range_list_at_offset(
        attributes["DW_AT_ranges"].value, unit
    ):
        if isinstance(entry, BaseAddressEntry):
            base = entry.base_address
        else:
            origin = 0 if entry.is_absolute else base
            found.append((origin + entry.begin_offset, origin + entry.end_offset))
    return found


def _name(die: Any) -> str:
    for _ in range(8):
        if "DW_AT_name" in die.attributes:
            name = die.attributes["DW_AT_name"].value
            return demangle(name.decode(errors="replace")) if isinstance(name, bytes) else "?"
        links = [n for n in ("DW_AT_abstract_origin", "DW_AT_specification") if n in die.attributes]
        if not links or die.attributes[links[0]].form in _IN_ANOTHER_FILE:
            break
        die = die.get_DIE_from_attribute(links[0])
    return "?"


def _dwarf_of(elf: Elf) -> Any:
    """From our own reading of the sections, which bounds their size and knows zstd."""
    sections: dict[str, Any] = {}
    for parameter in inspect.signature(DWARFInfo).parameters:
        if parameter.endswith("_sec"):
            name = "." + parameter.removesuffix("_sec")
            data = elf.data(name) if name.removeprefix(".debug_") in _SECTIONS else b""
            section = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
            sections[parameter] = section if data else None
    return DWARFInfo(DwarfConfig(elf.order == "<", "", elf.word_size), **sections)


def _unit_index(elf: Elf) -> Iterator[tuple[int, int, int]]:
    """The start, end and unit of each stretch of code. A kernel has 100,000 of them."""
    sets = Cursor(elf.data(".debug_aranges"), elf.order, "the index of units")
    while sets.remaining:
        if (size := sets.u32()) == _DWARF_64:
            return
        body = Cursor(sets.take(size), elf.order, "the index of units")
        unit, word_size = body.unpack("2xIBx4x")
        pairs = struct.iter_unpack(elf.order + {4: "II", 8: "QQ"}[word_size], body.rest())
        yield from ((start, start + length, unit) for start, length in pairs if start and length)


class SourceLines:
    def __init__(self, elf: Elf) -> None:
        with reading_elf():
            self._dwarf = _dwarf_of(elf)
            self._index = sorted(_unit_index(elf))
        self._units: dict[int, _Unit] = {}

    def places(self, address: int) -> list[Place]:
        """The line in the function itself, then the line in each function inlined there."""
        with reading_elf():
            unit = self._unit_at(address)
            return unit.places(address) if unit else []

    def _unit_at(self, address: int) -> _Unit | None:
        place = bisect_right(self._index, address, key=itemgetter(0)) - 1
        offset = self._index[place][2] if place >= 0 and address < self._index[place][1] else None
        if offset is None:  # clang writes no index
            offset = next((n for n, ranges in self._unit_ranges if _holds(ranges, address)), None)
        if offset is not None and offset not in self._units:
            self._units[offset] = _Unit(self._dwarf, self._dwarf.get_CU_at(offset))
        return None if offset is None else self._units[offset]

    @cached_property
    def _unit_ranges(self) -> list[tuple[int, list[tuple[int, int]]]]:
        units = self._dwarf.iter_CUs()
        return [(unit.cu_offset, _ranges(self._dwarf, unit, unit.get_top_DIE())) for unit in units]
