"""Tables of parallel numpy columns, and the array idioms that they share."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, cast, dataclass_transform

import numpy as np

from perf_parsers.native import LOW_HALF, Allocate
from perf_parsers.native.packing import Packed
from perf_parsers.native.rows import Rows
from perf_parsers.quick_start import frozen_record

Column: TypeAlias = np.ndarray[Any, np.dtype[Any]]


_EMPTY: dict[type, "Table"] = {}


def column(dtype: str, missing: int = 0) -> Column:
    """Declares a column of a `Table`, and its value in rows that were built without one."""
    return cast(Column, field(metadata={"dtype": np.dtype(dtype), "missing": missing}))


@dataclass_transform(frozen_default=True, field_specifiers=())
class Table:
    """Columns of equal length. Indexing picks rows, as it does in a single array.

    One that is `stored` unpacks a column, and only its own rows of it, when that is first used.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        frozen_record(cls)

    @classmethod
    def stored(cls, packed: Mapping[str, Packed], rows: range | None = None) -> Self:
        """A column that is not there has its missing value."""
        table = cls.__new__(cls)
        if rows is None:
            rows = range(next(iter(packed.values())).count if packed else 0)
        vars(table)["_stored"] = packed, rows
        return table

    if not TYPE_CHECKING:  # or it would take any name for a column

        def __getattr__(self, name: str) -> Column:
            if name not in self.__dataclass_fields__:
                raise AttributeError(name)
            values = vars(self)[name] = self._unpack(name, vars(self)["_stored"][1])
            return values

    def _unpack(self, name: str, rows: range | Column) -> Column:
        declared = self.__dataclass_fields__[name].metadata
        packed = vars(self)["_stored"][0].get(name) or Packed(0, declared["missing"])
        return _unpacked(packed, declared["dtype"], rows)

    def columns(self) -> dict[str, Column]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def unwidened(self, name: str) -> Column:
        """A 64-bit column, but as 32 bits without a sign if it is stored so. That spares a copy."""
        own, rows = self._packed(name)
        if own and own.offsets and own.offsets.format == "I" and not own.base and not own.outliers:
            return np.asarray(own.offsets)[rows.start : rows.stop]
        return cast(Column, getattr(self, name))

    def take(self, name: str, rows: Column) -> Column:
        """Some rows of one column. They are not negative."""
        own = vars(self)
        if name in own:
            return cast(Column, own[name][rows])
        return self._unpack(
            name, rows + own["_stored"][1].start if own["_stored"][1].start else rows
        )

    def search(self, name: str, values: Sequence[int]) -> list[int]:
        """For each value, how many of an ascending column's are less. Few rows are unpacked."""
        own, rows = self._packed(name)
        if not own or not own.offsets or own.outliers:
            return list(getattr(self, name).searchsorted(values).tolist())
        offsets = own.offsets[rows.start : rows.stop]
        return [bisect_left(offsets, int(value) - own.base) for value in values]

    def between(self, name: str, low: int, stop: int) -> Self:
        """The rows in which an ascending column is from `low` up to, but without, `stop`."""
        first, after = self.search(name, [low, stop])
        return self[first : max(first, after)]

    def rows_from(self, name: str, least: int) -> Column:
        """Where a column has at least this value. It is quick if few rows do."""
        own, rows = self._packed(name)
        if not own or not own.offsets:
            return np.flatnonzero(getattr(self, name) >= least)
        offsets = np.asarray(own.offsets)[rows.start : rows.stop]
        kind = np.iinfo(offsets.dtype)  # an outlier's offset is the greatest
        found = np.flatnonzero(offsets >= max(min(least - own.base, kind.max), kind.min))
        return np.asarray(found[self.take(name, found) >= least])

    def _packed(self, name: str) -> tuple[Packed | None, range]:
        packed, rows = vars(self).get("_stored", ({}, range(0)))
        return packed.get(name), rows

    def __len__(self) -> int:
        first = next(iter(vars(self).values()))
        return len(first[1] if isinstance(first, tuple) else first)

    def __getitem__(self, rows: slice | Column) -> Self:
        stored = vars(self).get("_stored")
        if isinstance(rows, slice):
            if stored and rows.step is None:
                return self.stored(stored[0], stored[1][rows])
            return type(self)(*[values[rows] for values in self.columns().values()])
        places = rows.nonzero()[0] if rows.dtype == bool else rows
        if stored and places.min(initial=0) >= 0:
            return type(self)(*[self.take(name, places) for name in self.__dataclass_fields__])
        return type(self)(*[pick(values, places) for values in self.columns().values()])

    @classmethod
    def build(cls, count: int = 0, /, **given: Column | int) -> Self:
        if not count and not given and cls in _EMPTY:
            return cast(Self, _EMPTY[cls])
        columns = []
        for name, declared in cls.__dataclass_fields__.items():
            dtype = declared.metadata["dtype"]
            values = given.get(name, declared.metadata["missing"])
            if isinstance(values, np.ndarray):
                columns.append(values.astype(dtype, copy=False))
            else:
                columns.append(np.full(count, values, dtype))
        if not count and not given:
            _EMPTY[cls] = cls(*columns)
        return cls(*columns)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """May return one of the parts itself."""
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.build()
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Always a copy."""
        by_column = zip(*(part.columns().values() for part in parts), strict=True)
        return cls(*map(np.concatenate, by_column))

    @classmethod
    def joined_in(cls, allocate: Allocate, parts: Sequence[Self]) -> Self:
        """The same, in buffers that may lie in a file."""
        count, columns = sum(map(len, parts)), []
        for own in zip(*(part.columns().values() for part in parts), strict=True):
            dtype = np.result_type(*own)
            room = np.frombuffer(allocate(count * dtype.itemsize), dtype)
            columns.append(np.concatenate(own, out=room))
        return cls(*columns)


def _unpacked(packed: Packed, dtype: np.dtype[Any], rows: range | Column) -> Column:
    if packed.offsets is None:
        return np.full(len(rows), packed.base, dtype)
    offsets = np.asarray(packed.offsets)
    offsets = offsets[rows.start : rows.stop] if isinstance(rows, range) else offsets.take(rows)
    if not packed.base and offsets.itemsize == dtype.itemsize:
        return offsets.view(dtype)
    values: Column = np.add(offsets, packed.base, dtype=dtype, casting="unsafe")
    if packed.outliers:
        places, outliers = np.asarray(packed.outlier_rows), np.asarray(packed.outliers)
        if isinstance(rows, range):
            own = slice(*places.searchsorted([rows.start, rows.stop]))
            values[places[own] - rows.start] = outliers[own]
        else:
            hits = np.flatnonzero(offsets == LOW_HALF)
            values[hits] = outliers[places.searchsorted(rows[hits])]
    return values


def arrays_of(rows: Rows) -> dict[str, Column]:
    """Views, which can be written to."""
    return {name: np.asarray(values) for name, values in rows.columns().items()}


def pick(values: Column, rows: Column) -> Column:
    """`values[rows]`, but quicker where it can be."""
    return values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]


def bounds_of(lengths: Column) -> Column:
    """Where each of consecutive runs begins, and then where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def spans(starts: Column, lengths: Column, step: int = 1) -> Column:
    """`range(start, start + length * step, step)` for each pair, joined."""
    bounds = bounds_of(lengths)
    joined: Column = np.repeat(starts - bounds[:-1] * step, lengths)
    joined += np.arange(0, bounds[-1] * step, step)
    return joined


