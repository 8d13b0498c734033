"""One thread's rows of the timeline: its states, its switch-outs and its spans."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_tui.analysis.sched.timeline import Lane
from perf_tui.index.states import State
from perf_tui.present.text import fit, shown_name
from perf_tui.present.threads import namesakes
from perf_tui.ui.axis import AxisRow, narrow_text
from perf_tui.ui.line import Line
from perf_tui.ui.looks import (
    BOTH_OUTS,
    LEVELS,
    OTHER_OUT,
    PIN,
    POINTER,
    PREEMPT,
    STATE_GLYPHS,
    TINTS,
    WORST,
    YIELD,
    tint,
)
from perf_tui.ui.session import Session
from perf_tui.ui.viewport import Viewport

_TINTED = np.array([State.PREEMPTED, State.WOKEN, State.BLOCKED, State.UNKNOWN])
_TINT_ROLES = ["", *(tint(state, level) for state in _TINTED for level in range(len(TINTS)))]
_LEAST_TINTED = 1 / 32  # of the time in which it did not run
_GLYPHS = np.array([*STATE_GLYPHS, *LEVELS], object)
_ROLES = np.array(  # by glyph, then tint
    [
        [f"{role} {each}" for each in _TINT_ROLES]
        for role in (*State.NAMES, *["running"] * len(LEVELS))
    ],
    object,
)
# By whether a cell has preempts, and yields.
_MARKS = ((OTHER_OUT, "unknown"), (PREEMPT, "preempted"), (YIELD, "sleeping"), (BOTH_OUTS, ""))
_COLUMNS_PER_MARK = 3  # where switches are closer than that, marks would hide the shares
_LEAST_UNMARKED_WORST = 3  # columns
_LEAST_BAR = 4  # cells: its brackets, and some of its name


class Cells(NamedTuple):
    glyphs: list[str]
    roles: list[str]
    marks: dict[int, tuple[str, str]]  # by column
    lone_marks: list[int]  # the columns with one switch-out, if the lane has few
    summary: tuple[str, str]  # the mark for all that have no room


def lane_cells(session: Session, threads: Sequence[int]) -> dict[int, Cells]:
    """Of at least these threads. It is quicker to ask for all at once."""
    view = session.viewport
    drawn: dict[int, Cells] = session.now("lanes", (view.start, view.span, view.columns), dict)
    if lacking := [thread for thread in threads if thread not in drawn]:
        edges = view.edges()
        lanes = [track.lane(edges) for track in session.tracks(lacking)]
        widths = np.tile(np.diff(edges).clip(1), len(lanes))
        glyphs, roles = share_cells(np.concatenate([lane.times for lane in lanes]), widths)
        for place, (thread, lane) in enumerate(zip(lacking, lanes, strict=True)):
            own = slice(place * view.columns, (place + 1) * view.columns)
            drawn[thread] = _marked(lane, glyphs[own], roles[own], view)
    return drawn


def share_cells(times: Column, widths: Column) -> tuple[list[str], list[str]]:
    """A bar as high as the share of running, on the colour of the greatest wait in the rest."""
    running, total = times[:, State.RUNNING], times.sum(axis=1)
    greatest, waits = times.argmax(axis=1), times[:, _TINTED]
    heights = np.rint(8 * (running / widths)).clip(1, 7 + (running == total)).astype(int)
    is_starved = (running < widths / 8) & (waits.max(axis=1) > widths / 2)
    is_bar = (running > 0) & ~is_starved
    cells = np.where(is_bar, State.COUNT + heights, np.where(total > 0, greatest, State.COUNT))
    waiting = waits.sum(axis=1) / (total - running).clip(1)
    levels = (waiting * len(TINTS)).clip(0, len(TINTS) - 1).astype(int)
    is_tinted = (is_bar | (greatest == State.SLEEPING)) & (waiting >= _LEAST_TINTED)
    is_tinted |= is_bar & (waits.argmax(axis=1) == 0) & (times[:, State.PREEMPTED] > 0)
    tints = (1 + waits.argmax(axis=1) * len(TINTS) + levels) * is_tinted
    return _GLYPHS[cells].tolist(), _ROLES[cells, tints].tolist()


def _marked(lane: Lane, glyphs: list[str], roles: list[str], view: Viewport) -> Cells:
    outs = lane.yields + lane.preempts + lane.other_outs
    kinds, columns = (lane.preempts > 0) + 2 * (lane.yields > 0), np.flatnonzero(outs)
    marks = dict(zip(columns.tolist(), [_MARKS[n] for n in kinds[columns].tolist()], strict=True))
    is_lone = (outs == 1) & (len(columns) * _COLUMNS_PER_MARK <= len(outs))
    crowded = (outs > 0) & ~is_lone
    summary = _MARKS[np.bitwise_or.reduce(kinds[crowded])] if crowded.any() else (" ", "")
    if lane.worst:
        start, end, state = lane.worst
        reach = view.columns_of(start, end - 1)
        if reach and (end - start) * view.columns < _LEAST_UNMARKED_WORST * view.span:
            column = min(max(view.column_of((start + end) // 2), reach.start), reach.stop - 1)
            glyphs[column], roles[column] = WORST, f"{State.NAMES[state]} bold"
            is_lone[column] = False
    return Cells(glyphs, roles, marks, np.flatnonzero(is_lone).tolist(), summary)


def thread_rows(
    session: Session, thread: int, gutter: int, is_current: bool, has_switch_row: bool
) -> list[AxisRow]:
    cells = lane_cells(session, [thread])[thread]
    label = _label(session, thread, gutter - 2, is_current)
    lane = AxisRow(label, list(cells.glyphs), list(cells.roles))
    if not has_switch_row:
        label.add(*cells.summary).pad(gutter)
        for column in cells.lone_marks:
            lane.write(column, *cells.marks[column])
        return [lane]
    label.pad(gutter)
    switches = AxisRow.blank(Line(fit("  ↳ switches", gutter), "muted"), len(cells.glyphs))
    for column, mark in cells.marks.items():
        switches.glyphs[column], switches.roles[column] = mark
    return [lane, switches]


def _label(session: Session, thread: int, cells: int, is_current: bool) -> Line:
    known = session.snapshot.threads[thread]
    tid = f" {known.tid}" if namesakes(session.snapshot)[known.name] > 1 else ""
    sign = POINTER if is_current else PIN if thread in session.pinned else " "
    name = fit(sign + shown_name(known.name), max(cells - len(tid), 1)).rstrip()
    return Line(name, "bold" if is_current else "").add(tid, "muted").fitted(max(cells, 0))


def span_row(session: Session, thread: int, gutter: int) -> AxisRow:
    """Spans too brief for a name show as their share of a cell."""
    lane = session.span_lane(thread)
    row = AxisRow.blank(Line(fit("  ↳ spans", gutter), "muted"), session.viewport.columns)
    if lane:
        levels = np.ceil(lane.covered * 4).clip(0, 4).astype(int).tolist()
        row.write(0, [LEVELS[n] for n in levels], "muted")
        for first, stop, name in (bar for bar in lane.bars if bar.stop - bar.first >= _LEAST_BAR):
            text = f"[{narrow_text(shown_name(name))}".ljust(stop - first, "-")
            row.write(first, text[: stop - first - 1] + "]", "bar")
    return row
