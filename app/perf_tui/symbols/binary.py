"""Something that holds code, and the names that we have for its addresses."""

import os
import stat
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from perf_parsers.cfi import Rule
from perf_parsers.columns import Column
from perf_parsers.demangle import demangle
from perf_parsers.symbol_table import SymbolTable


@dataclass(frozen=True)
class SymbolOptions:
    symfs: Path | None = None
    kallsyms: Path | None = None
    pack: Path | None = None


class Standing(Enum):
    RESOLVED = "resolved"
    STRIPPED = "stripped"
    MISSING = "missing"
    MISMATCHED = "mismatched"


class Symbol(NamedTuple):
    start: int  # in the binary's own offsets
    size: int
    name: str


def open_regular(path: Path) -> BinaryIO | None:
    """A recorded path can name a FIFO or a device, and merely opening those has effects."""
    try:
        return path.open("rb") if stat.S_ISREG(path.stat().st_mode) else None
    except (OSError, ValueError):
        return None


def read_text(path: Path) -> str | None:
    if (file := open_regular(path)) is None:
        return None
    with file:
        return file.read().decode("utf-8-sig", "replace")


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
        self.rules: dict[int, Rule | None] = {}
        self.keeps_frame_pointer = False

    def use(self, tables: list[SymbolTable], origin: object) -> None:
        self.tables, self.origin = tables, str(origin)
        self.standing, self.advice = Standing.RESOLVED, ""

    def addresses(self, offsets: Column) -> Column:
        """As the symbol tables count them."""
        return offsets

    def symbols(self, offsets: Column) -> tuple[list[Symbol], Column]:
        """The symbols that these offsets are in, and each offset's place among them, or -1."""
        addresses, places = self.addresses(offsets), np.full(len(offsets), -1)
        symbols: list[Symbol] = []
        for table in self.tables:
            rows = np.flatnonzero(places < 0)
            found = table.find(addresses[rows])
            rows, found = rows[found >= 0], found[found >= 0]
            distinct, firsts, inverse = np.unique(found, return_index=True, return_inverse=True)
            places[rows] = inverse + len(symbols)
            starts = table.starts[distinct] + (offsets - addresses)[rows[firsts]]
            sizes = table.ends[distinct] - table.starts[distinct]
            names = [demangle(table.name(symbol)) for symbol in distinct.tolist()]
            symbols += map(Symbol, starts.tolist(), sizes.tolist(), names)
        return symbols, places

    def rule_at(self, offset: int) -> Rule | None:
        if offset not in self.rules:
            self.rules[offset] = self._find_rule(offset)
        return self.rules[offset]

    def _find_rule(self, offset: int) -> Rule | None:
        return None
