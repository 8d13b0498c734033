"""Stands in for the `cython` module, which is needed only to build."""

import os
import struct
from contextlib import nullcontext
from typing import TypeVar

_Row = TypeVar("_Row")

compiled = False
nogil = nullcontext()


def address(row: _Row) -> _Row:
    """A `Struct` that is taken from its array already refers to its place there."""
    return row


def prefetch(_: object) -> None:
    """Compiled, it has the processor fetch what is at an address, and does not wait for that."""


def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Compiled, it returns -1 for an error."""
    return os.preadv(descriptor, [buffer], offset)


def float_bits(value: int) -> int:
    """Those of the nearest 32-bit float."""
    return int.from_bytes(struct.pack("<f", value), "little")


def move_down(values: memoryview, row: int, to: int, count: int) -> None:
    values[to : to + count] = values[row : row + count]
