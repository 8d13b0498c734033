"""Records that are read back from the recording by their addresses."""

from collections.abc import Callable, Iterator

import numpy as np

from perf_parsers.columns import Column, arrays_of, split_by
from perf_parsers.cursor import Cursor
from perf_parsers.model.details import (
    Samples,
)
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description
from perf_parsers.perf.layout import Record
from perf_parsers.perf.places import Places

_LARGEST_RECORD = 1 << 16

# Fills a buffer with the bytes from an address on, and returns how many of them there still are.
ReadRaw = Callable[[int, memoryview], int]


def numbers_at(data: Column, order: str, code: str, places: Column) -> Column:
    view = np.ndarray((len(data) - 7,), np.dtype(order + code), data, 0, (1,))
    return view[places].astype(code, copy=False)


class Records:
    """Those at some addresses. One that is gone reads as zeros."""

    def __init__(self, description: Description, read_raw: ReadRaw, addresses: Column) -> None:
        self.order = description.order
        self.data, self.starts = self._read(read_raw, addresses)
        self.cursor = Record(self.order)
        self.cursor.describe(description.events)
        self.cursor.use(self.data.data)
        self.places = arrays_of(Places(self.cursor, self.starts.data))

    def _read(self, read_raw: ReadRaw, addresses: Column) -> tuple[Column, Column]:
        """Records that lie close together are read at once."""
        by_address = np.argsort(addresses, kind="stable")
        wanted = addresses[by_address]
        firsts = np.flatnonzero(np.diff(wanted, prepend=wanted[:1] - (1 << 40)) > _LARGEST_RECORD)
        stops = np.append(firsts[1:], len(wanted))[: len(firsts)]
        lengths, head = [], bytearray(8)
        for first, last in zip(wanted[firsts].tolist(), wanted[stops - 1].tolist(), strict=True):
            is_there = read_raw(last, memoryview(head)) == len(head)
            size = Cursor(bytes(head), self.order, "it").unpack("6xH")[0] * is_there
            lengths.append(last - first + max(size, len(head)))
        # The file may have changed since, so even a wrong size must stay inside the buffer.
        data = np.zeros((sum(lengths) + 8 * len(lengths) + 2 * _LARGEST_RECORD) // 8 * 8, np.uint8)
        starts, at = np.empty(len(wanted), np.int64), 0
        for first, stop, length in zip(firsts.tolist(), stops.tolist(), lengths, strict=True):
            offsets = wanted[first:stop] - wanted[first]
            got = read_raw(int(wanted[first]), data.data[at : at + length])
            if got < length:  # the file was truncated, and half a record is of no use
                data[at + offsets[offsets <= got].max() : at + length] = 0
            starts[by_address[first:stop]] = offsets + at
            at += length + -length % 8
        return data, starts

    def are_there(self, samples: Samples) -> Column:
        """A mask. The file may have changed since these rows were read from it."""
        types = np.where(samples.event >= 0, abi.PERF_RECORD_SAMPLE, -samples.event)
        return np.asarray(self.places["type"] == types)

    def numbers(self, code: str, places: Column) -> Column:
        return numbers_at(self.data, self.order, code, places)

    def bytes_at(self, start: int, end: int) -> bytes:
        return self.data[start:end].tobytes()

    def by_event(self) -> Iterator[tuple[int, Column]]:
        rows = np.flatnonzero(self.places["event"] >= 0)
        return split_by(self.places["event"][rows], rows)
