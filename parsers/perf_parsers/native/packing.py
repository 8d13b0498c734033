"""Stores a column in as few bytes as the spread of its values needs."""

from typing import Any

from perf_parsers.native import LOW_HALF, Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers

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


def picked(column: memoryview, rows: Numbers, scratch: Numbers) -> memoryview:
    """These rows of the column, in the scratch's buffer. Each branch is for one C type."""
    scratch.start_over(rows.count)
    code: Any = column.format
    values: memoryview = memoryview(scratch.values).cast("B").cast(code)[: rows.count]
    places = rows.view().cast("B").cast("Q")
    if column.format == "q":
        longs, picked_longs = column, values
        _pick(longs, places, picked_longs)
    elif column.format == "i":
        ints, picked_ints = column, values
        _pick(ints, places, picked_ints)
    elif column.format == "h":
        shorts, picked_shorts = column, values
        _pick(shorts, places, picked_shorts)
    else:
        chars, picked_chars = column, values
        _pick(chars, places, picked_chars)
    return values


def _pick(column: memoryview, rows: memoryview, values: memoryview) -> None:
    if len(values) == len(rows):  # which lets the compiler drop their checks
        with cython.nogil:
            for place in range(len(rows)):
                values[place] = column[rows[place]]


def pack(column: memoryview, allocate: Allocate) -> Packed:
    if not len(column):
        return Packed(0, 0)
    if column.format == "q":
        longs = column
        return _pack(longs, allocate)
    if column.format == "i":
        ints = column
        return _pack(ints, allocate)
    if column.format == "h":
        shorts = column
        return _pack(shorts, allocate)
    chars = column
    return _pack(chars, allocate)


def _pack(values: memoryview, allocate: Allocate) -> Packed:
    low, high = _bounds(values)
    count, spread = len(values), int(high) - int(low)
    if not spread:
        return Packed(count, low)
    if spread < 1 << 8:
        chars, base = zeros("B", count, allocate), 0 if low >= 0 and high < 1 << 8 else low
        _subtract(values, base, chars)
        return Packed(count, base, memoryview(chars))
    if spread < 1 << 16:
        shorts = zeros("H", count, allocate)
        _subtract(values, low, shorts)
        return Packed(count, low, memoryview(shorts))
    if spread <= LOW_HALF:
        ints, base = zeros("I", count, allocate), 0 if low >= 0 and high <= LOW_HALF else low
        _subtract(values, base, ints)
        return Packed(count, base, memoryview(ints))
    return _pack_wide(memoryview(values), low, high, allocate)


def _pack_wide(values: memoryview, low: int, high: int, allocate: Allocate) -> Packed:
    count, apart = len(values), Numbers()
    if low > -_SAFE and high < _SAFE:
        base = max(values[count // 2] - (LOW_HALF >> 1), low)
        offsets = zeros("I", count, allocate)
        if _subtract_or_list(values, base, offsets, apart):
            packed = Packed(count, base, memoryview(offsets))
            packed.outlier_rows = Numbers.of(apart.tolist()).view()
            packed.outliers = Numbers.of([values[row] for row in apart.tolist()]).view()
            return packed
    plain = zeros("q", count, allocate)
    base = 0
    _subtract(values, base, plain)
    return Packed(count, 0, memoryview(plain))


def _bounds(values: memoryview) -> tuple[int, int]:
    low = high = values[0]
    with cython.nogil:
        for row in range(len(values)):
            low, high = min(low, values[row]), max(high, values[row])
    return low, high


def _subtract(values: memoryview, base: int, offsets: memoryview) -> None:
    if len(offsets) == len(values):
        with cython.nogil:
            for row in range(len(values)):
                offsets[row] = values[row] - base


def _subtract_or_list(values: memoryview, base: int, offsets: memoryview, apart: Numbers) -> bool:
    """False if too many do not fit."""
    most = len(values) // _MOST_OUTLIERS
    with cython.nogil:
        for row in range(len(values)):
            offset = values[row] - base
            if not 0 <= offset < LOW_HALF:
                offset = LOW_HALF
                apart.append(row)
                if apart.count > most:
                    break
            offsets[row] = offset
    return apart.count <= most
