"""Events in time order. It is all that the index learns of what happened."""

from typing import Any

from perf_parsers.model.events import EventRow, ExtraRow
from perf_parsers.native import Allocate, in_memory
from perf_parsers.native.rows import Rows
from perf_parsers.native.structs import structs


class EventBatch(Rows):
    def __init__(self, allocate: Allocate = in_memory) -> None:
        super().__init__(allocate, events=EventRow, extras=ExtraRow)
        self.gaps: list[Any] = []  # the `Gap`s found since the batch before
        self.notes: dict[int, Any] = {}  # the `Note`s that rows refer to
        self.names: list[str] = []  # of threads; it is only ever appended to
        self.outline: Any = None  # the `Outline` of what had been read by then
        self.complete_until = 0  # no later batch has an event from before this
        self.events = structs(EventRow)
        self.extras = structs(ExtraRow)

    def time_at(self, row: int) -> int:
        return self.events[row].time
