"""The side file that carries a recording's names to another machine. It is gzipped JSON."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from itertools import compress
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from perf_parsers.elf.jitdump import CodeHistory, CodeLoad
from perf_parsers.elf.rules import MOST_STEPS, Program, Rule
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_tui.symbols.binary import Binary, Standing, Symbol
from perf_tui.symbols.jit_code import JitCode
from perf_tui.symbols.sightings import Sighting, Sightings

FORMAT = "perf-tui symbols"
VERSION = 2  # version 1 has no sightings, loads or languages
_SMALL_PACK_BYTES = 4096
_MOST_TEXT_PER_BYTE, _MOST_VALUES_PER_BYTE = 300, 24
_LABEL_TEXT_BYTES = 256

Document = dict[str, Any]


class Label(NamedTuple):
    """What a pack begins with."""

    version: int
    recording: str
    id: str  # empty in those of 0.2.0 and before


def label_in(start: bytes) -> Label | None:
    """None if these are not the first bytes of a pack."""
    with suppress(zlib.error):
        text = zlib.decompressobj(wbits=31).decompress(start, _LABEL_TEXT_BYTES)
        values = dict(re.findall(r'"(\w+)":\s*"?([\w -]*)', text.decode("latin-1"))[::-1])
        if values.get("format") == FORMAT and values.get("version", "").isdecimal():
            return Label(int(values["version"]), values.get("recording", ""), values.get("id", ""))
    return None


class _Event(Protocol):
    @property
    def ids(self) -> Sequence[int]: ...


class Described(Protocol):
    """A loaded recording, or only its header."""

    @property
    def hostname(self) -> str: ...
    @property
    def kernel(self) -> str: ...
    @property
    def data_size(self) -> int: ...
    @property
    def events(self) -> Sequence[_Event]: ...


class Match(IntEnum):
    """How a pack belongs to a recording, the best first. perf writes the host's name last."""

    EXACT = auto()
    WITHOUT_ID = auto()  # so it may as well be that of a cut, or of a cut's original
    OF_THE_WHOLE = auto()  # and the recording is a torn copy
    OF_A_PART = auto()  # a torn copy, or the file before perf had finished it


class Identity(NamedTuple):
    """What ties a pack to its recording."""

    hostname: str
    kernel: str
    ids: list[Sequence[int]]
    data_size: int

    @classmethod
    def of(cls, recording: Described) -> Self:
        ids = [event.ids for event in recording.events]
        return cls(recording.hostname, recording.kernel, ids, recording.data_size)

    @property
    def fingerprint(self) -> str:
        """Its cuts have the same, and so may a recording that is made alike after a reboot."""
        return _hashed([self.hostname, self.kernel, self.ids])

    @property
    def id(self) -> str:
        """Only its copies have the same, torn ones too."""
        return _hashed([self.ids, self.data_size])

    def match(self, label: Label) -> Match | None:
        """None if the pack is another recording's."""
        torn = self._replace(hostname="", kernel="")
        if (label.recording, label.id) == (self.fingerprint, self.id):
            return Match.EXACT
        if (label.recording, label.id) == (self.fingerprint, ""):
            return Match.WITHOUT_ID
        if label.id == self.id and self == torn:
            return Match.OF_THE_WHOLE
        if label.recording == torn.fingerprint and label.id in (
            self.id,
            torn._replace(data_size=0).id,
        ):
            return Match.OF_A_PART
        return None


def _hashed(facts: object) -> str:
    import hashlib  # slow, and most recordings have no pack

    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


class Renaming(NamedTuple):
    """For the pack of a cut."""

    key: Callable[[str], str] = str
    symbol: Callable[[str], str] = str
    keeps_rules: bool = True


def pack_document(
    identity: Identity,
    binaries: Iterable[tuple[str, Binary, set[Symbol]]],
    sightings: Iterable[Sighting] = (),
    renaming: Renaming | None = None,
) -> Document:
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
    label = {"format": FORMAT, "version": VERSION, "recording": identity.fingerprint}
    return {**label, "id": identity.id, "binaries": packed, "sightings": sorted(sightings)}


