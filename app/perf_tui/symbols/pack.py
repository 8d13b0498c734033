"""The side file that carries a recording's names to another machine. It is gzipped JSON."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from perf_parsers.cfi import Program, Rule
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.recording import Recording
from perf_parsers.symbol_table import SymbolTable
from perf_tui.symbols.binary import Binary, Standing, Symbol, open_regular

FORMAT = "perf-tui symbols"
VERSION = 1
_SUFFIX = ".symbols"


def pack_path(recording: Path) -> Path:
    """A recording that was compressed for the journey keeps its pack."""
    name = recording.absolute().name
    for compressed in (".gz", ".xz", ".zst"):
        name = name.removesuffix(compressed)
    return recording.absolute().with_name(name + _SUFFIX)


def fingerprint(recording: Recording) -> str:
    facts = [recording.hostname, recording.kernel, [event.ids for event in recording.events]]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def encode_pack(recording: Recording, binaries: Iterable[tuple[str, Binary, set[Symbol]]]) -> bytes:
    packed = {
        key: {
            "symbols": sorted(symbols),
            "rules": [[offset, *rule] for offset, rule in sorted(binary.rules.items()) if rule],
        }
        for key, binary, symbols in sorted(binaries, key=lambda entry: entry[0])
    }
    document = {"format": FORMAT, "version": VERSION, "recording": fingerprint(recording)}
    text = json.dumps({**document, "binaries": packed}, separators=(",", ":"))
    return gzip.compress(text.encode(), mtime=0)


class Pack:
    """A pack that cannot be used is ignored, and `problem` says why."""

    def __init__(self, path: Path | None, recording: Recording) -> None:
        self.problem = ""
        self._path = path
        self._binaries: dict[str, tuple[SymbolTable, dict[int, Rule | None]]] = {}
        if path and (file := open_regular(path)):
            try:
                with file, gzip.open(file) as plain:
                    self._read(json.loads(plain.read(MAX_SECTION_BYTES)), recording)
            except _DAMAGE:
                self.problem = f"{path} is damaged, and was ignored. Run `perf-tui pack` again."

    def _read(self, document: Any, recording: Recording) -> None:
        if document["format"] != FORMAT:
            raise ValueError("not a pack")
        if document["version"] > VERSION:
            self.problem = f"{self._path} is from a newer perf-tui, and was ignored."
        elif document["recording"] != fingerprint(recording):
            self.problem = f"{self._path} belongs to another recording, and was ignored."
        else:
            self._binaries = {key: _binary(entry) for key, entry in document["binaries"].items()}

    def complete(self, key: str, found: Binary) -> Binary:
        """The binary as found on this machine if it has all its names; else as it was packed."""
        if key not in self._binaries or found.standing is Standing.RESOLVED:
            return found
        table, rules = self._binaries[key]
        packed = Binary(found.path, found.name, found.build_id, found.is_kernel)
        packed.use([table], self._path)
        packed.rules, packed.keeps_frame_pointer = dict(rules), found.keeps_frame_pointer
        return packed


_DAMAGE = (
    *(OSError, EOFError, zlib.error, RecursionError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)


def _binary(entry: Any) -> tuple[SymbolTable, dict[int, Rule | None]]:
    symbols = [(int(start), int(size), _text(name)) for start, size, name in entry["symbols"]]
    rules: dict[int, Rule | None] = {}
    for offset, register, distance, program, saved, computed, returns, is_signal in entry["rules"]:
        rules[int(offset)] = Rule(
            *(int(register), int(distance), _program(program)),
            tuple((int(number), int(place)) for number, place in saved),
            tuple((int(number), _program(steps)) for number, steps in computed),
            *(int(returns), bool(is_signal)),
        )
    return SymbolTable.of(symbols), rules


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()  # JSON can hold half a surrogate pair


def _program(steps: Any) -> Program:
    return tuple((str(name), *map(int, arguments)) for name, *arguments in steps)
