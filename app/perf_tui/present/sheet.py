"""A table of text, and its layout in a given width."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from perf_tui.present.text import fit, is_plain, safe, width


class Sheet(NamedTuple):
    """A heading that starts with ">" marks a column that is aligned right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


def sheet_lines(sheet: Sheet, most: int = 60) -> Iterator[str]:
    """Only the last column may be wider than `most`."""
    names = [heading.lstrip(">") for heading in sheet.headings]
    columns: list[Sequence[str]] = []
    for heading, cells in zip(sheet.headings, zip(names, *sheet.rows, strict=True), strict=True):
        shown = cells if "".join(cells).isprintable() else list(map(safe, cells))
        is_right, is_last = heading.startswith(">"), len(columns) == len(names) - 1
        columns.append(shown if is_last and not is_right else _aligned(shown, most, is_right))
    lines = map(str.rstrip, map("  ".join, zip(*columns, strict=True)))
    if not any(names):
        next(lines, None)
    return lines


def _aligned(cells: Sequence[str], most: int, is_right: bool) -> list[str]:
    if is_plain("".join(cells)) and (widest := max(map(len, cells))) <= most:
        return list(map(str.rjust if is_right else str.ljust, cells, repeat(widest)))
    widest = min(max(map(width, cells)), most)
    return [fit(cell, widest, is_right) for cell in cells]
