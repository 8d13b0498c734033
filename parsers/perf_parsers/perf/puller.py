"""Reads, frames and decodes a file without the interpreter lock, while no record needs Python.

Taking that lock back after each step would cost more than the step while another thread imports.
"""

from perf_parsers.model.ordering import Reorderer
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.perf.decoder import Decoder
from perf_parsers.perf.framing import Framer

if not cython.compiled:
    from perf_parsers.native.uncompiled import read_into

_SLICE_BYTES = 1 << 18  # so that it is still in the processor's cache when it is decoded
_BUFFER_BYTES = 1 << 22


class Puller:
    def __init__(self, byte_order: str, order: Reorderer, decoder: Decoder) -> None:
        self.buffer = buffer = zeros("B", _BUFFER_BYTES)
        self._order, self._decoder, self._bytes = order, decoder, buffer
        self._framer = Framer(byte_order)
        self._framer.use(buffer)

    def pull(self, descriptor: int, first: int, stop: int, events: int) -> int:
        """The records from `first` on, until `stop` or about so many events. Returns their end.

        The decoder has begun with `buffer`. A slice that is not plain is left to the caller.
        """
        offset, kept, address = first, 0, self._decoder.samples.base_address
        enough = self._order.added + events
        with cython.nogil:
            while offset < stop and self._order.added < enough:
                size = min(stop - offset, _BUFFER_BYTES - kept, _SLICE_BYTES)
                count = read_into(descriptor, self._bytes[kept : kept + size], offset)
                self._framer.frame(kept, kept + max(count, 0))
                if self._framer.end == kept or not self._framer.is_plain(kept + count):
                    break
                if address >= 0:
                    self._decoder.samples.base_address = address + offset - first - kept
                self._decoder.decode_records(
                    self._framer.starts.values[: self._framer.starts.count],
                    self._framer.rounds.values[: self._framer.rounds.count],
                )
                offset += self._framer.end - kept
                if self._decoder.rare.count:  # Python will read those in the buffer afterwards
                    kept = self._framer.end
        return offset
