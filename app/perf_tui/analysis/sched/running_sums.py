"""The sums of a thread's intervals up to any row, from those kept at the start of each block."""

from perf_parsers.native import Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_tui.analysis.sched.sums import Figure
from perf_tui.index.states import Edge, State


class RunningSums:
    """A row of sums has each `Figure`."""

    def __init__(
        self,
        lengths: memoryview,
        states: memoryview,
        edges: memoryview,
        block: int,
        allocate: Allocate,
    ) -> None:
        self._lengths, self._states, self._edges, self._block = lengths, states, edges, block
        blocks = len(lengths) // self._block + 1
        self._before = zeros("q", (blocks + 1) * Figure.COUNT, allocate)
        self.longest_waits = zeros("q", blocks, allocate)  # by block
        with cython.nogil:
            self._add_blocks()

    def _add_blocks(self) -> None:
        for block in range(len(self.longest_waits)):
            stop = min((block + 1) * self._block, len(self._lengths))
            self.longest_waits[block] = self._add(block, stop, self._before, block + 1)

    def before(self, rows: memoryview) -> memoryview:
        """A row of sums for each."""
        sums = zeros("q", len(rows) * Figure.COUNT)
        for place in range(len(rows)):
            self._add(rows[place] // self._block, rows[place], sums, place)
        return memoryview(sums)

    def _add(self, block: int, stop: int, sums: memoryview, place: int) -> int:
        """Fills in those before row `stop` of this block. Returns its longest wait up to there."""
        at, longest = place * Figure.COUNT, 0
        for figure in range(Figure.COUNT):
            sums[at + figure] = self._before[block * Figure.COUNT + figure]
        for row in range(block * self._block, stop):
            length, state, edge = self._lengths[row], self._states[row], self._edges[row]
            sums[at + Figure.STATES + state] += length
            if state in (State.PREEMPTED, State.WOKEN):
                longest = max(longest, length)
            if edge in (Edge.SLEEP, Edge.BLOCK):
                sums[at + Figure.YIELDS] += 1
            elif edge == Edge.PREEMPT:
                sums[at + Figure.PREEMPTS] += 1
            elif edge == Edge.OUT:
                sums[at + Figure.OTHER_OUTS] += 1
        return longest
