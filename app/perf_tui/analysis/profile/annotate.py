"""A function's samples by source line and by instruction."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from perf_parsers.elf.source_lines import Place, SourceLines
from perf_parsers.errors import FormatError
from perf_tui.analysis.profile.code_sites import Hits
from perf_tui.errors import UserError
from perf_tui.symbols.binary import Binary, CodeFile, Symbol
from perf_tui.symbols.disassembly import Decoded, disassemble
from perf_tui.symbols.kernel import KernelCode
from perf_tui.symbols.programs import Program
from perf_tui.symbols.source_files import read_source
from perf_tui.symbols.symbolizer import Symbolizer

_CONTEXT_LINES = 3


class Line(NamedTuple):
    """A line that an inlined function was called from has that function's samples too."""

    depth: int  # of inlining
    place: Place
    text: str
    samples: int
    percent: float


class Instruction(NamedTuple):
    address: int
    text: str
    place: Place | None
    samples: int
    percent: float


@dataclass
class Annotation:
    symbol: str
    dso: str
    samples: int
    lines: list[Line] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)


class _Share(NamedTuple):
    samples: int
    percent: float


class _Step(NamedTuple):
    """An instruction's line, then its line in each function that is inlined there."""

    places: list[Place]
    share: _Share


def _total(shares: Iterable[_Share]) -> _Share:
    parts = list(shares)
    return _Share(sum(part.samples for part in parts), sum(part.percent for part in parts))


class _Sources:
    def __init__(self, root: Path | None, owners: set[int]) -> None:
        self.missing: list[str] = []
        self._root, self._owners = root, owners
        self._files: dict[str, list[str]] = {}

    def lines(self, path: str) -> list[str]:
        if path not in self._files:
            self._files[path] = self._read(path)
        return self._files[path]

    def text(self, place: Place) -> str:
        lines = self.lines(place.path)
        return lines[place.line - 1].expandtabs(4).rstrip() if 0 < place.line <= len(lines) else ""

    def _read(self, path: str) -> list[str]:
        """Under the user's folder, the longest tail of the path wins."""
        parts = [part for part in os.path.normpath(path).split("/") if part not in ("", "..")]
        copies = [self._root.joinpath(*parts[n:]) for n in range(len(parts))] if self._root else []
        for candidate in (*copies, Path(path)):
            owners = set() if candidate in copies else self._owners
            if (text := read_source(candidate, owners)) is not None:
                return text.split("\n")
        self.missing.append(path)
        return []


def annotate(
    symbolizer: Symbolizer, number: int, hits: Hits, source_root: Path | None
) -> Annotation:
    function, shares = symbolizer.functions[number], _shares_by_offset(hits, number)
    binary = function.binary
    result = Annotation(function.name, binary.name, _total(shares.values()).samples)
    with symbolizer.lock:
        file = binary.code_file()
    if file is None:
        result.hints.append(_no_code(binary))
        result.instructions = [Instruction(at, "", None, *shares[at]) for at in sorted(shares)]
        return result
    with symbolizer.lock:
        shares = {file.address(offset): share for offset, share in shares.items()}
        extents = sorted(symbolizer.extents.get(number, ()))
        code = _instructions(binary, file, extents, shares, result.hints)
        places = _places(binary, file, [each.address for each, _ in code], result.hints)
    steps = [_Step(places.get(each.address, []), share) for each, share in code]
    result.instructions = [
        Instruction(each.address, each.text, step.places[-1] if step.places else None, *step.share)
        for (each, _), step in zip(code, steps, strict=True)
    ]
    sources = _Sources(source_root, file.owners)
    result.lines = list(_lines(steps, 0, sources))
    if missing := sources.missing:
        others = f" (and {len(missing) - 1} more)" if missing[1:] else ""
        is_limited = os.geteuid() == 0 and file.owners - {0} and os.path.exists(missing[0])
        why = ": the owner of the recording or the program may not read it" * bool(is_limited)
        result.hints.append(
            f"No source for {missing[0]}{others}{why}. Pass --source DIR with a copy."
        )
    return result


