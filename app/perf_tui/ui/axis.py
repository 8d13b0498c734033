"""Rows that lie along the shared time axis, and the ruler above them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log10
from string import ascii_uppercase

from perf_tui.present.text import fit
from perf_tui.present.units import duration
from perf_tui.ui.line import Action, Line
from perf_tui.ui.session import Session

BOOKMARK_NAMES = ascii_uppercase


def label_width(width: int) -> int:
    return max(min(22 if width >= 140 else 17, width // 5), 1)


@dataclass
class AxisRow:
    """A label, and then a glyph and its roles for each column."""

    label: Line
    glyphs: list[str]
    roles: list[str]
    on_click: Action | None = None

    @classmethod
    def blank(cls, label: Line, columns: int) -> "AxisRow":
        return cls(label, [" "] * columns, [""] * columns)

    def write(self, column: int, text: Sequence[str], roles: str) -> None:
        """What lies out of view is cut off. Each letter has to take one cell."""
        for place, letter in enumerate(text, column):
            if 0 <= place < len(self.glyphs):
                self.glyphs[place], self.roles[place] = letter, roles

    def line(self, session: Session, has_cursor: bool = True) -> Line:
        """With the selected range and the cursor."""
        view, selection, roles = session.viewport, session.selection, list(self.roles)
        span = session.measured if session.mark is not None else None
        if span := span or (selection.span(session.snapshot) if selection.has_range else None):
            for column in view.columns_of(*span):
                roles[column] = f"range {roles[column]}"
        column, glyphs = view.column_of(view.cursor), list(self.glyphs)
        if has_cursor and 0 <= column < len(roles) and not view.is_following:
            glyphs[column] = glyphs[column].replace("█", "▌")  # a full block would hide it
            roles[column] += " cursor bold"

        def clicked(column: int) -> None:
            if self.on_click:
                self.on_click()
            if column >= self.label.width:
                view.place_at_column(column - self.label.width)

        line = Line().extend(self.label).add_cells(glyphs, roles)
        line.on_click = clicked
        return line


def narrow_text(text: str) -> str:
    """A recorded name, in letters that each take one cell."""
    return text.encode("ascii", "replace").decode()


def ruler(session: Session, gutter: int) -> Line:
    view = session.viewport
    label = Line(fit(f" {duration(view.span)} wide", gutter), "muted")
    row = AxisRow(label, ["─"] * view.columns, ["muted"] * view.columns)
    _add_measure(session, row)
    for name, bookmark in zip(BOOKMARK_NAMES, session.bookmarks, strict=False):
        row.write(view.column_of(bookmark.time), name, "chosen bold")
    room = len(session.clock(view.end, 0)) + 1
    step = next(
        step
        for step in (base * 10**power for power in range(20) for base in (1, 2, 5))
        if step * view.columns >= view.span * (room + _digits(step) + 5)
    )
    for tick in range(-(-view.start // step) * step, view.end, step):
        column = view.column_of(tick)
        for text in ("┬" + session.clock(tick, _digits(step)), "┬"):
            if row.roles[column : column + len(text)] == ["muted"] * len(text):
                row.write(column, text, "muted")
                break
    return row.line(session)


def _digits(step: int) -> int:
    return max(9 - int(log10(step)), 0)


def _add_measure(session: Session, row: AxisRow) -> None:
    view, role = session.viewport, "accent bold"
    if (ends := session.measured) is None or not (columns := view.columns_of(*ends)):
        return
    row.write(columns.start, "━" * len(columns), role)
    row.write(view.column_of(ends[0]), "├", role)
    row.write(view.column_of(ends[1]), "┤", role)
    text = f" {duration(ends[1] - ends[0])} "
    if len(text) + 2 <= len(columns):
        column = columns.start + (len(columns) - len(text)) // 2
    elif (column := columns.stop) + len(text) > view.columns:
        column = columns.start - len(text)
    row.write(column, text, role)
