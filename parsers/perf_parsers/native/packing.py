"""Stores a column in as few bytes as the spread of its values needs."""

from typing import Any

from perf_parsers.native import ALL_BITS, LOW_HALF, Allocate, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers

_MOST_OUTLIERS = 8  # one in so many
_SAFE = 1 << 62  # no difference of smaller numbers overflows
_OFFSET_CODES: dict[int, Any] = {1: "B", 2: "H", 4: "I", 8: "q"}
_EMPTY = {code: zeros(code) for code in "qihbIHB"}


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
        self.outlier_rows = self.outliers = _EMPTY["q"]


class _Packer:
    """Of one column. A table's are chained, so that it takes the interpreter lock only twice."""

    def __init__(self, column: memoryview, rest: "_Packer | None") -> None:
        self._rest, self._count, self._size = rest, len(column), column.itemsize
        self._longs, self._ints, self._shorts, self._chars = _by_type(column, "qihb")
        self.base = self.width = 0  # of an offset, in bytes
        self._apart = Numbers()

    def measure(self) -> None:
        if self._size == 8:
            self._measure_longs(self._longs)
        elif self._size == 4:
            self._measure(self._ints)
        elif self._size == 2:
            self._measure(self._shorts)
        else:
            self._measure(self._chars)
        if self._rest is not None:
            self._rest.measure()

    def _measure_longs(self, values: memoryview) -> None:
        """Exact bounds come last, as the processor cannot compare several longs at once."""
        low = high = values[0]
        for row in range(len(values)):
            low, high = low & values[row], high | values[row]
        if low >= 0 <= high and high - low <= LOW_HALF:
            self._fit(low, high)
        elif not (low >= 0 <= high and self._sets_few_apart(values, low)):
            self._measure(values)
            if self.width == 8 and not self._sets_few_apart(values, -_SAFE):
                self.base = 0

    def _measure(self, values: memoryview) -> None:
        low = high = values[0]
        for row in range(len(values)):
            low, high = min(low, values[row]), max(high, values[row])
        self._fit(low, high)

    def _fit(self, low: int, high: int) -> None:
        """Offsets from 0 need no unpacking."""
        spread = (high - low) & ALL_BITS
        self.width = 0 if not spread else 1 if spread < 1 << 8 else 2 if spread < 1 << 16 else 4
        if spread > LOW_HALF:
            self.width = 8
        is_from_zero = self.width in (1, 4) and low >= 0 and not high >> 8 * self.width
        self.base = 0 if is_from_zero else low

    def _sets_few_apart(self, values: memoryview, low: int) -> bool:
        """Whether nearly all lie within 32 bits around the middle one. It lists the others."""
        middle, most = values[len(values) // 2], len(values) // _MOST_OUTLIERS
        if not -_SAFE < middle < _SAFE:
            return False
        base = max(middle - (LOW_HALF >> 1), low)
        base = 0 if 0 <= middle <= LOW_HALF >> 1 and low >= 0 else base
        for row in range(len(values)):
            if not 0 <= (values[row] - base) & ALL_BITS < LOW_HALF:
                if self._apart.count == most:
                    self._apart.count = 0
                    return False
                self._apart.append(row)
        self.base, self.width = base, 4
        return True

    def place(self, room: memoryview) -> Packed:
        """Its offsets will be there once `fill` has run."""
        offsets = room.cast(_OFFSET_CODES.get(self.width, "B"))
        self._wide, self._halves, self._quarters, self._octets = _by_type(offsets, "qIHB")
        packed = Packed(self._count, self.base, offsets if self.width else None)
        if rows := self._apart.tolist():
            packed.outlier_rows = Numbers.of(rows).view()
            packed.outliers = Numbers.of([self._longs[row] for row in rows]).view()
        return packed

    def fill(self) -> None:
        if self._size == 8:
            self._fill(self._longs)
        elif self._size == 4:
            self._fill(self._ints)
        elif self._size == 2:
            self._fill(self._shorts)
        else:
            self._fill(self._chars)
        for place in range(self._apart.count):
            self._halves[self._apart.values[place]] = LOW_HALF
        if self._rest is not None:
            self._rest.fill()

    def _fill(self, values: memoryview) -> None:
        if self.width == 8:
            _subtract(values, 0, self._wide, -1)
        elif self.width == 4:
            _subtract(values, self.base, self._halves, LOW_HALF)
        elif self.width == 2:
            _subtract(values, self.base, self._quarters, -1)
        elif self.width == 1:
            _subtract(values, self.base, self._octets, -1)


def _subtract(values: memoryview, base: int, offsets: memoryview, mask: int) -> None:
    if len(offsets) == len(values):  # which lets the compiler drop their checks
        for row in range(len(values)):
            offsets[row] = values[row] - base & mask


def _by_type(column: memoryview, codes: str) -> list[memoryview]:
    """The column in the place of its own type, and empty ones in the others."""
    return [column if column.format == code else _EMPTY[code] for code in codes]


def pack(columns: dict[str, memoryview], allocate: Allocate) -> dict[str, Packed]:
    """Those of one table, into one buffer."""
    count = len(next(iter(columns.values())))
    if not count:
        return {name: Packed(0, 0) for name in columns}
    last, packers = None, {}
    for name, column in columns.items():
        last = packers[name] = _Packer(column, last)
    assert last
    with cython.nogil:
        last.measure()
    sizes = [count * packer.width for packer in packers.values()]
    room, packed = allocate(sum([size + -size % 8 for size in sizes])), {}
    for (name, packer), size in zip(packers.items(), sizes, strict=True):
        packed[name], room = packer.place(room[:size]), room[size + -size % 8 :]
    with cython.nogil:
        last.fill()
    return packed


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
    if len(values) == len(rows):
        with cython.nogil:
            for place in range(len(rows)):
                values[place] = column[rows[place]]
