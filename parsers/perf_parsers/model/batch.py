"""Events in time order, as columns. It is all that the index learns of what happened."""

from typing import Any

from perf_parsers.model.events import NO_SAMPLE
from perf_parsers.native import Allocate, in_memory, zeros
from perf_parsers.native.rows import Rows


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

    def copy_rows(self, source: "EventBatch", rows: memoryview) -> None:
        """It has to have the room."""
        self.count = len(rows)
        _take(source.time, rows, self.time)
        _take(source.kind, rows, self.kind)
        _take(source.remark, rows, self.remark)
        _take(source.cpu, rows, self.cpu)
        _take(source.tid, rows, self.tid)
        _take(source.other, rows, self.other)
        _take(source.value, rows, self.value)
        _take(source.priority_in, rows, self.priority_in)
        _take(source.priority_out, rows, self.priority_out)
        if self.with_samples:
            _take(source.event, rows, self.event)
            _take(source.has_callers, rows, self.has_callers)
            for to in range(len(rows)):
                if self.event[to] != NO_SAMPLE or self.has_callers[to]:
                    self._copy_sample(source, rows[to], to)

    def _copy_sample(self, source: "EventBatch", row: int, to: int) -> None:
        self.sampled_tid[to], self.sampled_cpu[to] = (
            source.sampled_tid[row],
            source.sampled_cpu[row],
        )
        self.stack[to], self.flags[to] = source.stack[row], source.flags[row]
        self.address[to] = source.address[row]


def _take(source: memoryview, rows: memoryview, target: memoryview) -> None:
    if len(rows) <= len(target):  # which lets the compiler drop their checks
        for to in range(len(rows)):
            target[to] = source[rows[to]]
