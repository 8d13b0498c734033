"""A function's samples by source line and by instruction."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from perf_parsers.errors import FormatError
from perf_parsers.source_lines import Place, SourceLines
from perf_tui.analysis.code_sites import Hits
from perf_tui.symbols.binary import Symbol, read_text
from perf_tui.symbols.programs import Program
from perf_tui.symbols.symbolizer import Symbolizer

_CONTEXT_LINES = 3
_MOST_CODE_BYTES = 1 << 20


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
    samples: int = 0
    percent: float = 0

    def plus(self, other: "_Share") -> "_Share":
        return _Share(self.samples + other.samples, self.percent + other.percent)


def annotate(
    symbolizer: Symbolizer, number: int, hits: Hits, source_root: Path | None
) -> Annotation:
    function, own = symbolizer.functions[number], hits.sites.function == number
    total = max(hits.weight[own].sum(), 1)
    shares: dict[int, _Share] = defaultdict(_Share)
    for offset, weight, count in zip(
        hits.sites.offset[own], hits.weight[own], hits.samples[own], strict=True
    ):
        shares[int(offset)] = shares[int(offset)].plus(
            _Share(int(count), float(100 * weight / total))
        )
    binary = function.binary
    result = Annotation(function.name, binary.name, int(hits.samples[own].sum()))
    if not isinstance(binary, Program) or binary.elf is None:
        result.hints.append(
            f"The code of {binary.name} is not at hand, so there are only addresses."
        )
        result.instructions = [Instruction(at, "", None, *shares[at]) for at in sorted(shares)]
        return result
    with symbolizer.lock:
        shares = {binary.elf.address(offset): share for offset, share in shares.items()}
        extents = sorted(symbolizer.extents.get(number, ()))
        _add_code(result, binary, extents, shares, source_root)
    return result


def _add_code(
    result: Annotation,
    program: Program,
    extents: list[Symbol],
    shares: dict[int, _Share],
    root: Path | None,
) -> None:
    code = _disassemble(program, extents, result.hints) or [(at, 1, "") for at in sorted(shares)]
    places: dict[int, list[Place]] = defaultdict(list)
    debug = next(
        (elf for elf in (program.elf, program.debug) if elf and elf.has(".debug_info")), None
    )
    try:
        if debug:
            lines = SourceLines(debug)
            places.update({at: lines.places(at) for at in {*shares, *(row[0] for row in code)}})
    except FormatError as error:
        result.hints.append(f"The debug information of {program.name} cannot be read: {error}.")
    for address, size, text in code:
        share = _Share()
        for inside in range(address, address + size):  # a caller's address is within its call
            share = share.plus(shares.get(inside, _Share()))
        place = places[address][-1] if places[address] else None
        result.instructions.append(Instruction(address, text, place, *share))
    if not any(places.values()):
        result.hints.append(
            f"{program.name} has no line numbers. Build with -g, or install its debug package."
        )
        return

    @cache
    def source(path: str) -> list[str]:
        candidates = [Path(f"{root}/{path}"), root / Path(path).name] if root else []
        for candidate in (*candidates, Path(path)):
            if (text := read_text(candidate)) is not None:
                return text.split("\n")
        result.hints.append(f"{path} is not on this machine. Pass --source DIR with a copy.")
        return []

    def walk(chains: list[tuple[list[Place], _Share]], depth: int) -> Iterator[Line]:
        by_place = defaultdict(list)
        for chain, share in chains:
            if len(chain) > depth:
                by_place[chain[depth]].append((chain, share))
        shown = {
            place._replace(line=line)
            for place in by_place
            for line in range(max(place.line - _CONTEXT_LINES, 1), place.line + _CONTEXT_LINES + 1)
            if not depth
            and line <= len(source(place.path))
            and _lies_between(place, line, by_place)
        }
        for place in sorted({*by_place, *shown}, key=lambda place: (place.inlined, *place[:2])):
            share = _Share()
            for _, part in by_place[place]:
                share = share.plus(part)
            if share.samples or not depth:
                text = "".join(source(place.path)[place.line - 1 : place.line])
                yield Line(depth, place, text.expandtabs(4).rstrip(), *share)
                yield from walk(by_place[place], depth + 1)

    result.lines = list(
        walk([(chain, shares.get(at, _Share())) for at, chain in places.items()], 0)
    )


def _lies_between(
    place: Place, line: int, places: dict[Place, list[tuple[list[Place], _Share]]]
) -> bool:
    lines = [other.line for other in places if other.path == place.path]
    return min(lines) <= line <= max(lines)


def _disassemble(
    program: Program, extents: list[Symbol], hints: list[str]
) -> list[tuple[int, int, str]]:
    """Each instruction's address, size and text."""
    assert program.elf
    try:
        import capstone
    except ImportError:
        hints.append("Instructions need capstone. Install it with: pip install capstone")
        return []
    machines = {
        "EM_X86_64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        "EM_386": (capstone.CS_ARCH_X86, capstone.CS_MODE_32),
        "EM_AARCH64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
    }
    if program.elf.machine not in machines:
        hints.append(f"Instructions of {program.elf.machine} cannot be shown.")
        return []
    engine = capstone.Cs(*machines[program.elf.machine])
    engine.skipdata = True
    return [
        (address, size, f"{mnemonic} {operands}".strip())
        for start, length, _ in extents
        for address, size, mnemonic, operands in engine.disasm_lite(
            program.elf.read(start, min(length, _MOST_CODE_BYTES)), program.elf.address(start)
        )
    ]
