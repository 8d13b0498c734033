"""Columns that grow a row at a time."""

from array import array
from typing import Any

from perf_parsers.native import Allocate, in_memory, zeros

_LEAST_CAPACITY = 64
_COLUMN_NAMES: dict[type, list[str]] = {}


class Rows:
    """A subclass sets each column to `zeros(code)`. Growing leaves the old buffers untouched."""

    def __init__(self, allocate: Allocate = in_memory) -> None:
        self.count = 0
        self.capacity = 0
        self.allocate = allocate

    def add(self) -> int:
        """The number of a new row."""
        if self.count == self.capacity:
            self._grow()
        self.count += 1
        return self.count - 1

    def _grow(self) -> None:
        self.reserve(self.count + 1)

    def reserve(self, count: int) -> None:
        if count > self.capacity:
            self._take(self.columns(), max(count, 2 * self.capacity, _LEAST_CAPACITY))

    def resize(self, count: int) -> None:
        self.reserve(count)
        self.count = count

    def columns(self) -> dict[str, memoryview]:
        """The rows in use."""
        kind = type(self)
        if kind not in _COLUMN_NAMES:
            _COLUMN_NAMES[kind] = [n for n in dir(self) if hasattr(getattr(self, n), "itemsize")]
        return {name: memoryview(getattr(self, name))[: self.count] for name in _COLUMN_NAMES[kind]}

    def replace(self, columns: dict[str, Any]) -> None:
        """Its rows become copies of these."""
        self.count = len(next(iter(columns.values())))
        self._take(columns, self.count)

    def _take(self, columns: dict[str, Any], capacity: int) -> None:
        for name, values in columns.items():
            column = zeros(memoryview(getattr(self, name)).format, capacity, self.allocate)
            used = memoryview(values).cast("B")
            column.cast("B")[: len(used)] = used
            setattr(self, name, column)
        self.capacity = capacity


class Numbers(Rows):
    """A list."""

    def __init__(self, allocate: Allocate = in_memory) -> None:
        super().__init__(allocate)
        self.values = zeros("q")

    def append(self, value: int) -> None:
        if self.count == self.capacity:
            self._grow()
        self.values[self.count] = value
        self.count += 1

    @classmethod
    def of(cls, values: list[int]) -> "Numbers":
        numbers = cls()
        numbers.replace({"values": array("q", values)})
        return numbers

    def view(self) -> memoryview:
        return memoryview(self.values)[: self.count]

    def tolist(self) -> list[int]:
        return self.view().tolist()
