"""The payload of `perf_tui:transfers`: when bytes arrived on sockets, were read and were written.

A sample for each would be most of a server's recording, so one sample holds many, compressed.
"""

from collections.abc import Iterator

import numpy as np

from perf_parsers.errors import FormatError
from perf_parsers.model.details import TRANSFER_KINDS, Transfers
from perf_parsers.perf.stream import zstd_module
from perf_parsers.perf.transfer_columns import MOST_ROWS, TransferColumns

RAW_BYTES = 32  # of `struct transfer`
_KIND_SHIFT = 28
_UNKNOWN_BYTES = (1 << _KIND_SHIFT) - 1
_PARTY = np.dtype([("socket", "<u8"), ("goroutine", "<u8"), ("tid", "<i8")])
_ROW_BYTES, _MOST_BYTES = 10, 60_000
_LEVEL = -1


class Packer:
    """The data has the first time, the three columns, and then the parties."""

    def __init__(self) -> None:
        self._columns, self._zstd = TransferColumns(), zstd_module().ZstdCompressor(_LEVEL)

    def packed(self, words: memoryview) -> Iterator[tuple[int, int, bytes]]:
        """For each sample: its time, its count and its data. `words` are as BPF wrote them."""
        own, most = self._columns, MOST_ROWS
        while len(words):
            count = own.fill(words[: 4 * most])
            columns = (memoryview(each)[:count] for each in (own.steps, own.whats, own.places))
            plain = b"".join([words[:1], *columns, memoryview(own.parties)[: 3 * own.party_count]])
            if len(data := self._zstd.compress(plain, self._zstd.FLUSH_FRAME)) > _MOST_BYTES:
                most = count // 2
            else:
                words = words[4 * count :]
                yield own.latest, count, data


def unpacked(count: int, data: bytes) -> Transfers:
    zstd, count = zstd_module(), min(max(count, 0), MOST_ROWS)
    try:
        plain = zstd.ZstdDecompressor().decompress(data, 8 + count * (_ROW_BYTES + _PARTY.itemsize))
        steps, whats, places = (
            np.frombuffer(plain, kind, count, 8 + count * at)
            for kind, at in (("<i4", 0), ("<u4", 4), ("<u2", 8))
        )
        times = steps.cumsum(dtype="i8") + np.frombuffer(plain, "<i8", 1)
        parties = np.frombuffer(plain, _PARTY, offset=8 + count * _ROW_BYTES)[places]
    except (zstd.ZstdError, ValueError, IndexError) as error:
        raise FormatError(f"socket events are damaged ({error})") from error
    kinds, sizes = (whats >> _KIND_SHIFT).clip(max=len(TRANSFER_KINDS) - 1), whats & _UNKNOWN_BYTES
    return Transfers.build(
        count,
        time=times,
        **{name: parties[name] for name in ("tid", "socket", "goroutine")},
        kind=kinds,
        size=np.where((kinds == 0) | (sizes == _UNKNOWN_BYTES), -1, sizes.astype("i8")),
    )
