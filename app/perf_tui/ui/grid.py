"""Tables of any length: only the rows on screen are ever made."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from perf_tui.present.text import fit, safe
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Action, Line
from perf_tui.ui.looks import POINTER

_Row = TypeVar("_Row")
Cell = str | tuple[str, str] | Line


class Scroller:
    """A cursor in a list, and the part of the list that is on screen."""

    def __init__(self, on_move: Action = lambda: None) -> None:
        self.row = self.top = self.count = 0
        self.height = 1
        self._on_move = on_move

    def go(self, row: int) -> None:
        self.row = max(min(row, self.count - 1), 0)
        self._on_move()

    def move(self, rows: int) -> None:
        self.go(self.row + rows)

    def visible(self, count: int, height: int) -> range:
        self.count, self.height = count, max(height, 1)
        self.row = max(min(self.row, count - 1), 0)
        self.top = max(min(self.top, self.row, count - self.height), self.row - self.height + 1, 0)
        return range(self.top, min(self.top + max(height, 0), count))

    def keys(self) -> list[Key]:
        return [
            Key("down j", "Next row", lambda: self.move(1)),
            Key("up k", "Previous row", lambda: self.move(-1)),
            Key("pagedown", "Next page", lambda: self.move(self.height)),
            Key("pageup", "Previous page", lambda: self.move(-self.height)),
            Key("home", "First row", lambda: self.go(0)),
            Key("end G", "Last row", lambda: self.go(self.count)),
        ]

    def mark(self, line: Line, row: int, on_open: Action | None = None) -> Line:
        """A click chooses the row, and one more opens it."""
        line.on_click = lambda _: on_open() if on_open and row == self.row else self.go(row)
        return line.with_roles("chosen") if row == self.row else line

    def marked(self, lines: Sequence[Line], places: range, on_open: Action | None) -> list[Line]:
        """Copies, each with room for the pointer."""
        pairs = zip(lines, places, strict=True)
        return [self.mark(self.pointer(n).extend(line), n, on_open) for line, n in pairs]

    def pointer(self, row: int) -> Line:
        return Line(POINTER if row == self.row else " ", "bold")


@dataclass(frozen=True)
class Field(Generic[_Row]):
    """A column. A heading that starts with ">" is aligned right."""

    heading: str
    width: int
    cell: Callable[[_Row, int], Cell]  # given the row and the width
    need: int = 9  # where there is not room for all, the least needed go first
    sort: str = ""
    grows_to: int = 0


class Sorting:
    def __init__(self, key: str, known: Collection[str] = ()) -> None:
        """`known` has the keys that an address may name."""
        self.key, self.is_reversed = key, False
        self._default, self._known = key, known

    def address(self) -> dict[str, str]:
        word = "-" * self.is_reversed + self.key
        return {} if word == self._default else {"sort": word}

    def restore(self, words: dict[str, str]) -> None:
        if (key := words.get("sort", "").lstrip("-")) in self._known:
            self.key, self.is_reversed = key, words["sort"].startswith("-")

    def choose(self, key: str) -> None:
        self.key, self.is_reversed = key, key == self.key and not self.is_reversed

    def keys(self, choices: Sequence[str], then: Action) -> list[Key]:
        def choose(step: int) -> None:
            place = choices.index(self.key) if self.key in choices else -1
            self.choose(choices[(place + step) % len(choices)])
            then()

        return [
            Key("s >", "Sort by the next column", partial(choose, 1), "sort"),
            Key("<", "Sort by the previous column", partial(choose, -1)),
            Key("S", "Reverse the order", partial(choose, 0)),
        ]


class Grid(Generic[_Row]):
    def __init__(
        self, fields: Sequence[Field[_Row]], width: int, sorting: Sorting | None = None
    ) -> None:
        self._sorting = sorting
        self._fields = list(fields)

        def need(field: Field[_Row]) -> int:
            return 10 if sorting and field.sort == sorting.key else field.need

        while len(self._fields) > 1 and sum(self._least(f) + 1 for f in self._fields) > width:
            self._fields.remove(min(reversed(self._fields), key=need))
        self._widths = [self._least(field) for field in self._fields]
        spare = width - sum(self._widths) - len(self._widths)
        self._gap = " " * (1 + (width >= 120 and spare > 2 * len(self._widths)))
        spare -= (len(self._gap) - 1) * len(self._widths)
        for place, field in enumerate(self._fields):
            extra = max(min(field.grows_to - self._widths[place], spare), 0)
            self._widths[place] += extra
            spare -= extra

    def _heading(self, field: Field[_Row]) -> str:
        is_sorted = self._sorting and field.sort == self._sorting.key
        arrow = "▼▲"[self._sorting.is_reversed] if self._sorting and is_sorted else ""
        return field.heading.lstrip(">") + arrow

    def _least(self, field: Field[_Row]) -> int:
        return max(field.width, len(self._heading(field)))

    def heading(self) -> Line:
        line = Line(" ").with_roles("bar")
        for field, cells in zip(self._fields, self._widths, strict=True):
            action = (
                partial(self._sorting.choose, field.sort) if self._sorting and field.sort else None
            )
            line.add(
                fit(self._heading(field), cells, field.heading.startswith(">")), "bold", action
            )
            line.add(self._gap)
        return line

    def line(self, row: _Row, start: Line) -> Line:
        for field, cells in zip(self._fields, self._widths, strict=True):
            cell = field.cell(row, cells)
            if isinstance(cell, Line):
                start.extend(cell.fitted(cells))
            else:
                text, roles = (cell, "") if isinstance(cell, str) else cell
                start.add(fit(safe(text), cells, field.heading.startswith(">")), roles)
            start.add(self._gap)
        return start

    def lines(
        self, rows: Sequence[_Row], places: range, scroller: Scroller, on_open: Action | None = None
    ) -> list[Line]:
        body = [self.line(row, Line()) for row in rows]
        return [self.heading(), *scroller.marked(body, places, on_open)]