def overlaps(
    starts: Column, ends: Column, window_starts: Column, window_ends: Column
) -> tuple[Column, Column, Column]:
    """Cuts stretches to windows: each piece's row, start and end. Both lists are in order."""
    first = ends.searchsorted(window_starts, "right")
    counts = (starts.searchsorted(window_ends) - first).clip(0)
    rows = spans(first, counts)
    cut_starts = np.maximum(starts[rows], np.repeat(window_starts, counts))
    cut_ends = np.minimum(ends[rows], np.repeat(window_ends, counts))
    kept = cut_ends > cut_starts
    return rows[kept], cut_starts[kept], cut_ends[kept]


def run_starts(values: Column) -> Column:
    """A mask of the rows that differ from the row before."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def run_lasts(values: Column) -> Column:
    """The rows that differ from the row after."""
    last = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=last[:-1])
    return last.nonzero()[0]


def distinct(values: Column) -> Column:
    """`np.unique`, which would first import all of `numpy.ma`."""
    values = np.sort(values)
    return np.asarray(values[run_starts(values)])


def shifted(values: Column, by: int) -> Column:
    """For each row, the value so many rows later; 0 beyond either end."""
    moved = np.zeros_like(values)
    if by > 0:
        moved[:-by] = values[by:]
    else:
        moved[-by:] = values[:by]
    return moved


def split_by(keys: Column, rows: Column) -> Iterator[tuple[int, Column]]:
    """Each distinct key, with those of `rows` that have it."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(run_starts(keys[order]))
    parts = map(rows[order].__getitem__, map(slice, starts.tolist(), [*starts[1:].tolist(), None]))
    return zip(keys[order[starts]].tolist(), parts, strict=True)


def stable_order(keys: Column, limit: int) -> Column:
    """Stable argsort of keys in `range(limit)`, 16 bits at a time, which numpy does by radix.

    Its quicksort is no faster, and on AMD's Zen 4 it takes five times as long.
    """
    if limit <= 1 << 16:
        return keys.astype(np.min_scalar_type(limit - 1), copy=False).argsort(kind="stable")
    shifts = range(16, (limit - 1).bit_length(), 16)
    return np.lexsort([digit.astype(np.uint16) for digit in (keys, *(keys >> n for n in shifts))])
