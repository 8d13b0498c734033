"""Where each raw record lies, so that rarely needed fields are read only when asked for."""

from bisect import bisect_right
from typing import NamedTuple

from perf_parsers.perf.stream import Block
from perf_tui.sources.files import File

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
        if home is None or block.is_decompressed:
            # Small spools can be dropped one by one, as a window moves on.
            if self._spool is None or (self._forgets and self._spooled > _SPOOL_BYTES):
                self._spool, self._spooled = File.scratch(), 0
            home, offset = self._spool, self._spooled
            home.append(block.data[: block.length])
            self._spooled += block.length
        last = self._extents[-1] if self._extents else None
        if not (last and last.file is home and offset - last.offset == address - last.address):
            self._extents.append(_Extent(address, home, offset))
        self._end += block.length
        return address

    def forget_before(self, address: int) -> None:
        self._extents = self._extents[max(_place(self._extents, address), 0) :]

    def read_into(self, address: int, buffer: memoryview) -> int:
        """Returns where in the buffer a truncated file ends. What is forgotten is left as it is."""
        extents, end = self._extents, address + len(buffer)
        for place in range(max(_place(extents, address), 0), _place(extents, end - 1) + 1):
            extent = extents[place]
            first = max(address, extent.address)
            stop = min(end, extents[place + 1].address) if place + 1 < len(extents) else end
            part = buffer[first - address : stop - address]
            count = extent.file.read_into(part, extent.offset + first - extent.address)
            if count < len(part):
                return first - address + count
        return len(buffer)


def _place(extents: list[_Extent], address: int) -> int:
    return bisect_right(extents, address, key=lambda extent: extent.address) - 1
