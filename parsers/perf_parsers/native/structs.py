"""Rows whose fields lie together, so that one check of bounds covers them all.

The `.pxd` of a module that uses one declares the same fields, in the same order.
"""

import ctypes
from typing import Annotated, Any, TypeVar

from perf_parsers.native import Allocate, in_memory

Struct = ctypes.Structure
Int8 = Annotated[int, ctypes.c_int8]
Int16 = Annotated[int, ctypes.c_int16]
Int32 = Annotated[int, ctypes.c_int32]
Int64 = Annotated[int, ctypes.c_int64]

_Kind = TypeVar("_Kind", bound=type[Struct])
_Row = TypeVar("_Row", bound=Struct)
_CODES: dict[int, Any] = {1: "b", 2: "h", 4: "i", 8: "q"}


def laid_out(kind: _Kind) -> _Kind:
    """By its annotations. They must leave no padding, which ctypes would hide from Cython."""
    kind._fields_ = [(name, hint.__metadata__[0]) for name, hint in kind.__annotations__.items()]
    return kind


def structs(kind: type[_Row], count: int = 0, allocate: Allocate = in_memory) -> ctypes.Array[_Row]:
    """Like `zeros`."""
    return (kind * count).from_buffer(allocate(ctypes.sizeof(kind) * count))


def fields_of(kind: type[Struct], rows: memoryview) -> dict[str, memoryview]:
    """A column for each, which steps over the others."""
    octets, columns = rows.cast("B"), {}
    for name in kind.__annotations__:
        offset, size = getattr(kind, name).offset, getattr(kind, name).size
        columns[name] = octets.cast(_CODES[size])[offset // size :: ctypes.sizeof(kind) // size]
    return columns
