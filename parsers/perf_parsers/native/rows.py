"""Columns that grow a row at a time."""

from array import array
from typing import Any

from perf_parsers.native import Allocate, in_memory, zeros
from perf_parsers.native.structs import Struct, fields_of, structs

_LEAST_CAPACITY = 64
_COLUMN_NAMES: dict[type, list[str]] = {}


class Rows:
    """A subclass sets each column to `zeros(code)`. Growing leaves the old buffers untouched."""

    def __init__(self, allocate: Allocate = in_memory, **kinds: type[Struct]) -> None:
        """`kinds` are those of the columns that are `structs`."""
        self.count = 0
        self.capacity = 0
        self.allocate = allocate
        self._kinds = kinds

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
            self._take(self.buffers(), max(count, 2 * self.capacity, _LEAST_CAPACITY))

    def resize(self, count: int) -> None:
        self.reserve(count)
        self.count = count

    def start_over(self, room: int) -> None:
        """With no rows. Growing costs fresh pages and room does not, so it takes plenty."""
        self.count = 0
        if room > self.capacity:
            self.reserve(2 * room)

    def buffers(self) -> dict[str, memoryview]:
        """The rows in use."""
        own = type(self)
        if own not in _COLUMN_NAMES:
            plain = [name for name in dir(self) if hasattr(getattr(self, name), "itemsize")]
            _COLUMN_NAMES[own] = sorted({*plain, *self._kinds})
        return {name: memoryview(getattr(self, name))[: self.count] for name in _COLUMN_NAMES[own]}

    def columns(self) -> dict[str, memoryview]:
        """The same, with each field of a struct as a column."""
        columns = self.buffers()
        for name, kind in self._kinds.items():
            columns |= fields_of(kind, columns.pop(name))
        return columns

    def replace(self, columns: dict[str, Any]) -> None:
        """Its rows become copies of these."""
        self.count = len(next(iter(columns.values())))
        self._take(columns, self.count)

    def _take(self, columns: dict[str, Any], capacity: int) -> None:
        for name, values in columns.items():
            column: Any
            if name in self._kinds:
                column = structs(self._kinds[name], capacity, self.allocate)
            else:
                column = zeros(memoryview(getattr(self, name)).format, capacity, self.allocate)
            used = memoryview(values).cast("B")
            memoryview(column).cast("B")[: len(used)] = used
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
