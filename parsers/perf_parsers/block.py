"""A buffer of whole records, whose fields are read a column at a time."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from perf_parsers.abi import Record
from perf_parsers.columns import Column

# Bytes that a buffer keeps after its last record. A short record's fields are read along with
# the others' and dropped afterwards, and those reads must stay inside the buffer.
SLACK = 256


@dataclass(eq=False, repr=False)
class Block:
    """It has a row for each of `starts`."""

    data: Column
    order: str
    starts: Column
    position: int = 0  # of `data` in its stream
    length: int = 0  # the bytes of `data` that the records cover
    decompressed: bool = False
    rounds: list[int] = field(default_factory=list)  # where in `data` a round ended
    long_sizes: dict[int, int] = field(default_factory=dict)  # by start, where no u16 holds it
    heads: Column | None = None  # each record's first word, where framing has it at hand

    def __post_init__(self) -> None:
        self.at_starts = Places.of(self, self.starts)
        heads = self.at_starts.read("u8") if self.heads is None else self.heads
        self.types = (heads if self.order == "<" else heads >> np.uint64(32)).astype(np.uint32)
        misc, size = (2, 3) if self.order == "<" else (1, 0)
        halves = heads.astype("<u8", copy=False).view("<u2")
        self.misc, self.sizes = halves[misc::4], halves[size::4].copy()
        self.others = (self.types != Record.SAMPLE).nonzero()[0]  # the rows that are no samples

    def read(self, code: str, positions: Column, offset: int = 0) -> Column:
        return Places.of(self, positions).read(code, offset)

    def bytes_at(self, position: int, size: int) -> bytes:
        return self.data[position : position + size].tobytes()

    def record(self, row: int) -> bytes:
        start = int(self.starts[row])
        return self.bytes_at(start, self.long_sizes.get(start) or int(self.sizes[row]))


class Places:
    """Positions in a block, at each of which fields can be read."""

    def __init__(self, data: Column, order: str, steps: Column, stride: int) -> None:
        self._data, self._order, self._steps, self._stride = data, order, steps, stride

    @classmethod
    def of(cls, block: Block, positions: Column) -> Self:
        # numpy gathers five times as fast from a view that it knows to be aligned.
        low_bits = int(np.bitwise_or.reduce(positions))
        shift = 3 if not low_bits % 8 else 2 if not low_bits % 4 else 0
        return cls(block.data, block.order, positions >> shift, 1 << shift)

    def __getitem__(self, rows: Column) -> "Places":
        return Places(self._data, self._order, self._steps.take(rows), self._stride)

    def read(self, code: str, offset: int = 0) -> Column:
        """The numbers of one numpy type that lie `offset` bytes after each position."""
        dtype = np.dtype(self._order + code)
        count = (len(self._data) - offset - dtype.itemsize) // self._stride + 1
        if count <= 0:
            return np.zeros(len(self._steps), code)
        view = np.ndarray((count,), dtype, self._data, offset, (self._stride,))
        values: Column = view.take(self._steps) if view.flags.carray else view[self._steps]
        return values if dtype.isnative else values.astype(code)
