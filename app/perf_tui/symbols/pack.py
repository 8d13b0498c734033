"""The side file that carries a recording's names to another machine. It is gzipped JSON."""

import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from perf_parsers.elf.jitdump import CodeHistory, CodeLoad
from perf_parsers.elf.rules import MOST_STEPS, Program, Rule
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.model.info import TraceInfo
from perf_tui.symbols.binary import Binary, Standing, Symbol, open_regular
from perf_tui.symbols.jit_code import JitCode
from perf_tui.symbols.sightings import Sighting, Sightings

FORMAT = "perf-tui symbols"
VERSION = 2  # version 1 has no sightings, loads or languages
_SUFFIX = ".symbols"
_SMALL_PACK_BYTES = 4096
_MOST_TEXT_PER_BYTE, _MOST_VALUES_PER_BYTE = 300, 24


def pack_path(recording: Path) -> Path:
    """A recording that was compressed for the journey keeps its pack."""
    name = recording.absolute().name
    for compressed in (".gz", ".xz", ".zst"):
        name = name.removesuffix(compressed)
    return recording.absolute().with_name(name + _SUFFIX)


def is_pack(path: Path) -> bool:
    if not path.is_symlink() and (file := open_regular(path)):
        with suppress(*_DAMAGE), file, gzip.open(file) as plain:
            return FORMAT.encode() in plain.read(64)
    return False


def save_pack(path: Path, packed: bytes, recording: os.stat_result) -> None:
    """Readable by those who can read the recording. A link at `path` is replaced, not followed."""
    import tempfile

    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(packed)
            with suppress(PermissionError):
                os.fchown(descriptor, -1, recording.st_gid)
                os.fchown(descriptor, recording.st_uid, -1)
            has_group = os.fstat(descriptor).st_gid == recording.st_gid
            with suppress(PermissionError):  # some file systems have no modes
                os.fchmod(descriptor, 0o600 | recording.st_mode & (0o044 if has_group else 0o004))
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def fingerprint(recording: TraceInfo) -> str:
    import hashlib  # slow, and most recordings have no pack

    facts = [recording.hostname, recording.kernel, [event.ids for event in recording.events]]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


class Renaming(NamedTuple):
    """For the pack of a cut."""

    key: Callable[[str], str] = str
    symbol: Callable[[str], str] = str
    keeps_rules: bool = True


def encode_pack(
    recording: TraceInfo,
    binaries: Iterable[tuple[str, Binary, set[Symbol]]],
    sightings: Iterable[Sighting] = (),
    renaming: Renaming | None = None,
) -> bytes:
    new_key, symbol, keeps_rules = renaming or Renaming()

    def named(rows: Iterable[Symbol | CodeLoad]) -> list[tuple[Any, ...]]:
        return [(*row[:-1], symbol(row.name)) for row in sorted(rows)]

    packed = {
        new_key(key): {
            "symbols": named(symbols),
            "rules": [
                [at, *rule] for at, rule in sorted(binary.rules.items()) if rule and keeps_rules
            ],
            "stripped": binary.standing is Standing.STRIPPED,
            "go": binary.is_go,
            "loads": named(binary.loads_used) if isinstance(binary, JitCode) else [],
        }
        for key, binary, symbols in sorted(binaries, key=lambda entry: entry[0])
    }
    document = {"format": FORMAT, "version": VERSION, "recording": fingerprint(recording)}
    document |= {"binaries": packed, "sightings": sorted(sightings)}
    text = json.dumps(document, separators=(",", ":"))
    return gzip.compress(text.encode(), mtime=0)


class _Entry(NamedTuple):
    table: SymbolTable
    rules: dict[int, Rule | None]
    is_stripped: bool
    is_go: bool
    history: CodeHistory | None


class Pack:
    """A pack that cannot be used is ignored, and `problem` says why."""

    def __init__(self, path: Path | None, recording: TraceInfo) -> None:
        self.problem = ""
        self.sightings = Sightings()
        self._path = path
        self._binaries: dict[str, _Entry] = {}
        if path and (file := open_regular(path)):
            try:
                with file, gzip.open(file) as plain:
                    self._read(_parse(plain, os.fstat(file.fileno()).st_size), recording)
            except _DAMAGE:
                self.problem = f"{path} is damaged, and was ignored. Run `perf-tui pack` again."

    def _read(self, document: Any, recording: TraceInfo) -> None:
        if document["format"] != FORMAT:
            raise ValueError("not a pack")
        if document["version"] > VERSION:
            self.problem = f"{self._path} is from a newer perf-tui, and was ignored."
        elif document["recording"] != fingerprint(recording):
            self.problem = f"{self._path} belongs to another recording, and was ignored."
        else:
            self._binaries = {key: _binary(entry) for key, entry in document["binaries"].items()}
            self.sightings = Sightings(
                Sighting(int(pid), int(what), int(first), int(last), _text(text))
                for pid, what, first, last, text in document.get("sightings", ())
            )

    def complete(self, key: str, found: Binary) -> Binary:
        """Adds what was packed, unless this machine has all of the binary's names."""
        if isinstance(found, JitCode) and not found.history and key in self._binaries:
            found.history = self._binaries[key].history
        if found.standing is Standing.RESOLVED or not self._binaries:
            return found
        if entry := self._binaries.get(key):
            found.packed = entry.table
            found.rules.update(entry.rules)
            found.is_go = entry.is_go
            if isinstance(found, JitCode) and not len(entry.table):
                return found  # its advice still holds
            if not (entry.is_stripped and found.standing is Standing.STRIPPED):
                found.use(found.tables, self._path)
            if entry.is_stripped:
                found.mark_stripped()
        elif found.standing is not Standing.STRIPPED and found.is_elsewhere:
            found.standing = Standing.MISSING
            found.advice = (
                "It is neither in the pack nor on this machine. Pass --symfs DIR with a copy."
            )
        return found


_DAMAGE = (
    *(OSError, EOFError, zlib.error, RecursionError, FormatError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)


def _parse(plain: gzip.GzipFile, packed_size: int) -> Any:
    """A real pack takes some bytes for each address, so it cannot expand like a bomb."""
    budget = packed_size + _SMALL_PACK_BYTES
    text = plain.read(min(_MOST_TEXT_PER_BYTE * budget, MAX_SECTION_BYTES))
    if sum(map(text.count, b",[{")) > _MOST_VALUES_PER_BYTE * budget:
        raise ValueError("it expands past the limit")
    return json.loads(text)


def _binary(entry: Any) -> _Entry:
    symbols = [(int(start), int(size), _text(name)) for start, size, name in entry["symbols"]]
    rules: dict[int, Rule | None] = {}
    for offset, register, distance, program, saved, computed, returns, is_signal in entry["rules"]:
        rules[int(offset)] = Rule(
            *(int(register), int(distance), _program(program)),
            tuple((int(number), int(place)) for number, place in saved),
            tuple((int(number), _program(steps)) for number, steps in computed),
            *(int(returns), bool(is_signal)),
        )
    loads = [
        CodeLoad(int(time), int(start), int(size), _text(name))
        for time, start, size, name in entry.get("loads", ())
    ]
    is_stripped, is_go = bool(entry.get("stripped")), bool(entry.get("go"))
    history = CodeHistory(loads) if loads else None
    return _Entry(SymbolTable.of(symbols), rules, is_stripped, is_go, history)


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()  # JSON can hold half a surrogate pair


def _program(steps: Any) -> Program:
    if len(steps) > MOST_STEPS:
        raise ValueError("an unwinding expression is too long")
    return tuple((str(name), *map(int, arguments)) for name, *arguments in steps)
