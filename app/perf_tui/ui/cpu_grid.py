"""Every CPU on one screen, each as a small graph of the time in view."""

from functools import partial

import numpy as np

from perf_tui.analysis.sched.cpus import CpuLoad
from perf_tui.index.states import State
from perf_tui.present.text import fit
from perf_tui.ui.cpu_lanes import busy_cells, queue_states
from perf_tui.ui.grid import Scroller
from perf_tui.ui.line import Action, Line
from perf_tui.ui.looks import POINTER

_LEAST_LABELLED = 9  # cells for a CPU, from which each has its own number
_MARGIN = 5
_DEPTHS = " 123456789+"


class CpuGrid:
    """CPUs go down each column, and then on to the next."""

    def __init__(self, load: CpuLoad, cpus: list[int], width: int, height: int) -> None:
        self._cpus = cpus
        most = max((width - _MARGIN) // 2, 1)
        fitting = [n for n in (4, 8, 16, 24, 32) if n < height] or [max(height - 1, 1)]
        self.rows = min(max(fitting[-1], -(-len(cpus) // most)), len(cpus))
        columns = -(-len(cpus) // self.rows)
        self._digits = len(str(cpus[-1]))
        self._is_labelled = width // columns >= _LEAST_LABELLED
        self._pitch = max((width - _MARGIN * (not self._is_labelled)) // columns, 2)
        cells = self._pitch - 1 - (self._digits + 2) * self._is_labelled
        self._graphs = _graphs(load, cpus, max(min(cells, len(load.widths)), 1))

    def lines(self, scroller: Scroller, on_open: Action) -> list[Line]:
        lines = [self._heading()]
        for row in range(self.rows):
            line = Line() if self._is_labelled else Line(fit(f"+{row} ", _MARGIN, True), "muted")
            origin = line.width
            for column, place in enumerate(range(row, len(self._cpus), self.rows)):
                is_chosen = place == scroller.row
                line.pad(origin + column * self._pitch)
                if self._is_labelled:
                    line.add(POINTER if is_chosen else " ", "bold")
                    number = f"{self._cpus[place]:>{self._digits}} "
                    line.add(number, "chosen bold" if is_chosen else "muted")
                elif is_chosen:  # its figures are in the table below
                    line.add(POINTER, "chosen bold")
                    continue
                line.extend(self._graphs[place])
            line.on_click = partial(self._click, scroller, on_open, row, origin)
            lines.append(line)
        return lines

    def _heading(self) -> Line:
        line = Line().with_roles("bar")
        if self._is_labelled:
            return line.add(" Each CPU over the time in view, and then its mean queue", "bold")
        line.add(" CPU", "bold")
        for column, cpu in enumerate(self._cpus[:: self.rows]):
            if column % -(-(self._digits + 1) // self._pitch) == 0:
                line.pad(_MARGIN + column * self._pitch).add(str(cpu), "bold")
        return line

    def _click(self, scroller: Scroller, on_open: Action, row: int, origin: int, x: int) -> None:
        place = max(x - origin, 0) // self._pitch * self.rows + row
        if place == scroller.row:
            on_open()
        else:
            scroller.go(place)


def _graphs(load: CpuLoad, cpus: list[int], cells: int) -> list[Line]:
    """So many cells of how busy each CPU was, and then one for its queue."""
    firsts, lines = np.arange(cells) * len(load.widths) // cells, []
    busy, idle, unused = (
        np.add.reduceat(table[cpus], firsts, axis=1).ravel()
        for table in (load.busy, load.idle, load.unused)
    )
    widths = np.tile(np.add.reduceat(load.widths, firsts), len(cpus))
    glyphs, roles = busy_cells(busy, idle, unused, widths)
    glyphs = [glyph.replace("█", "▇") for glyph in glyphs]  # or full CPUs would merge into a slab
    preempted, woken = (
        table[cpus].sum(axis=1) / load.span for table in (load.preempted, load.woken)
    )
    depths = np.floor(preempted + woken + 0.5).clip(0, len(_DEPTHS) - 1).astype(int).tolist()
    for place, state in enumerate(queue_states(preempted, woken)):
        own = slice(place * cells, (place + 1) * cells)
        line = Line().add_cells(glyphs[own], roles[own])
        lines.append(line.add(_DEPTHS[depths[place]], f"{State.NAMES[state]} bold"))
    return lines