def _shares_by_offset(hits: Hits, function: int) -> dict[int, _Share]:
    own = hits.sites.function == function
    percents = 100 * hits.weight[own] / max(hits.weight[own].sum(), 1)
    columns = (hits.sites.offset[own].tolist(), hits.samples[own].tolist(), percents.tolist())
    parts = defaultdict(list)
    for offset, samples, percent in zip(*columns, strict=True):
        parts[offset].append(_Share(samples, percent))
    return {offset: _total(shares) for offset, shares in parts.items()}


def _no_code(binary: Binary) -> str:
    fix = " Pass --symfs DIR with a copy." * isinstance(binary, Program)
    if isinstance(binary, KernelCode):
        fix = " Install the kernel's debug package, or pass --vmlinux FILE."
    return f"The code of {binary.name} is not at hand, so there are only addresses.{fix}"


def _instructions(
    binary: Binary,
    file: CodeFile,
    extents: list[Symbol],
    shares: dict[int, _Share],
    hints: list[str],
) -> list[tuple[Decoded, _Share]]:
    """By address. A sampled address that was not decoded stands for itself."""
    try:
        code = sorted(disassemble(binary, file, extents))
    except (UserError, FormatError) as error:
        hints.append(str(error))
        code = []
    parts: dict[Decoded, list[_Share]] = {each: [] for each in code}
    for address, share in shares.items():
        place = bisect_right(code, address, key=lambda each: each.address) - 1
        # A caller's address lies within its call.
        is_decoded = place >= 0 and address < code[place].address + code[place].size
        parts.setdefault(code[place] if is_decoded else Decoded(address, 1, ""), []).append(share)
    return [(each, _total(parts[each])) for each in sorted(parts)]


def _places(
    program: Binary, file: CodeFile, addresses: list[int], hints: list[str]
) -> dict[int, list[Place]]:
    files = (elf for elf in (file.elf, file.debug) if elf and elf.has(".debug_info"))
    places = {}
    try:
        if debug := next(files, None):
            lines = SourceLines(debug)
            places = {address: lines.places(address) for address in addresses}
        elif isinstance(program, Program) and program.go:
            found = zip(addresses, map(program.go.line_at, addresses), strict=True)
            places = {address: [Place(*line, "")] for address, line in found if line}
    except FormatError as error:
        hints.append(f"The debug information of {program.name} cannot be read: {error}.")
        return {}
    if not any(places.values()):
        hints.append(
            f"{program.name} has no line numbers. Build with -g, or install its debug package."
        )
    return places


def _lines(steps: list[_Step], depth: int, sources: _Sources) -> Iterator[Line]:
    """All of the function's own lines; under each, the inlined lines that have samples."""
    by_place: dict[Place, list[_Step]] = defaultdict(list)
    for step in steps:
        if len(step.places) > depth and (not depth or any(step.share)):
            by_place[step.places[depth]].append(step)
    shown = set(by_place) if depth else {*by_place, *_lines_between(by_place, sources)}
    for place in sorted(shown, key=lambda place: (place.inlined, place.path, place.line)):
        own = by_place[place]
        yield Line(depth, place, sources.text(place), *_total(step.share for step in own))
        yield from _lines(own, depth + 1, sources)


def _lines_between(places: Iterable[Place], sources: _Sources) -> Iterator[Place]:
    """Lines with no code of their own, without which the others would be hard to read."""
    by_path = defaultdict(list)
    for place in places:
        if place.line > 0:
            by_path[place.path].append(place.line)
    for path, lines in by_path.items():
        first, last = min(lines), min(max(lines), len(sources.lines(path)))
        for line in lines:
            near = range(max(line - _CONTEXT_LINES, first), min(line + _CONTEXT_LINES, last) + 1)
            yield from (Place(path, number, "") for number in near)
