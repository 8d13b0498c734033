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


def pack(column: memoryview, rows: Numbers, allocate: Allocate) -> Packed:
    """These rows of the column, in this order. Each branch is for one C type."""
    column, picked = memoryview(column), rows.view().cast("B").cast("Q")
    if not rows.count:
        return Packed(0, 0)
    if column.format == "q":
        longs = column
        return _pack(longs, picked, allocate)
    if column.format == "i":
        ints = column
        return _pack(ints, picked, allocate)
    if column.format == "h":
        shorts = column
        return _pack(shorts, picked, allocate)
    chars = column
    return _pack(chars, picked, allocate)


def _pack(values: memoryview, rows: memoryview, allocate: Allocate) -> Packed:
    low, high = _bounds(values, rows)
    count, spread = len(rows), int(high) - int(low)
    if not spread:
        return Packed(count, low)
    if spread < 1 << 8:
        chars, base = zeros("B", count, allocate), 0 if low >= 0 and high < 1 << 8 else low
        _subtract(values, rows, base, chars)
        return Packed(count, base, memoryview(chars))
    if spread < 1 << 16:
        shorts = zeros("H", count, allocate)
        _subtract(values, rows, low, shorts)
        return Packed(count, low, memoryview(shorts))
    if spread <= LOW_HALF:
        ints, base = zeros("I", count, allocate), 0 if low >= 0 and high <= LOW_HALF else low
        _subtract(values, rows, base, ints)
        return Packed(count, base, memoryview(ints))
    return _pack_wide(memoryview(values), rows, low, high, allocate)


def _pack_wide(
    values: memoryview, rows: memoryview, low: int, high: int, allocate: Allocate
) -> Packed:
    count, apart = len(rows), Numbers()
    if low > -_SAFE and high < _SAFE:
        base = max(values[rows[count // 2]] - (LOW_HALF >> 1), low)
        offsets = zeros("I", count, allocate)
        _subtract_or_list(values, rows, base, offsets, apart)
        if apart.count * _MOST_OUTLIERS <= count:
            packed = Packed(count, base, memoryview(offsets))
            packed.outlier_rows = Numbers.of(apart.tolist()).view()
            packed.outliers = Numbers.of([values[rows[place]] for place in apart.tolist()]).view()
            return packed
    plain = zeros("q", count, allocate)
    base = 0
    _subtract(values, rows, base, plain)
    return Packed(count, 0, memoryview(plain))


def _bounds(values: memoryview, rows: memoryview) -> tuple[int, int]:
    low = high = values[rows[0]]
    with cython.nogil:
        if len(rows) == len(values):  # all of them, which is quicker in their own order
            for row in range(len(values)):
                low, high = min(low, values[row]), max(high, values[row])
        else:
            for place in range(len(rows)):
                low, high = min(low, values[rows[place]]), max(high, values[rows[place]])
    return low, high


def _subtract(values: memoryview, rows: memoryview, base: int, offsets: memoryview) -> None:
    if len(offsets) == len(rows):  # which lets the compiler drop their checks
        with cython.nogil:
            for place in range(len(rows)):
                offsets[place] = values[rows[place]] - base


def _subtract_or_list(
    values: memoryview, rows: memoryview, base: int, offsets: memoryview, apart: Numbers
) -> None:
    with cython.nogil:
        for place in range(len(rows)):
            offset = values[rows[place]] - base
            if not 0 <= offset < LOW_HALF:
                offset = LOW_HALF
                apart.append(place)
            offsets[place] = offset
