"""Adds up a segment's intervals, one at a time."""

from typing import Any

from perf_parsers.limits import MAX_CPUS
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_tui.analysis.sched.sums import Sum
from perf_tui.index.states import Edge, State


class Cut:
    """What lies in the time after `first` up to `last`, on these CPUs or on all."""

    def __init__(self, first: int, last: int, cpus: tuple[int, ...]) -> None:
        self._first, self._last = first, last
        self._is_selected = zeros("b", MAX_CPUS + 1)  # by CPU plus one
        self._is_on_all = not cpus
        for cpu in cpus:
            if 0 <= cpu < MAX_CPUS:
                self._is_selected[cpu + 1] = True
        # Of the interval that it was last applied to.
        self.has_edge = self.has_interval = self.has_start = self.has_end = False
        self.length = self.waited = 0

    def use(self, starts: memoryview, cpus: memoryview, end_cpus: memoryview) -> None:
        self._starts, self._cpus, self._end_cpus = starts, cpus, end_cpus

    def apply(self, row: int, length: int, is_delay: bool) -> None:
        """A delay belongs to the CPU that ended it."""
        start, cpu = self._starts[row], self._cpus[row]
        end = start + length
        self.has_start, self.has_end = start > self._first, end <= self._last
        self.has_edge = self.has_start and start <= self._last and self._is_on(cpu)
        self.has_interval = (
            end > self._first
            and start <= self._last
            and self._is_on(self._end_cpus[row] if is_delay else cpu)
        )
        self.length = min(end, self._last) - max(start, self._first)
        self.waited = min(end, self._last) - start

    def _is_on(self, cpu: int) -> bool:
        return self._is_on_all or self._is_selected[cpu + 1] > 0


def add_up(
    bounds: memoryview,
    states: memoryview,
    edges: memoryview,
    lengths: memoryview,
    is_open: bool,
    cut: Cut | None,
    sums: memoryview,
) -> None:
    """`bounds` are those of each thread's rows. `sums` gets those of one after another."""
    with cython.nogil:
        for place in range(len(bounds) - 1):
            first, stop = bounds[place], bounds[place + 1]
            own = sums[place * Sum.WIDTH : (place + 1) * Sum.WIDTH]
            if cut is None:  # so that the compiler makes a loop without the cut
                _add_up_thread(first, stop, states, edges, lengths, is_open, cut, False, own)
            else:
                _add_up_thread(first, stop, states, edges, lengths, is_open, cut, True, own)


def _add_up_thread(
    first: int,
    stop: int,
    states: memoryview,
    edges: memoryview,
    lengths: memoryview,
    is_open: bool,
    cut: Any,
    is_cut: bool,
    sums: memoryview,
) -> None:
    worst, worst_row, last_switch = -1, -1, -1
    delays, delay_total, absences, was_off_cpu = 0, 0, 0, False
    for row in range(first, stop):
        state, edge, length = states[row], edges[row], lengths[row]
        is_waiting = state in (State.PREEMPTED, State.WOKEN)
        goes_on = was_off_cpu and edge == Edge.WAKE  # one absence with the sleep before
        was_off_cpu = state not in (State.RUNNING, State.UNKNOWN)
        if is_cut:
            cut.apply(row, length, is_waiting and not is_open)
        if not is_cut or cut.has_edge:
            sums[Sum.EDGES + edge] += 1
            last_switch = last_switch if edge in (Edge.WAKE, Edge.NONE) else row
        if not is_cut:
            sums[Sum.STATES + state] += length
            absences += was_off_cpu and not goes_on
        elif cut.has_interval:
            sums[Sum.STATES + state] += max(cut.length, 0)
            is_there = cut.has_start or cut.length > 0
            absences += was_off_cpu and is_there and not (goes_on and cut.has_start)
        else:
            continue
        if is_waiting and (is_open or (is_cut and not cut.has_end)):
            sums[Sum.OPEN_WAIT] = cut.waited if is_cut else length
        elif is_waiting:
            delays, delay_total = delays + 1, delay_total + length
            if length > worst:
                worst, worst_row = length, row
    sums[Sum.DELAYS], sums[Sum.DELAY_TOTAL], sums[Sum.ABSENCES] = delays, delay_total, absences
    sums[Sum.WORST_ROW], sums[Sum.LAST_SWITCH_ROW] = worst_row, last_switch
