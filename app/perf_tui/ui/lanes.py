"""The timeline: a ruler, a lane for each thread, and the legend."""

from collections.abc import Callable, Sequence
from functools import partial
from math import log10
from zlib import crc32

import numpy as np

from perf_tui.analysis.sched.timeline import Lane
from perf_tui.index.states import State
from perf_tui.present.text import fit, shown_name
from perf_tui.present.units import duration
from perf_tui.ui.line import Action, Line
from perf_tui.ui.looks import (
    LEVELS,
    OTHER_OUT,
    POINTER,
    PREEMPT,
    STATE_GLYPHS,
    THREAD_COLOURS,
    YIELD,
)
from perf_tui.ui.session import Session

_GLYPHS = (*STATE_GLYPHS, PREEMPT, YIELD, OTHER_OUT, " ")
_ROLES = (*State.NAMES, "preempted", "sleeping", "unknown", "")
_MARK_OF_KIND = {1 << place: State.COUNT + place for place in range(3)}  # after the states
_LEAST_BAR = 4  # cells: its brackets, and some of its name
_LEGEND = (
    *(
        ("█", "running", "run"),
        (PREEMPT, "preempted", "preempt"),
        ("▓", "preempted", "preempted"),
    ),
    *((YIELD, "sleeping", "yield"), ("·", "sleeping", "sleep"), ("░", "blocked", "blocked")),
    *(("▒", "woken", "woken"), ("?", "unknown", "unknown")),
)


def label_width(width: int) -> int:
    return max(min(17, width // 5), 1)


def ruler(session: Session, gutter: int) -> Line:
    view = session.viewport
    room = len(session.clock(view.end, 0)) + 1
    step = next(
        step
        for step in (base * 10**power for power in range(20) for base in (1, 2, 5))
        if step * view.columns >= view.span * (room + _digits(step) + 5)
    )
    cells = ["─"] * view.columns
    for tick in range(-(-view.start // step) * step, view.end, step):
        column, label = view.column_of(tick), "┬" + session.clock(tick, _digits(step))
        cells[column : column + len(label)] = (
            label if column + len(label) <= view.columns else "┬".ljust(view.columns - column, "─")
        )
    line = Line(fit(f" {duration(view.span)}", gutter), "muted")
    return axis_line(session, line, cells, ["muted"] * view.columns)


def _digits(step: int) -> int:
    return max(9 - int(log10(step)), 0)


def axis_line(
    session: Session,
    label: Line,
    glyphs: Sequence[str],
    roles: list[str],
    then: Action | None = None,
) -> Line:
    """Adds the cells to their label, under the selected range and the cursor."""
    view, selection, gutter = session.viewport, session.selection, label.width
    span = None
    if session.mark is not None:
        span = sorted((session.mark, view.cursor))
    elif selection.has_range:
        span = list(selection.span(session.snapshot))
    if span:
        for column in range(
            max(view.column_of(span[0]), 0), min(view.column_of(span[1]) + 1, len(roles))
        ):
            roles[column] = f"range {roles[column]}"
    if 0 <= (column := view.column_of(view.cursor)) < len(roles) and not view.is_following:
        roles[column] += " cursor bold"

    def clicked(column: int) -> None:
        if then:
            then()
        if column >= gutter:
            view.place_at_column(column - gutter)

    label.on_click = clicked
    return label.add_cells(glyphs, roles)


def lane_cells(session: Session, threads: Sequence[int]) -> dict[int, tuple[list[str], list[str]]]:
    """Glyphs and roles, of at least these threads. It is quicker to ask for all at once."""
    view = session.viewport
    drawn: dict[int, tuple[list[str], list[str]]]
    drawn = session.now("lanes", (view.start, view.span, view.columns), dict)
    if lacking := [thread for thread in threads if thread not in drawn]:
        edges = view.edges()
        for thread, track in zip(lacking, session.tracks(lacking), strict=True):
            drawn[thread] = _cells(track.lane(edges))
    return drawn


def thread_lane(
    session: Session,
    thread: int,
    gutter: int,
    is_current: bool,
    choose: Callable[[int], object],
    stressed: Sequence[tuple[int, int]] | None = None,
) -> Line:
    """With `stressed` times, all else in the lane is faint."""
    view = session.viewport
    glyphs, roles = lane_cells(session, [thread])[thread]
    roles = list(roles)
    if stressed is not None:
        kept = {
            c
            for a, b in stressed
            for c in range(max(view.column_of(a), 0), min(view.column_of(b - 1) + 1, view.columns))
        }
        roles = [f"range {role} bold" if n in kept else "faint" for n, role in enumerate(roles)]
    name = shown_name(session.snapshot.threads[thread].name)
    label = Line(
        fit((POINTER if is_current else " ") + name, gutter - 1), "bold" if is_current else ""
    ).add(" ")
    return axis_line(session, label, glyphs, roles, partial(choose, thread))


def span_row(session: Session, thread: int, gutter: int) -> Line:
    """Goes under the thread's lane. Spans too brief for a name show as their share of a cell."""
    lane, columns = session.span_lane(thread), session.viewport.columns
    glyphs, roles = [" "] * columns, ["muted"] * columns
    if lane:
        glyphs = [LEVELS[n] for n in np.ceil(lane.covered * 4).clip(0, 4).astype(int).tolist()]
        for first, stop, name in (bar for bar in lane.bars if bar.stop - bar.first >= _LEAST_BAR):
            text = shown_name(name).encode("ascii", "replace").decode()
            glyphs[first:stop] = f"[{text}".ljust(stop - first, "-")[: stop - first - 1] + "]"
            roles[first:stop] = [f"thread{crc32(text.encode()) % THREAD_COLOURS}"] * (stop - first)
    return axis_line(session, Line(fit("  ↳ spans", gutter), "muted"), glyphs, roles)


def _cells(lane: Lane) -> tuple[list[str], list[str]]:
    """Where switches crowd, marks and states take turns, so that neither hides the other."""
    cells = lane.state.tolist()  # places in _GLYPHS and _ROLES
    kinds = (lane.preempts > 0) + 2 * (lane.yields > 0) + 4 * (lane.other_outs > 0)
    kinds[lane.worst.start : lane.worst.stop] = 0
    last_kind, last_column = 0, -2
    for column, present in enumerate(kinds.tolist()):
        if present and (column - last_column > 1 or not present & last_kind):
            fresh = present & ~last_kind or present
            last_kind, last_column = fresh & -fresh, column
            cells[column] = _MARK_OF_KIND[last_kind]
    return [_GLYPHS[cell] for cell in cells], [_ROLES[cell] for cell in cells]


def legend(session: Session, width: int) -> Line:
    line, gap = Line(), " " if width < 100 else "   "
    entries = (
        _LEGEND
        if session.snapshot.can.tells_kinds
        else (_LEGEND[0], (OTHER_OUT, "unknown", "switch-out"), _LEGEND[-1])
    )
    for glyph, role, meaning in entries:
        line.add(gap if line.width else " ").add(glyph, role).add(f" {meaning}", "muted")
    return line


def state_legend() -> Line:
    line = Line()
    for glyph, name in zip(STATE_GLYPHS, State.NAMES, strict=True):
        line.add(f" {glyph}", name).add(f" {name} ", "muted")
    return line
