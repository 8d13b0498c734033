"""A row of the screen: text with roles, and what a click on it does. It is never markup."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import compress, count, pairwise
from operator import ne
from typing import Self

import numpy as np

from perf_parsers.columns import Column
from perf_tui.present.text import cut, safe, width

Action = Callable[[], object]
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(?:[nµm]?s|[KMG]iB)\b)|(?<=CPU) (?=\d)")
_NO_BREAK = "\0"  # safe text has none


# Its text, its roles, its width, and what a click on it does. A frame has thousands.
Span = tuple[str, str, int, Action | None]


class Line:
    def __init__(self, text: str = "", roles: str = "") -> None:
        self.spans: list[Span] = []
        self.width = 0
        self.roles = ""  # of the whole row, beneath those of its spans
        self.on_click: Callable[[int], object] | None = None  # where no span has its own
        self.add(text, roles)

    def add(self, text: str, roles: str = "", action: Action | None = None) -> Self:
        if text:
            if text.isascii() and text.isprintable():  # nearly all of a frame's thousand
                cells = len(text)
            else:
                cells = width(text := safe(text))
            self.spans.append((text, roles, cells, action))
            self.width += cells
        return self

    def add_cells(self, glyphs: Sequence[str], roles: Sequence[str]) -> Self:
        """For our own glyphs, each of which is one cell wide."""
        text = "".join(glyphs)
        self.spans += _spans_of(text, tuple(roles))
        self.width += len(text)
        return self

    def extend(self, other: "Line") -> Self:
        if other.roles:
            self.spans += [
                (text, f"{other.roles} {roles}", cells, action)
                for text, roles, cells, action in other.spans
            ]
        else:
            self.spans += other.spans
        self.width += other.width
        return self

    def pad(self, column: int) -> Self:
        return self.add(" " * (column - self.width))

    def fitted(self, cells: int) -> "Line":
        line = Line()
        line.roles, line.on_click = self.roles, self.on_click
        for span in self.spans:
            if line.width + span[2] > cells:
                line.add(cut(span[0].rstrip(), cells - line.width), span[1], span[3])
                break
            line.spans.append(span)
            line.width += span[2]
        return line.pad(cells)

    def with_roles(self, roles: str) -> Self:
        self.roles = roles
        return self

    @property
    def text(self) -> str:
        return "".join(span[0] for span in self.spans)

    def click(self, column: int) -> None:
        start = 0
        for _, _, cells, action in self.spans:
            if action and start <= column < start + cells:
                action()
                return
            start += cells
        if self.on_click:
            self.on_click(column)


@lru_cache(maxsize=256)  # most lanes of a frame are as they were in the last
def _spans_of(text: str, roles: tuple[str, ...]) -> list[Span]:
    stops = [*compress(count(1), map(ne, roles, roles[1:])), len(text)] if text else []
    return [(text[a:b], roles[a], b - a, None) for a, b in pairwise([0, *stops])]


def wrapped(text: str, cells: int, roles: str = "", indent: str = " ") -> list[Line]:
    text = _BEFORE_UNIT.sub(_NO_BREAK, safe(text))
    room = max(cells - 1 - (width(text) - len(text)), len(indent) + 8)
    lines = textwrap.wrap(
        text, room, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return [Line(line.replace(_NO_BREAK, " "), roles) for line in lines]


def heading(text: str) -> Line:
    return Line(f" {text}", "accent bold")


def paragraphs(texts: Iterable[str], cells: int, roles: str = "warning") -> list[Line]:
    return [line for text in texts for line in (Line(), *wrapped(text, cells, roles))]


def share_bar(parts: Sequence[int], glyphs: str, roles: Sequence[str], cells: int) -> Line:
    line = Line()
    for length, glyph, role in zip(apportion(parts, cells), glyphs, roles, strict=True):
        line.add(glyph * length, f"{role} upright")
    return line


def heights(shares: Column, rows: int = 1) -> Column:
    """In eighths of a row. What is not nothing shows."""
    return np.asarray(np.rint(shares * 8 * rows).clip(shares > 0, 8 * rows).astype(int))


def apportion(parts: Sequence[int], whole: int) -> list[int]:
    """Whole numbers in proportion to the parts, which add up to `whole` exactly."""
    total = sum(parts)
    if not total:
        return [0] * len(parts)
    counts = [part * whole // total for part in parts]
    by_remainder = sorted(range(len(parts)), key=lambda n: -(parts[n] * whole % total))
    for place in by_remainder[: whole - sum(counts)]:
        counts[place] += 1
    return counts
