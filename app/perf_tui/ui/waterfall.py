"""Draws the rows of a stall's chain, each with a bar of when it was."""

from functools import cache

import numpy as np

from perf_parsers.columns import Column
from perf_tui.analysis.explain.explanation import Evidence
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State
from perf_tui.present.text import width
from perf_tui.present.threads import thread_name
from perf_tui.present.units import DASH, duration, percent
from perf_tui.present.waterfall import Step
from perf_tui.ui.grid import Field, Grid
from perf_tui.ui.line import Line, heights
from perf_tui.ui.looks import LEVELS, STATE_GLYPHS, tint

WIDE = 120
_MOST_INDENT = 4


def waterfall(snapshot: Snapshot, evidence: Evidence, steps: list[Step], cells: int) -> list[Line]:
    """The heading, and a line for each step."""
    path, indent = evidence.path, _MOST_INDENT if cells >= 100 else 0
    names = [" " * min(step.depth, indent) + thread_name(snapshot, step.thread) for step in steps]
    tids = [str(snapshot.tids[step.thread]) if step.thread > IDLE else DASH for step in steps]

    def role(row: int) -> str:
        return "bold" if steps[row].is_blamed else "" if steps[row].is_own_time else "muted"

    def share(row: int, _: int) -> tuple[str, str]:
        return percent(path.percent(steps[row].time)) * steps[row].is_own_time, role(row)

    @cache
    def bars(room: int) -> list[Line]:
        """The last cell is for the arrows."""
        return _bars(steps, np.linspace(path.start, path.end, room).astype(np.int64))

    has_wakers = any(step.hop and step.hop.parent for step in steps)
    doing = min(max(width(step.doing) for step in steps), cells * 3 // 8)
    fields: list[Field[int]] = [
        Field("Thread", max(map(width, names)), lambda n, _: (names[n], role(n))),
        Field(">TID", max(map(len, tids)), lambda n, _: (tids[n], "muted")),
        Field(
            "State", 8, lambda n, _: (steps[n].state_text, State.NAMES[steps[n].state]), 9, "", 9
        ),
        Field("Where", min(doing, 20), lambda n, _: (steps[n].doing, role(n)), grows_to=doing),
        Field(">Time", 8, lambda n, _: (duration(steps[n].time), role(n))),
        *[Field(">Share", 6, share)] * (cells >= 100),
        Field(
            "When" + "; ↑ is a wake-up" * (cells >= WIDE and has_wakers),
            12,
            lambda n, room: bars(room)[n],
            grows_to=cells,
        ),
    ]
    grid = Grid(fields, cells - 1)
    return [grid.heading(), *(grid.line(row, Line()) for row in range(len(steps)))]


def _bars(steps: list[Step], edges: Column) -> list[Line]:
    """An arrow rises from the waker's last step to the end of the sleep that it ends."""
    glyphs, roles = [], []
    for step in steps:
        levels = heights(step.coverage.between(edges) / np.diff(edges).clip(1)).tolist()
        name, shapes = State.NAMES[step.state], LEVELS[:-1] + STATE_GLYPHS[step.state]
        filled = name
        if step.state == State.SLEEPING:
            shapes = " " + STATE_GLYPHS[step.state] * 8
            filled += f" {tint(step.state)}" * step.is_own_time
        glyphs.append([*(shapes[n] for n in levels), " "])
        roles.append([*(f"{filled if n > 4 else name} upright" for n in levels), "upright"])
    for sleeper, step in enumerate(steps):
        hops = {row: each.hop for row, each in enumerate(steps) if each.hop}
        wakers = {
            row: hop.span[1] for row, hop in hops.items() if hop.parent and hop.parent is step.hop
        }
        if step.hop and wakers:
            waker = max(wakers, key=wakers.__getitem__)
            column = int(edges.searchsorted(step.hop.woken_at))
            for row in range(sleeper + 1, waker + 1):
                if row == waker or glyphs[row][column] == " ":
                    glyphs[row][column], roles[row][column] = (
                        "↑" if row == waker else "│",
                        "accent bold",
                    )
    return [Line().add_cells(*row) for row in zip(glyphs, roles, strict=True)]