def encoded(document: Document) -> bytes:
    return gzip.compress(json.dumps(document, separators=(",", ":")).encode(), mtime=0)


class _Entry(NamedTuple):
    table: SymbolTable
    rules: dict[int, Rule | None]
    is_stripped: bool
    is_go: bool
    history: CodeHistory | None


class Pack:
    """A pack that cannot be used is ignored, and `problem` says why."""

    def __init__(
        self, origin: str = "", data: bytes = b"", owner: Identity | None = None, problem: str = ""
    ) -> None:
        self.problem = problem
        self.match: Match | None = None
        self.sightings = Sightings()
        self._origin = origin
        self._document: Document = {}
        self._binaries: dict[str, _Entry] = {}
        if owner:
            try:
                self._read(_parse(data), owner)
            except _DAMAGE:
                self.problem = f"{origin} is damaged, and was ignored. Run `perf-tui pack` again."

    def _read(self, document: Any, owner: Identity) -> None:
        if document["format"] != FORMAT:
            raise ValueError("not a pack")
        if document["version"] > VERSION:
            self.problem = f"{self._origin} is from a newer perf-tui, and was ignored."
            return
        label = Label(document["version"], document["recording"], document.get("id", ""))
        if (match := owner.match(label)) is None:
            self.problem = f"{self._origin} belongs to another recording, and was ignored."
        else:
            self._document, self.match = document, match
            self._binaries = {key: _binary(entry) for key, entry in document["binaries"].items()}
            self.sightings = Sightings(
                Sighting(int(pid), int(what), int(first), int(last), _text(text))
                for pid, what, first, last, text in document.get("sightings", ())
            )

    def added_to(self, new: Document, is_whole: bool) -> Document:
        """The new one, with the names that it lacks. A provisional pack's unused ones go."""
        old = self._document
        if old.get("provisional") and is_whole:
            return new
        binaries = old["binaries"] | {
            key: _joined(old["binaries"].get(key), entry) for key, entry in new["binaries"].items()
        }
        return (
            (new if is_whole else new | old)
            | {"binaries": dict(sorted(binaries.items()))}
            | {"sightings": sorted({*self.sightings, *new["sightings"]})}
        )

    def complete(self, key: str, found: Binary) -> Binary:
        """Adds what was packed, unless this machine has all of the binary's names."""
        if isinstance(found, JitCode) and (entry := self._binaries.get(key)):
            # A map in /tmp may by now be that of another process with this pid.
            found.history, found.packed = found.history or entry.history, entry.table
        if found.standing is Standing.RESOLVED or not self._binaries:
            return found
        if entry := self._binaries.get(key):
            found.packed = entry.table
            found.rules.update(entry.rules)
            found.is_go = entry.is_go
            if isinstance(found, JitCode) and not len(entry.table):
                return found  # its advice still holds
            if not (entry.is_stripped and found.standing is Standing.STRIPPED):
                found.use(found.tables, self._origin)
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


def _joined(old: Document | None, new: Document) -> Document:
    """Where both name an address, the new one wins."""
    if old is None:
        return new
    starts = np.array([each[0] for each in old["symbols"]], np.uint64)
    is_lacking = SymbolTable.of(new["symbols"]).find(starts) < 0
    rules = {each[0]: each for each in (*old["rules"], *new["rules"])}
    return new | {
        "symbols": sorted([*new["symbols"], *map(tuple, compress(old["symbols"], is_lacking))]),
        "rules": [rules[offset] for offset in sorted(rules)],
        "loads": sorted({*map(tuple, old.get("loads", ())), *new["loads"]}),
    }


def _parse(data: bytes) -> Any:
    """A real pack takes some bytes for each address, so it cannot expand like a bomb."""
    budget = len(data) + _SMALL_PACK_BYTES
    with gzip.open(io.BytesIO(data)) as plain:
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
