"""A buffer of whole records, whose fields are read a column at a time."""

from dataclasses import dataclass, field

import numpy as np

from perf_parsers.columns import Column

# Bytes that a buffer keeps after its last record. A short record's fields are read along with
# the others' and dropped afterwards, and those reads must stay inside the buffer.
SLACK = 256


@dataclass(eq=False)
class Block:
    data: Column
    order: str
    starts: Column
    position: int = 0  # of `data` in its stream
    length: int = 0  # the bytes of `data` that the records cover
    decompressed: bool = False
    rounds: list[int] = field(default_factory=list)  # where in `data` a round ended
    long_sizes: dict[int, int] = field(default_factory=dict)  # by start, where no u16 holds it

    def __post_init__(self) -> None:
        heads = self.read("u8", self.starts)
        if self.order == "<":
            self.types = heads.view("<u4")[::2]
            self.misc, self.sizes = heads.view("<u2")[2::4], heads.view("<u2")[3::4]
        else:
            self.types = (heads >> np.uint64(32)).astype(np.uint32)
            self.misc = (heads >> np.uint64(16)).astype(np.uint16)
            self.sizes = heads.astype(np.uint16)

    def read(self, code: str, positions: Column, offset: int = 0) -> Column:
        """The numbers of one numpy type that lie `offset` bytes after each position."""
        dtype = np.dtype(self.order + code)
        count = len(self.data) - offset - dtype.itemsize + 1
        if count <= 0:
            return np.zeros(len(positions), code)
        # With a stride of one byte, a field need not be aligned.
        values: Column = np.ndarray((count,), dtype, self.data, offset, (1,))[positions]
        return values if dtype.isnative else values.astype(code)

    def bytes_at(self, position: int, size: int) -> bytes:
        return self.data[position : position + size].tobytes()

    def record(self, row: int) -> bytes:
        start = int(self.starts[row])
        return self.bytes_at(start, self.long_sizes.get(start) or int(self.sizes[row]))
