"""Puts settled intervals in the order of their threads, a column for each field."""

from ctypes import Array

from perf_parsers.native import Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers, Rows
from perf_tui.index.life_rows import IntervalRow
from perf_tui.index.lives import Lives


class Grouped(Rows):
    """See `segment.Intervals`. It is filled anew for each segment."""

    def __init__(self, allocate: Allocate, with_causes: bool) -> None:
        super().__init__(allocate)
        self._with_causes = with_causes
        self.start = zeros("q")
        self.length = zeros("q")
        self.state = zeros("b")
        self.edge = zeros("b")
        self.cpu = zeros("h")
        self.end_cpu = zeros("h")
        self.peer = zeros("i")
        self.stack = zeros("i")

    def fill(self, lives: Lives, threads: Numbers, bounds: Numbers) -> None:
        """`threads` gets those that have intervals, and `bounds` where each one's begin."""
        self.start_over(lives.settled.count)
        self.count, places, total = lives.settled.count, zeros("I", lives.count), 0
        with cython.nogil:
            for thread in range(lives.count):
                if lives.rows[thread].settled:
                    threads.append(thread)
                    bounds.append(total)
                    places[thread], total = total, total + lives.rows[thread].settled
            bounds.append(total)
            self._scatter(lives.settled.rows, lives.settled.thread[: self.count], places)

    def _scatter(self, rows: Array[IntervalRow], owners: memoryview, places: memoryview) -> None:
        """In locals, the columns' bounds need not be read again after each byte that is written."""
        starts, lengths, states, edges = self.start, self.length, self.state, self.edge
        cpus, end_cpus, peers, stacks = self.cpu, self.end_cpu, self.peer, self.stack
        for number in range(len(owners)):
            row, owner = cython.address(rows[number]), owners[number]
            place = places[owner]
            places[owner] = place + 1
            starts[place], lengths[place] = row.start, row.length
            states[place], edges[place] = row.state, row.edge
            cpus[place], end_cpus[place] = row.cpu, row.end_cpu
            if self._with_causes:
                peers[place], stacks[place] = row.peer, row.stack
