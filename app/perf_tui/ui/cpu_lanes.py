"""One CPU's rows on the time axis: who ran, the depth of its queue, and interrupts."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from perf_parsers.columns import Column
from perf_tui.analysis.sched.cpus import CpuLoad
from perf_tui.index.states import IDLE, State
from perf_tui.present.text import cut, fit
from perf_tui.present.threads import thread_name
from perf_tui.ui.axis import AxisRow, narrow_text
from perf_tui.ui.line import Line, heights
from perf_tui.ui.looks import LEVELS, soft, tint
from perf_tui.ui.session import Session

IDLING, UNUSED = "·", "×"
_LEAST_NAME_COLUMNS = 5


def queue_states(preempted: Column, woken: Column) -> list[int]:
    """A queue has the colour of the greater part of it."""
    return list(np.where(preempted > woken, State.PREEMPTED, State.WOKEN).tolist())


def busy_cells(
    busy: Column, idle: Column, unused: Column, widths: Column
) -> tuple[list[str], list[str]]:
    levels = heights(busy / widths)
    is_unused = (2 * unused > widths) & (levels < 2)
    kinds = np.select([is_unused, levels > 0, idle > 0], [0, 1, 2], 3).tolist()
    glyphs = [
        (UNUSED, LEVELS[n], IDLING, "?")[k] for k, n in zip(kinds, levels.tolist(), strict=True)
    ]
    return glyphs, [("muted", "running", "faint", "unknown")[kind] for kind in kinds]


def holder_row(session: Session, load: CpuLoad, cpu: int, label: Line) -> AxisRow:
    """A thread that keeps the CPU for some columns is named there."""
    snapshot, threads = session.snapshot, load.thread[cpu]
    selected = session.selection.thread_mask(snapshot)
    row = AxisRow(label, *busy_cells(load.busy[cpu], load.idle[cpu], load.unused[cpu], load.widths))
    is_one = (load.switches[cpu] <= 1) & (threads > IDLE) & (threads < len(snapshot.threads))
    column = named = 0
    for thread, run in groupby(np.where(is_one, threads, IDLE).tolist()):
        cells = len(list(run))
        if thread > IDLE and cells >= _LEAST_NAME_COLUMNS:
            name = cut(narrow_text(thread_name(snapshot, thread)), cells - 1)
            role = tint(State.RUNNING, 1 + named % 2) if selected[thread] else "bar muted"
            row.write(column, f"▏{name}".ljust(cells), role)
            named += 1
        column += cells
    return row


def queue_rows(preempted: Column, woken: Column, peak: float, labels: list[Line]) -> list[AxisRow]:
    """A graph with a row for each label, the top first. It is full at `peak`."""
    levels = heights((preempted + woken) / max(peak, 1e-9), len(labels))
    roles = [soft(state) for state in queue_states(preempted, woken)]
    return [
        AxisRow(label, [LEVELS[n] for n in (levels - 8 * below).clip(0, 8).tolist()], list(roles))
        for below, label in zip(reversed(range(len(labels))), labels, strict=True)
    ]


def irq_row(load: CpuLoad, cpu: int, label: Line) -> AxisRow:
    levels = heights((load.irq[cpu] + load.softirq[cpu]) / load.widths).tolist()
    return AxisRow(label, [LEVELS[n] for n in levels], ["muted"] * len(levels))


def one_cpu_row(session: Session, cpu: int, gutter: int) -> AxisRow:
    label, load = Line(fit(f" CPU {cpu}", gutter)), session.cpu_load()
    if load is None or cpu >= len(load.busy):
        return AxisRow.blank(label, session.viewport.columns)
    return holder_row(session, replace(load, unused=0 * load.unused), cpu, label)
