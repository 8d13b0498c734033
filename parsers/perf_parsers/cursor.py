"""Checked, sequential reads of the small structures in headers and rare records."""

import struct
from functools import cache
from typing import Any

from perf_parsers.errors import FormatError

_compiled = cache(struct.Struct)


def text(raw: bytes) -> str:
    """Recorded text ends at its first NUL and need not be UTF-8."""
    return raw.partition(b"\0")[0].decode(errors="replace")


class Cursor:
    def __init__(self, data: bytes, order: str, what: str, position: int = 0) -> None:
        self.data = data
        self.order = order
        self.position = position
        self._what = what

    @property
    def remaining(self) -> int:
        return len(self.data) - self.position

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining:
            raise FormatError(f"{self._what} is cut short")
        self.position += size
        return self.data[self.position - size : self.position]

    def rest(self) -> bytes:
        return self.take(self.remaining)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        compiled, start = _compiled(self.order + layout), self.position
        if start + compiled.size > len(self.data):
            raise FormatError(f"{self._what} is cut short")
        self.position += compiled.size
        return compiled.unpack_from(self.data, start)

    def byte(self) -> int:
        if self.position >= len(self.data):
            raise FormatError(f"{self._what} is cut short")
        self.position += 1
        return self.data[self.position - 1]

    def u32(self) -> int:
        return int(self.unpack("I")[0])

    def u64(self) -> int:
        return int(self.unpack("Q")[0])

    def varint(self) -> int:
        """Seven bits a byte, the lowest first."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value & (1 << 64) - 1
        raise FormatError(f"{self._what} has a number of over 64 bits")

    def signed_varint(self) -> int:
        start = self.position
        value, bits = self.varint(), min(7 * (self.position - start), 64)
        return value - (value >> bits - 1 << bits)

    def u64s(self, count: int) -> tuple[int, ...]:
        raw = self.take(count * 8)
        return struct.unpack(f"{self.order}{count}Q", raw)

    def sized_text(self) -> str:
        return text(self.take(self.u32()))

    def terminated_text(self) -> str:
        return text(self.take(self.data.find(b"\0", self.position) + 1 - self.position))
