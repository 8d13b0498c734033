"""Turns chunks of any size into blocks of whole records, through zstd where perf used it."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from perf_parsers.abi import Record
from perf_parsers.block import SLACK, Block
from perf_parsers.columns import Column, run_starts
from perf_parsers.errors import FormatError
from perf_parsers.framing import Framer
from perf_parsers.limits import is_decompression_bomb

BLOCK_BYTES = 4 << 20
_ROUND_BYTES = 1 << 14


def zstd_module() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def is_compressed(types: Column) -> Column:
    return np.asarray((types == Record.COMPRESSED) | (types == Record.COMPRESSED2))


class _Buffer:
    """One reused buffer that always begins at a record. A block is valid until the next write."""

    def __init__(self, order: str, position: int, decompressed: bool) -> None:
        self.position = position
        self.filled = 0
        self.to_skip = 0
        self._order = order
        self._decompressed = decompressed
        self._framer = Framer(order)
        self._data: Column = np.zeros(SLACK, np.uint8)
        self._consumed = 0

    def space(self, size: int) -> memoryview:
        tail = self._data[self._consumed : self._consumed + self.filled]
        if self.filled + size + SLACK > len(self._data):
            self._data = np.empty((self.filled + size) * 3 // 2 + SLACK, np.uint8)
        elif not self._consumed:
            tail = tail[:0]
        self._data[: len(tail)] = tail
        self._consumed = 0
        return self._data.data[self.filled : self.filled + size]

    def wrote(self, size: int) -> None:
        if skipped := min(self.to_skip, size):
            self._data[: size - skipped] = self._data[skipped:size]
            self.to_skip -= skipped
            self.position += skipped
        self.filled += size - skipped

    def rest(self) -> bytes:
        return self._data[self._consumed : self._consumed + self.filled].tobytes()

    def take_block(self) -> tuple[Block, str]:
        self.space(0)
        frames = self._framer.frame(self._data, self.filled)
        length = min(frames.end, self.filled)
        block = Block(
            self._data,
            self._order,
            frames.starts,
            self.position,
            length,
            self._decompressed,
            frames.rounds,
            frames.long_sizes,
            frames.heads,
        )
        self.to_skip += frames.end - length
        self._consumed = length
        self.filled -= length
        self.position += length
        return block, frames.damage


class RecordStream:
    """The records of one file or pipe. Write into `space()`, then say how much with `wrote()`."""

    def __init__(self, order: str) -> None:
        self._order = order
        self._outer = _Buffer(order, 0, decompressed=False)
        self._inner = _Buffer(order, 0, decompressed=True)
        self._inner_rounds: list[int] = []
        self._zstd: Any = None
        self._packed = 0
        self.keeps_every_round = False

    @property
    def position(self) -> int:
        """Where the first record that is not whole yet begins."""
        return self._outer.position

    @property
    def is_mid_record(self) -> bool:
        return bool(self._outer.filled or self._outer.to_skip or self._inner.filled)

    def go_on_at(self, position: int) -> None:
        """Where a file's records begin. perf keeps one zstd stream across rotated files."""
        self._outer = _Buffer(self._order, position, decompressed=False)

    def unread(self) -> bytes:
        return self._outer.rest()

    def forget_unread(self) -> int:
        """Drops the bytes after the last whole record, and returns where to read on."""
        self._outer.filled = 0
        return self.position

    def space(self, size: int) -> memoryview:
        return self._outer.space(size)

    def wrote(self, size: int) -> Iterator[Block]:
        """Yields all that is whole, and only then raises `FormatError` for damage."""
        self._outer.wrote(size)
        block, damage = self._outer.take_block()
        pieces = block.others
        if len(pieces):
            pieces = pieces[is_compressed(block.types[pieces])]
        if len(pieces) or self._zstd:
            rounds, block.rounds = block.rounds, []
            yield block
            yield from self._decompress(block, pieces, rounds)
        else:
            yield block
        if damage:
            raise FormatError(damage, self.position)

    def _decompress(self, block: Block, pieces: Column, rounds: list[int]) -> Iterator[Block]:
        """All pieces form one zstd stream, and a record can straddle two of them."""
        starts, sizes = block.starts[pieces] + 8, block.sizes[pieces].astype(np.int64) - 8
        padded = np.flatnonzero(block.types[pieces] == Record.COMPRESSED2)
        room = (sizes[padded] - 8).clip(0)
        sizes[padded] = block.read("i8", starts[padded]).clip(0, room)
        starts[padded] += 8
        # A busy perf can end a round after every few events. Longer rounds are just as safe.
        ends = np.array(rounds, np.int64)
        if not self.keeps_every_round:
            ends = np.append(ends[:-2][run_starts(ends[:-2] // _ROUND_BYTES)], ends[-2:])
        done, data = 0, block.data.data
        for place, stop in enumerate([*starts.searchsorted(ends).tolist(), len(starts)]):
            pairs = zip(starts[done:stop].tolist(), sizes[done:stop].tolist(), strict=True)
            packed = b"".join([data[start : start + size] for start, size in pairs])
            try:
                for at in range(0, len(packed), _ROUND_BYTES):  # damage costs only its own part
                    yield from self._inflate(packed[at : at + _ROUND_BYTES])
            except (zstd_module().ZstdError, FormatError) as error:
                yield self._inner.take_block()[0]
                bad = done + int(np.cumsum(sizes[done:stop]).searchsorted(at, "right"))
                problem = f"compressed data is damaged ({error})"
                raise FormatError(
                    problem, block.position + int(block.starts[pieces[bad]])
                ) from error
            if place < len(ends):
                self._inner_rounds.append(self._inner.filled)
            done = stop
        yield from self._inner_block()

    def _inflate(self, packed: bytes) -> Iterator[Block]:
        self._packed += len(packed)
        while packed or (self._zstd and not self._zstd.needs_input and not self._zstd.eof):
            if self._zstd is None or self._zstd.eof:
                self._zstd = zstd_module().ZstdDecompressor()
            plain = self._zstd.decompress(packed, BLOCK_BYTES // 8)
            packed = self._zstd.unused_data if self._zstd.eof else b""
            self._inner.space(len(plain))[:] = plain
            self._inner.wrote(len(plain))
            if is_decompression_bomb(self._packed, self._inner.position + self._inner.filled):
                raise FormatError("it expands past the limit")
            if self._inner.filled >= BLOCK_BYTES:
                yield from self._inner_block()

    def _inner_block(self) -> Iterator[Block]:
        block, damage = self._inner.take_block()
        block.rounds, self._inner_rounds = self._inner_rounds, []
        yield block
        if damage:
            raise FormatError(f"{damage} in the compressed data before byte {self.position}")
