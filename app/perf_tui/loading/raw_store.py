"""Where each raw record lies, so that rarely needed fields are read only when asked for."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from perf_parsers.block import SLACK, Block
from perf_parsers.columns import Column
from perf_tui.sources.files import File

_LARGEST_RECORD = 1 << 16
_SPOOL_BYTES = 16 << 20


class _Extent(NamedTuple):
    address: int
    file: File
    offset: int


class RawStore:
    """Gives all records of a load addresses in one space, whichever file they are in."""

    def __init__(self, forgets: bool) -> None:
        self._extents: list[_Extent] = []
        self._end = 0
        self._forgets = forgets
        self._spool: File | None = None
        self._spooled = 0

    def keep(self, block: Block, home: File | None) -> int:
        """The address of the block's first byte. `home` is the file that has it, if one does."""
        address, offset = self._end, block.position
        if home is None or block.decompressed:
            # Small spools can be dropped one by one, as a window moves on.
            if self._spool is None or (self._forgets and self._spooled > _SPOOL_BYTES):
                self._spool, self._spooled = File.scratch(), 0
            home, offset = self._spool, self._spooled
            home.append(block.data.data[: block.length])
            self._spooled += block.length
        last = self._extents[-1] if self._extents else None
        if not (last and last.file is home and offset - last.offset == address - last.address):
            self._extents.append(_Extent(address, home, offset))
        self._end += block.length
        return address

    def forget_before(self, address: int) -> None:
        self._extents = self._extents[max(self._place(self._extents, address), 0) :]

    def read(self, addresses: Column, order: str) -> Block:
        """A record that is gone reads as zeros."""
        extents, by_address = self._extents, np.argsort(addresses)
        wanted = addresses[by_address]
        bases = np.array([extent.address for extent in extents], np.int64)
        places = bases.searchsorted(wanted, "right") - 1
        apart = (np.diff(wanted) > _LARGEST_RECORD) | (np.diff(places) != 0)
        cuts = [0, *(np.flatnonzero(apart) + 1).tolist(), len(wanted)] if len(wanted) else []
        pieces, starts, size = [], np.zeros(len(wanted), np.int64), 0
        for first, stop in zip(cuts, cuts[1:], strict=False):
            begin, span = int(wanted[first]), int(wanted[stop - 1] - wanted[first])
            data, length = b"", span + 8
            if places[first] >= 0:
                extent = extents[places[first]]
                offset = extent.offset + begin - extent.address
                last_size = extent.file.read_at(offset + span + 6, 2)
                length += int.from_bytes(last_size, "little" if order == "<" else "big")
                data = extent.file.read_at(offset, length)
                if len(data) < length:  # the file was truncated, and half a record is of no use
                    offsets = wanted[first:stop] - begin
                    data = data[: offsets[offsets <= len(data)].max()]
            pieces.append(data.ljust(length, b"\0"))
            starts[by_address[first:stop]] = wanted[first:stop] - begin + size
            size += length
        # The file may have changed since, so even a wrong size must stay inside the buffer.
        pieces.append(bytes(_LARGEST_RECORD + SLACK))
        return Block(np.frombuffer(b"".join(pieces), np.uint8), order, starts)

    @staticmethod
    def _place(extents: list[_Extent], address: int) -> int:
        return bisect_right(extents, address, key=lambda extent: extent.address) - 1
