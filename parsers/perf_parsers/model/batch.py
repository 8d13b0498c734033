"""Events in time order, as columns. It is all that the index learns of what happened."""

from typing import Any

from perf_parsers.native import Allocate, in_memory, zeros
from perf_parsers.native.rows import Numbers, Rows


class EventBatch(Rows):
    """A row is an event of some `Kind`, or a sample, or both: a tracepoint is sampled too."""

    def __init__(self, with_samples: bool, allocate: Allocate = in_memory) -> None:
        super().__init__(allocate)
        self.with_samples = with_samples
        self.gaps: list[Any] = []  # the `Gap`s found since the batch before
        self.notes: dict[int, Any] = {}  # the `Note`s that rows refer to
        self.names: list[str] = []  # of threads; it is only ever appended to
        self.complete_until = 0  # no later batch has an event from before this

        self.time = zeros("q")
        self.kind = zeros("b")
        self.remark = zeros("b")
        self.cpu = zeros("h")
        self.tid = zeros("i")
        self.other = zeros("i")
        self.value = zeros("q")  # for a sample, its period
        self.priority_in = zeros("b")
        self.priority_out = zeros("b")

        # These are filled only `with_samples`.
        self.event = zeros("h")  # or NO_SAMPLE; for a record that is only listed, minus its type
        self.sampled_tid = zeros("i")
        self.sampled_cpu = zeros("h")
        self.stack = zeros("i")
        self.has_callers = zeros("b")  # else the stack is only the instruction
        self.flags = zeros("b")
        self.address = zeros("q")  # of the raw record, or -1

    def copy_rows(self, source: "EventBatch", rows: Numbers) -> None:
        """It has to have the room."""
        self.count = rows.count
        _take(source.time, rows.values, self.time, self.count)
        _take(source.kind, rows.values, self.kind, self.count)
        _take(source.remark, rows.values, self.remark, self.count)
        _take(source.cpu, rows.values, self.cpu, self.count)
        _take(source.tid, rows.values, self.tid, self.count)
        _take(source.other, rows.values, self.other, self.count)
        _take(source.value, rows.values, self.value, self.count)
        _take(source.priority_in, rows.values, self.priority_in, self.count)
        _take(source.priority_out, rows.values, self.priority_out, self.count)
        if self.with_samples:
            _take(source.event, rows.values, self.event, self.count)
            _take(source.sampled_tid, rows.values, self.sampled_tid, self.count)
            _take(source.sampled_cpu, rows.values, self.sampled_cpu, self.count)
            _take(source.stack, rows.values, self.stack, self.count)
            _take(source.has_callers, rows.values, self.has_callers, self.count)
            _take(source.flags, rows.values, self.flags, self.count)
            _take(source.address, rows.values, self.address, self.count)


def _take(source: memoryview, rows: memoryview, target: memoryview, count: int) -> None:
    for to in range(count):
        target[to] = source[rows[to]]
