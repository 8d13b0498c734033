"""Stores a column in as few bytes as the spread of its values needs."""

from typing import TYPE_CHECKING

from perf_parsers.native import LOW_HALF, Allocate, zeros
from perf_parsers.native.rows import Numbers

if TYPE_CHECKING:
    import cython
else:
    from perf_parsers.native import uncompiled as cython

_MOST_OUTLIERS = 8  # one in so many
_SAFE = 1 << 62  # no difference of smaller numbers overflows
_NONE = zeros("q")


class Packed:
    """Each value is `base` plus its offset; without offsets, all are `base`.

    A few long sleeps would widen a whole column of times, so values that do not fit are listed
    apart. Their offsets are the greatest that 32 bits hold.
    """

    __slots__ = ("base", "count", "offsets", "outlier_rows", "outliers")

    def __init__(self, count: int, base: int, offsets: memoryview | None = None) -> None:
        self.count = count
        self.base = base
        self.offsets = offsets
        self.outlier_rows = self.outliers = _NONE


class Packer:
    def __init__(self, allocate: Allocate) -> None:
        self._allocate = allocate
        self._scratch = Numbers()

    def pack(self, column: memoryview, rows: Numbers | None = None) -> Packed:
        """These rows of the column, in this order; or all. Each branch is for one C type."""
        column = memoryview(column)
        if not (len(column) if rows is None else rows.count):
            return Packed(0, 0)
        self._scratch.resize(0 if rows is None else rows.count)
        room = self._scratch.view().cast("B").cast(column.format)[: self._scratch.count]
        if column.format == "q":
            longs, long_room = column, room
            return _pack(self, longs, rows, long_room)
        if column.format == "i":
            ints, int_room = column, room
            return _pack(self, ints, rows, int_room)
        if column.format == "h":
            shorts, short_room = column, room
            return _pack(self, shorts, rows, short_room)
        chars, char_room = column, room
        return _pack(self, chars, rows, char_room)


def _pack(packer: Packer, values: memoryview, rows: Numbers | None, room: memoryview) -> Packed:
    is_all = rows is None or rows.count == len(values)
    low, high = _bounds(values) if is_all else (0, 1)
    if rows is not None and low != high:
        _take(values, rows.values, room)
        values = room
        low, high = (low, high) if is_all else _bounds(values)
    count, spread = len(values), int(high) - int(low)
    if not spread:
        return Packed(count, low)
    if spread < 1 << 8:
        chars, base = zeros("B", count, packer._allocate), 0 if low >= 0 and high < 1 << 8 else low
        _subtract(values, base, chars)
        return Packed(count, base, memoryview(chars))
    if spread < 1 << 16:
        shorts = zeros("H", count, packer._allocate)
        _subtract(values, low, shorts)
        return Packed(count, low, memoryview(shorts))
    if spread < LOW_HALF:
        ints = zeros("I", count, packer._allocate)
        _subtract(values, low, ints)
        return Packed(count, low, memoryview(ints))
    return _pack_wide(memoryview(values), low, high, packer._allocate)


def _pack_wide(values: memoryview, low: int, high: int, allocate: Allocate) -> Packed:
    count = len(values)
    if values.format == "q" and low > -_SAFE and high < _SAFE:
        base, apart = max(values[count // 2] - (LOW_HALF >> 1), low), Numbers()
        offsets = zeros("I", count, allocate)
        _subtract_or_list(values, base, offsets, apart)
        if apart.count * _MOST_OUTLIERS <= count:
            packed = Packed(count, base, offsets)
            packed.outlier_rows = Numbers.of(apart.tolist()).view()
            packed.outliers = Numbers.of([values[row] for row in apart.tolist()]).view()
            return packed
    plain = zeros(values.format, count, allocate)
    plain[:] = values
    return Packed(count, 0, plain)


def _bounds(values: memoryview) -> tuple[int, int]:
    low = high = values[0]
    with cython.nogil:
        for row in range(len(values)):
            low, high = min(low, values[row]), max(high, values[row])
    return low, high


def _take(values: memoryview, rows: memoryview, picked: memoryview) -> None:
    with cython.nogil:
        for place in range(len(picked)):
            picked[place] = values[rows[place]]


def _subtract(values: memoryview, base: int, offsets: memoryview) -> None:
    if len(offsets) == len(values):  # which lets the compiler drop the checks, and use vectors
        with cython.nogil:
            for row in range(len(values)):
                offsets[row] = values[row] - base


def _subtract_or_list(values: memoryview, base: int, offsets: memoryview, apart: Numbers) -> None:
    with cython.nogil:
        for row in range(len(values)):
            offset = values[row] - base
            if not 0 <= offset < LOW_HALF:
                offset = LOW_HALF
                apart.append(row)
            offsets[row] = offset
