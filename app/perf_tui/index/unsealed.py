"""A segment's large tables, while its batch is folded. `segment` and the model describe them."""

from perf_parsers.native import Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Rows

if not cython.compiled:
    from perf_parsers.native.uncompiled import move_down


class NewIntervals(Rows):
    """Each thread's are written to a stretch of their own, which they may not fill."""

    def __init__(self, allocate: Allocate, with_causes: bool) -> None:
        super().__init__(allocate)
        self.with_causes = with_causes
        self.start = zeros("q")
        self.length = zeros("q")
        self.state = zeros("b")
        self.edge = zeros("b")
        self.cpu = zeros("h")
        self.end_cpu = zeros("h")
        self.peer = zeros("i")
        self.stack = zeros("i")

    def keep(self, first: int, count: int) -> None:
        """These rows follow those that have been kept so far."""
        move_down(self.start, first, self.count, count)
        move_down(self.length, first, self.count, count)
        move_down(self.state, first, self.count, count)
        move_down(self.edge, first, self.count, count)
        move_down(self.cpu, first, self.count, count)
        move_down(self.end_cpu, first, self.count, count)
        if self.with_causes:
            move_down(self.peer, first, self.count, count)
            move_down(self.stack, first, self.count, count)
        self.count += count


class NewHandovers(Rows):
    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.time = zeros("q")
        self.cpu = zeros("h")
        self.thread = zeros("i")
        self.priority_in = zeros("b")
        self.priority_out = zeros("b")


class NewSamples(Rows):
    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.time = zeros("q")
        self.event = zeros("h")
        self.tid = zeros("i")
        self.subject = zeros("i")
        self.cpu = zeros("h")
        self.period = zeros("q")
        self.stack = zeros("i")
        self.flags = zeros("b")
        self.address = zeros("q")
