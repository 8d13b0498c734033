"""A table of text, and its layout in a given width."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perf_tui.present.text import fit, is_plain, safe, width


class Sheet(NamedTuple):
    """A heading that starts with ">" marks a column that is aligned right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


def sheet_lines(sheet: Sheet, most: int = 60) -> Iterator[str]:
    """Only the last column may be wider than `most`."""
    rows: list[Sequence[str]] = [[heading.lstrip(">") for heading in sheet.headings]]
    rows += [row if "".join(row).isprintable() else list(map(safe, row)) for row in sheet.rows]
    widths = [min(_widest(column), most) for column in zip(*rows, strict=True)]
    yield from aligned(rows if any(rows[0]) else rows[1:], sheet.headings, widths)


def _widest(cells: Sequence[str]) -> int:
    return max(map(len if is_plain("".join(cells)) else width, cells))


def aligned(
    rows: Iterable[Sequence[str]], headings: Sequence[str], widths: Sequence[int]
) -> Iterator[str]:
    sides = [heading.startswith(">") for heading in headings]
    template = "  ".join(
        f"{{:{'<>'[side]}{cells}}}" for side, cells in zip(sides, widths, strict=True)
    )
    whole = len(template.format(*[""] * len(widths)))
    for row in rows:
        line = template.format(*row)
        if len(line) != whole or not is_plain(line):
            cells = [fit(*cell) for cell in zip(row, widths, sides, strict=True)]
            line = "  ".join(cells if sides[-1] else [*cells[:-1], row[-1]])
        yield line.rstrip()
