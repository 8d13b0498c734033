"""Events in time order, as columns. It is all that the index learns of what happened."""

from typing import Any

from perf_parsers.model.events import NO_SAMPLE
from perf_parsers.native import Allocate, in_memory, zeros
from perf_parsers.native.rows import Rows

_ROWS_AT_ONCE = 1024


class EventBatch(Rows):
    """A row is an event of some `Kind`, or a sample, or both: a tracepoint is sampled too."""

    def __init__(self, with_samples: bool, allocate: Allocate = in_memory) -> None:
        super().__init__(allocate)
        self.with_samples = with_samples
        self.gaps: list[Any] = []  # the `Gap`s found since the batch before
        self.notes: dict[int, Any] = {}  # the `Note`s that rows refer to
        self.names: list[str] = []  # of threads; it is only ever appended to
        self.has_readings = False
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

        # These two are filled only in readings.
        self.role = zeros("b")
        self.label = zeros("q")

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
        for part in range((len(rows) + _ROWS_AT_ONCE - 1) // _ROWS_AT_ONCE):
            first = part * _ROWS_AT_ONCE
            self._copy_some(source, rows[first : first + _ROWS_AT_ONCE], first)

    def _copy_some(self, source: "EventBatch", rows: memoryview, to: int) -> None:
        is_stretch = _is_stretch(rows)
        _take(source.time, rows, is_stretch, self.time, to)
        _take(source.kind, rows, is_stretch, self.kind, to)
        _take(source.remark, rows, is_stretch, self.remark, to)
        _take(source.cpu, rows, is_stretch, self.cpu, to)
        _take(source.tid, rows, is_stretch, self.tid, to)
        _take(source.other, rows, is_stretch, self.other, to)
        _take(source.value, rows, is_stretch, self.value, to)
        _take(source.priority_in, rows, is_stretch, self.priority_in, to)
        _take(source.priority_out, rows, is_stretch, self.priority_out, to)
        if source.has_readings:
            _take(source.role, rows, is_stretch, self.role, to)
            _take(source.label, rows, is_stretch, self.label, to)
        if self.with_samples:
            _take(source.event, rows, is_stretch, self.event, to)
            _take(source.has_callers, rows, is_stretch, self.has_callers, to)
            for row in range(to, to + len(rows)):
                if self.event[row] != NO_SAMPLE or self.has_callers[row]:
                    self._copy_sample(source, rows[row - to], row)

    def _copy_sample(self, source: "EventBatch", row: int, to: int) -> None:
        self.sampled_tid[to], self.sampled_cpu[to] = (
            source.sampled_tid[row],
            source.sampled_cpu[row],
        )
        self.stack[to], self.flags[to] = source.stack[row], source.flags[row]
        self.address[to] = source.address[row]


def _is_stretch(rows: memoryview) -> bool:
    """Whether they follow one another, as where one CPU is busy and the others are not."""
    place = 1
    while place < len(rows) and rows[place] == rows[0] + place:
        place += 1
    return place == len(rows)


def _take(
    source: memoryview, rows: memoryview, is_stretch: bool, target: memoryview, to: int
) -> None:
    target = target[to : to + len(rows)]
    if is_stretch:
        target[:] = source[rows[0] : rows[0] + len(rows)]
    elif len(rows) <= len(target):  # which lets the compiler drop their checks
        for place in range(len(rows)):
            target[place] = source[rows[place]]
