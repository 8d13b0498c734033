"""Something that holds code, and the names that we have for its addresses."""

import math
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.demangle import demangle
from perf_parsers.elf.file import Elf
from perf_parsers.elf.rules import Rule
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.model.info import TraceInfo
from perf_parsers.native import ALL_BITS
from perf_parsers.quick_start import frozen_record
from perf_tui.sources.files import main_file
from perf_tui.symbols.debuginfod import Debuginfod
from perf_tui.symbols.sightings import Sightings


@frozen_record
class SymbolOptions:
    symfs: Path | None = None
    kallsyms: Path | None = None
    recording: Path | None = None
    sightings: Sightings | None = None  # of a recorder that still has them; else the pack's
    vmlinux: Path | None = None
    debuginfod: Debuginfod | None = None

    def recorded_by(self) -> float:
        """When the recording was last written."""
        with suppress(OSError):
            if self.recording and (file := main_file(self.recording)).is_file():
                return file.stat().st_mtime
        return math.inf


def owners_of(*paths: Path | str | None) -> set[int]:
    return {os.stat(path).st_uid for path in paths if path and os.path.exists(path)}


class Standing(Enum):
    RESOLVED = "resolved"
    STRIPPED = "stripped"
    MISSING = "missing"
    MISMATCHED = "mismatched"
    UNNAMED = "unnamed"  # it has symbols, but none for any address that was looked up


class Symbol(NamedTuple):
    start: int  # in the binary's own offsets
    size: int
    name: str


class CodeFile(NamedTuple):
    """What annotating a function needs."""

    elf: Elf
    debug: Elf | None
    address: Callable[[int], int]  # of an offset, as the files count it
    owners: set[int]  # of all that has a say in its source paths


def symbol_at(table: SymbolTable | None, offset: int, shift: int) -> Symbol | None:
    """The table counts `shift` more than offsets do."""
    address = np.array([offset + shift & ALL_BITS], np.uint64)
    if not table or (found := int(table.find(address)[0])) < 0:
        return None
    start, end = int(table.starts[found]), int(table.ends[found])
    return Symbol(start - shift & ALL_BITS, end - start, demangle(table.name(found)))


def open_regular(path: Path) -> BinaryIO | None:
    """A recorded path can name a FIFO or a device, and merely opening those has effects."""
    try:
        if stat.S_ISREG(path.stat().st_mode):
            # Some files in /proc look regular, and yet block.
            return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    except (OSError, ValueError):
        pass
    return None


def open_elf(path: Path) -> Elf | None:
    file = open_regular(path)
    return Elf(file) if file else None


def under(root: Path | None, path: str | Path) -> Path:
    return Path(f"{root}/{path}") if root else Path(path)


def is_this_machine(recording: TraceInfo) -> bool:
    """An unfinished file names no machine, and is mostly read where it is being written."""
    return recording.hostname in ("", os.uname().nodename)


def read_bytes(path: Path) -> bytes | None:
    if (file := open_regular(path)) is None:
        return None
    with suppress(OSError), file:
        return file.read(MAX_SECTION_BYTES)
    return None


def read_text(path: Path) -> str | None:
    data = read_bytes(path)
    return None if data is None else data.decode("utf-8-sig", "replace")


def cache_entry(build_id: bytes) -> Path:
    """Where `perf record` and `perf archive` keep a copy of a binary."""
    cache = os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug")
    return Path(cache, ".build-id", build_id.hex()[:2], build_id.hex()[2:])


def same_build(recorded: bytes, found: bytes) -> bool:
    """Older perf pads an id with zeros, and none keeps more than 20 bytes."""
    return bool(found) and recorded[:20].rstrip(b"\0") == found[:20].rstrip(b"\0")


class Binary:
    """Code is known by its offset: in the file, or for the kernel and JITs, in memory."""

    def __init__(
        self, path: str, name: str, build_id: bytes = b"", is_kernel: bool = False
    ) -> None:
        self.path = path
        self.name = name
        self.build_id = build_id
        self.is_kernel = is_kernel
        self.standing = Standing.MISSING
        self.origin = ""  # where the names came from
        self.advice = ""
        self.tables: list[SymbolTable] = []
        self.packed: SymbolTable | None = None  # by offset
        self.lookups = 0
        self.has_named = False  # any of them
        self.is_go = False
        self.is_mapped = True  # else it stands for the addresses that are in no binary
        self.is_elsewhere = False  # a file that was not found, with no --symfs to find it in
        self.rules: dict[int, Rule | None] = {}
        self.keeps_frame_pointer = False

    def use(self, tables: list[SymbolTable], origin: object) -> None:
        self.tables, self.origin = tables, str(origin)
        self.standing, self.advice = Standing.RESOLVED, ""

    def mark_stripped(self) -> None:
        self.standing = Standing.STRIPPED
        self.advice = "Only its exported functions have names. Install its debug package."

    def status(self) -> tuple[Standing, str]:
        """With its advice, as it has turned out for the addresses so far."""
        if self.standing is Standing.RESOLVED and self.lookups and not self.has_named:
            return Standing.UNNAMED, f"{self.origin} has no function at any sampled address."
        return self.standing, self.advice

    def code_file(self) -> CodeFile | None:
        return None

    def addresses(self, offsets: Column) -> Column:
        """As the symbol tables count them."""
        return offsets

    def symbols(self, offsets: Column, times: Column | None = None) -> tuple[list[Symbol], Column]:
        """The symbols that these offsets are in, and each offset's place among them, or -1.

        `times` matter only where code is replaced.
        """
        self.lookups += len(offsets)
        own, places = self.addresses(offsets), np.full(len(offsets), -1)
        sources = [(self.packed, offsets)] if self.packed else []
        symbols: list[Symbol] = []
        for table, addresses in sources + [(table, own) for table in self.tables]:
            rows = np.flatnonzero(places < 0)
            found = table.find(addresses[rows])
            rows, found = rows[found >= 0], found[found >= 0]
            distinct, firsts, inverse = np.unique(found, return_index=True, return_inverse=True)
            places[rows] = inverse + len(symbols)
            starts = table.starts[distinct] + (offsets - addresses)[rows[firsts]]
            sizes = table.ends[distinct] - table.starts[distinct]
            names = [demangle(table.name(symbol)) for symbol in distinct.tolist()]
            symbols += map(Symbol, starts.tolist(), sizes.tolist(), names)
        self.has_named |= bool(symbols)
        return symbols, places

    def variable(self, offset: int) -> Symbol | None:
        """Its offset is counted as if the data lay in the file as it does in memory."""
        return symbol_at(self.packed, offset, 0) or self._find_variable(offset)

    def _find_variable(self, offset: int) -> Symbol | None:
        return None

    def rule_at(self, offset: int, by_frame_pointer: Rule | None = None) -> Rule | None:
        """`by_frame_pointer` serves where there is no other, in code that keeps one."""
        if offset not in self.rules:
            otherwise = by_frame_pointer if self.keeps_frame_pointer else None
            self.rules[offset] = self._find_rule(offset) or otherwise
        return self.rules[offset]

    def _find_rule(self, offset: int) -> Rule | None:
        return None
