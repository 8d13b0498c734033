"""Turns chunks of any size into blocks of whole records, through zstd where perf used it."""

import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from perf_parsers.errors import FormatError
from perf_parsers.limits import is_decompression_bomb
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers
from perf_parsers.perf.framing import Framer

_BLOCK_BYTES = 4 << 20
_ROUND_BYTES = 1 << 14


def zstd_module() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


class Block(NamedTuple):
    """Whole records. It holds only until more is written to its stream."""

    data: memoryview
    length: int  # the bytes of `data` that the records cover
    position: int  # of `data` in its stream
    is_decompressed: bool
    starts: memoryview  # of the kernel's records
    rounds: memoryview  # where a round ended
    own_records: list[bytes]  # perf's, which describe the recording

    def copy(self) -> "Block":
        data = memoryview(bytes(self.data[: self.length]) + bytes(-self.length % 8))
        starts, rounds = (memoryview(bytes(each)).cast("q") for each in (self.starts, self.rounds))
        return self._replace(data=data, starts=starts, rounds=rounds)


class _Buffer:
    """One reused buffer that always begins at a record."""

    def __init__(self, order: str, position: int, is_decompressed: bool) -> None:
        self.position = position
        self.filled = 0
        self.to_skip = 0
        self.framer = Framer(order)
        self._is_decompressed = is_decompressed
        self._data = zeros("B")
        self._consumed = 0

    def space(self, size: int) -> memoryview:
        tail = self._data[self._consumed : self._consumed + self.filled]
        if self.filled + size > len(self._data):
            self._data = zeros("B", (self.filled + size) // 4 * 8 + 8)
        elif not self._consumed:
            tail = tail[:0]
        self._data[: len(tail)] = tail
        self._consumed = 0
        return self._data[self.filled : self.filled + size]

    def wrote(self, size: int) -> None:
        if skipped := min(self.to_skip, size):
            self._data[: size - skipped] = self._data[skipped:size]
            self.to_skip -= skipped
            self.position += skipped
        self.filled += size - skipped

    def rest(self) -> bytes:
        return bytes(self._data[self._consumed : self._consumed + self.filled])

    def take_block(self) -> Block:
        self.space(0)
        data, framer = self._data, self.framer
        framer.use(data)
        framer.frame_all(self.filled)
        length = min(framer.end, self.filled)
        own = zip(framer.own_starts.tolist(), framer.own_sizes.tolist(), strict=True)
        block = Block(
            data=data,
            length=length,
            position=self.position,
            is_decompressed=self._is_decompressed,
            starts=framer.starts.view(),
            rounds=framer.rounds.view(),
            own_records=[bytes(data[start : start + size]) for start, size in own],
        )
        self.to_skip += framer.end - length
        self._consumed = length
        self.filled -= length
        self.position += length
        return block


class RecordStream:
    """The records of one file or pipe. Write into `space()`, then say how much with `wrote()`."""

    def __init__(self, order: str) -> None:
        self.pieces: Counter[int] = Counter()  # the compressed records, by type
        self.keeps_every_round = False
        self._order = order
        self._outer = _Buffer(order, 0, is_decompressed=False)
        self._inner = _Buffer(order, 0, is_decompressed=True)
        self._inner_rounds: list[int] = []
        self._zstd: Any = None
        self._packed = 0

    @property
    def position(self) -> int:
        """Where the first record that is not whole yet begins."""
        return self._outer.position

    @property
    def is_mid_record(self) -> bool:
        return bool(self._outer.filled or self._outer.to_skip or self._inner.filled)

    def go_on_at(self, position: int) -> None:
        """Where a file's records begin. perf keeps one zstd stream across rotated files."""
        self._outer = _Buffer(self._order, position, is_decompressed=False)

    def unread(self) -> bytes:
        return self._outer.rest()

    def forget_unread(self) -> int:
        """Drops the bytes after the last whole record, and returns where to read on."""
        self._outer.filled = 0
        return self.position

    @property
    def is_plain(self) -> bool:
        """Whether the records from `position` on are just the bytes that the file has there."""
        return not self._zstd and not self._outer.to_skip

    def pass_over(self, size: int) -> None:
        """So many bytes from `position` on have been decoded without it."""
        self._outer.position = self.forget_unread() + size

    def space(self, size: int) -> memoryview:
        return self._outer.space(size)

    def wrote(self, size: int) -> Iterator[Block]:
        """Yields all that is whole, and only then raises `FormatError` for damage."""
        self._outer.wrote(size)
        block, framer = self._outer.take_block(), self._outer.framer
        if framer.piece_starts.count or self._zstd:
            self.pieces[framer.piece_type] += framer.piece_starts.count
            yield block._replace(rounds=zeros("q"))
            yield from self._decompress(block, framer)
        else:
            yield block
        if framer.damage:
            raise FormatError(framer.damage, self.position)

    def _decompress(self, block: Block, framer: Framer) -> Iterator[Block]:
        """All pieces form one zstd stream, and a record can straddle two of them."""
        starts, sizes = framer.packed_starts.tolist(), framer.packed_sizes.tolist()
        pieces, data, ends = framer.piece_starts.tolist(), block.data, block.rounds.tolist()
        if not self.keeps_every_round:
            # A busy perf can end a round after every few events. Longer rounds are just as safe.
            ends[:-2] = {end // _ROUND_BYTES: end for end in ends[:-2]}.values()
        done = 0
        for place, stop in enumerate([*(bisect_left(pieces, end) for end in ends), len(pieces)]):
            pairs = zip(starts[done:stop], sizes[done:stop], strict=True)
            packed = b"".join([data[start : start + size] for start, size in pairs])
            try:
                for at in range(0, len(packed), _ROUND_BYTES):  # damage costs only its own part
                    yield from self._inflate(packed[at : at + _ROUND_BYTES])
            except (zstd_module().ZstdError, FormatError) as error:
                yield self._inner.take_block()
                bad = done + bisect_right(list(accumulate(sizes[done:stop])), at)
                problem = f"compressed data is damaged ({error})"
                raise FormatError(problem, block.position + pieces[bad]) from error
            if place < len(ends):
                self._inner_rounds.append(self._inner.filled)
            done = stop
        yield from self._inner_block()

    def _inflate(self, packed: bytes) -> Iterator[Block]:
        self._packed += len(packed)
        while packed or (self._zstd and not self._zstd.needs_input and not self._zstd.eof):
            if self._zstd is None or self._zstd.eof:
                self._zstd = zstd_module().ZstdDecompressor()
            plain = self._zstd.decompress(packed, _BLOCK_BYTES // 8)
            packed = self._zstd.unused_data if self._zstd.eof else b""
            self._inner.space(len(plain))[:] = plain
            self._inner.wrote(len(plain))
            if is_decompression_bomb(self._packed, self._inner.position + self._inner.filled):
                raise FormatError("it expands past the limit")
            if self._inner.filled >= _BLOCK_BYTES:
                yield from self._inner_block()

    def _inner_block(self) -> Iterator[Block]:
        rounds, self._inner_rounds = Numbers.of(self._inner_rounds), []
        yield self._inner.take_block()._replace(rounds=rounds.view())
        if damage := self._inner.framer.damage:
            raise FormatError(f"{damage} in the compressed data before byte {self.position}")
