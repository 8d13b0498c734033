"""An annotated function, as tables."""

from os.path import basename

from perf_parsers.elf.source_lines import Place
from perf_tui.analysis.profile.annotate import Annotation, Line
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import short_symbol
from perf_tui.present.units import percent

_INLINED_NAME_CELLS = 32


def _figures(samples: int, share: float) -> list[str]:
    return [percent(share), str(samples)] if samples else ["", ""]


def _place(place: Place | None) -> str:
    return f"{basename(place.path)}:{place.line}" if place else ""


def _source(line: Line) -> str:
    if not line.depth:
        return line.text
    name = short_symbol(line.place.inlined, _INLINED_NAME_CELLS)
    return f"{'  ' * line.depth}↳ {name}: {line.text.strip()}"


def line_sheet(found: Annotation) -> Sheet:
    rows = [
        [*_figures(line.samples, line.percent), _place(line.place), _source(line)]
        for line in found.lines
    ]
    return Sheet([">Share", ">Samples", "Line", "Source"], rows, "By source line")


def instruction_sheet(found: Annotation) -> Sheet:
    rows = [
        [*_figures(each.samples, each.percent), f"{each.address:x}", _place(each.place), each.text]
        for each in found.instructions
    ]
    return Sheet([">Share", ">Samples", ">Address", "Line", "Instruction"], rows, "By instruction")
