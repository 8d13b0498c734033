"""Adds up a segment's intervals, one at a time."""

from typing import TYPE_CHECKING

from perf_parsers.limits import MAX_CPUS
from perf_parsers.native import zeros
from perf_tui.analysis.sched.sums import NO_SWITCH, Sum
from perf_tui.index.states import Edge, State

if TYPE_CHECKING:
    import cython
else:
    from perf_parsers.native import uncompiled as cython


class Summer:
    """For the time after `first` up to `last`, on these CPUs or on all."""

    def __init__(self, first: int, last: int, cpus: tuple[int, ...], is_open: bool) -> None:
        self._first, self._last, self._is_open = first, last, is_open
        self._is_on_all = not cpus
        self._is_selected = zeros("b", MAX_CPUS + 1)  # by CPU plus one
        for cpu in cpus:
            if 0 <= cpu < MAX_CPUS:
                self._is_selected[cpu + 1] = True
        self._worst = self._worst_end = self._last_cpu = 0

    def use(
        self,
        start: memoryview,
        length: memoryview,
        state: memoryview,
        edge: memoryview,
        cpu: memoryview,
        end_cpu: memoryview,
    ) -> None:
        self._start, self._length, self._state, self._edge = start, length, state, edge
        self._cpu, self._end_cpu = cpu, end_cpu

    def add_up(
        self,
        bounds: memoryview,
        sums: memoryview,
        worst: memoryview,
        worst_end: memoryview,
        last_cpu: memoryview,
    ) -> None:
        """`bounds` are those of each thread's rows. The others get a row for each thread."""
        self._sums = sums
        with cython.nogil:
            for place in range(len(bounds) - 1):
                self._worst, self._worst_end, self._last_cpu = -1, 0, NO_SWITCH
                was_off_cpu = False
                for row in range(bounds[place], bounds[place + 1]):
                    self._add(place, row, was_off_cpu)
                    was_off_cpu = self._state[row] not in (State.RUNNING, State.UNKNOWN)
                worst[place], worst_end[place] = self._worst, self._worst_end
                last_cpu[place] = self._last_cpu

    def _add(self, place: int, row: int, follows_absence: bool) -> None:
        start, state, edge, cpu = (
            self._start[row],
            self._state[row],
            self._edge[row],
            self._cpu[row],
        )
        end = start + self._length[row]
        begins_inside = self._first < start <= self._last
        if begins_inside and (self._is_on_all or self._is_selected[cpu + 1]):
            self._sums[place, Sum.EDGES + edge] += 1
            if edge not in (Edge.WAKE, Edge.NONE):
                self._last_cpu = cpu
        is_waiting = state in (State.PREEMPTED, State.WOKEN)
        if is_waiting and not self._is_open:  # it belongs to the CPU that ended it
            cpu = self._end_cpu[row]
        if self._is_on_all or self._is_selected[cpu + 1]:
            inside = max(min(end, self._last) - max(start, self._first), 0)
            self._sums[place, Sum.STATES + state] += inside
            goes_on = edge == Edge.WAKE and follows_absence and start > self._first
            if (
                state not in (State.RUNNING, State.UNKNOWN)
                and (inside or begins_inside)
                and not goes_on
            ):
                self._sums[place, Sum.ABSENCES] += 1
            if is_waiting and end > self._first and start <= self._last:
                self._add_wait(place, start, end)

    def _add_wait(self, place: int, start: int, end: int) -> None:
        if self._is_open or end > self._last:
            self._sums[place, Sum.OPEN_WAIT] = min(end, self._last) - start
        else:
            self._sums[place, Sum.DELAYS] += 1
            self._sums[place, Sum.DELAY_TOTAL] += end - start
            if end - start > self._worst:
                self._worst, self._worst_end = end - start, end
