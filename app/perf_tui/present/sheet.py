"""A table of text, and its layout in a given width."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perf_tui.present.text import fit, safe, width


class Sheet(NamedTuple):
    """A heading that starts with ">" marks a column that is aligned right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


def sheet_lines(sheet: Sheet, most: int = 60) -> Iterator[str]:
    """Only the last column may be wider than `most`."""
    rows = [[heading.lstrip(">") for heading in sheet.headings]]
    rows += [[safe(cell) for cell in row] for row in sheet.rows]
    widths = [min(max(map(width, column)), most) for column in zip(*rows, strict=True)]
    yield from aligned(rows if any(rows[0]) else rows[1:], sheet.headings, widths)


def aligned(
    rows: Iterable[Sequence[str]], headings: Sequence[str], widths: Sequence[int]
) -> Iterator[str]:
    sides = [heading.startswith(">") for heading in headings]
    for row in rows:
        cells = [fit(*cell) for cell in zip(row, widths, sides, strict=True)]
        yield "  ".join(cells if sides[-1] else [*cells[:-1], row[-1]]).rstrip()
