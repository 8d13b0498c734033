"""A segment's large tables, while its batch is folded. `segment` and the model describe them."""

from perf_parsers.native import Allocate, zeros
from perf_parsers.native.rows import Rows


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
