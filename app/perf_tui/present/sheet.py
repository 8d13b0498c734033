"""A table of text, and its layout in a given width."""

from collections.abc import Iterator, Sequence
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
    patterns = []
    for heading, cells in zip(sheet.headings, zip(names, *sheet.rows, strict=True), strict=True):
        shown: Sequence[str] = cells if "".join(cells).isprintable() else list(map(safe, cells))
        pattern, is_right = "%s", heading.startswith(">")
        if is_right or len(columns) < len(names) - 1:
            pattern, shown = _aligned(shown, most, is_right)
        patterns.append(pattern)
        columns.append(shown)
    lines = map(str.rstrip, map("  ".join(patterns).__mod__, zip(*columns, strict=True)))
    if not any(names):
        next(lines, None)
    return lines


def _aligned(cells: Sequence[str], most: int, is_right: bool) -> tuple[str, Sequence[str]]:
    """A pattern and its cells. Where it can do the padding, no cell has to be copied."""
    if is_plain("".join(cells)) and (widest := max(map(len, cells))) <= most:
        return f"%{widest if is_right else -widest}s", cells
    widest = min(max(map(width, cells)), most)
    return "%s", [fit(cell, widest, is_right) for cell in cells]
