"""Tables of parallel numpy columns, and the array idioms that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import Field, dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, Self, TypeAlias, cast, dataclass_transform

import numpy as np

Column: TypeAlias = np.ndarray[Any, np.dtype[Any]]


_EMPTY: dict[type, "Table"] = {}  # asked for many times for each block


def column(dtype: str, missing: int = 0) -> Column:
    """Declares a column of a `Table`, and its value in rows that were built without one."""
    return cast(Column, field(metadata={"dtype": np.dtype(dtype), "missing": missing}))


@dataclass_transform(frozen_default=True, field_specifiers=())
class Table:
    """Columns of equal length. Indexing picks rows, as it does in a single array."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        # Frozen for the type checker alone: each method that is generated slows every start.
        cls.__doc__ = cls.__doc__ or Table.__doc__
        dataclass(eq=False, repr=False)(cls)

    def __len__(self) -> int:
        return len(next(iter(self.__dict__.values())))

    def __getitem__(self, rows: slice | Column) -> Self:
        if isinstance(rows, slice):
            return type(self)(*[values[rows] for values in vars(self).values()])
        places = rows.nonzero()[0] if rows.dtype == bool else rows
        return type(self)(*[pick(values, places) for values in vars(self).values()])

    def __reduce__(self) -> tuple[Any, ...]:
        """numpy would spell a constant column out."""
        if not len(self):
            return type(self).build, ()
        columns = [each[:1].copy() if _is_constant(each) else each for each in vars(self).values()]
        return _restored, (type(self), len(self), columns)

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
        """Always a copy, but for constant columns."""
        by_column = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(_join, by_column))


def constant(value: int, dtype: str | np.dtype[Any], count: int) -> Column:
    """A read-only column of one value. It takes no memory, and tables keep it so."""
    values = np.ndarray((count,), dtype, np.array([value], dtype), 0, (0,))
    values.flags.writeable = False
    return values


def _restored(kind: type[Table], count: int, columns: list[Column]) -> Table:
    return kind(*(c if len(c) == count else constant(c[0], c.dtype, count) for c in columns))


def _is_constant(values: Column) -> bool:
    return values.strides == (0,) and len(values) > 1


def pick(values: Column, rows: Column) -> Column:
    if _is_constant(values):
        return constant(values[0], values.dtype, len(rows))
    return (
        values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]
    )  # take is quicker


def _join(pieces: Sequence[Column]) -> Column:
    longest = max(pieces, key=len)
    if _is_constant(longest):
        values = (piece[:1] if _is_constant(piece) else piece for piece in pieces)
        if all((each == longest[0]).all() for each in values):
            return constant(longest[0], longest.dtype, sum(map(len, pieces)))
    return np.concatenate(pieces)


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


def blend(mask: Column, chosen: Column | int, other: Column) -> Column:
    """`np.where` for integers. With no branch for each row it is several times as fast."""
    mixed: Column = other ^ chosen
    mixed *= mask
    mixed ^= other
    return mixed


def split_by(keys: Column, rows: Column) -> Iterator[tuple[int, Column]]:
    """Each distinct key, with those of `rows` that have it."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(run_starts(keys[order]))
    return zip(keys[order[starts]].tolist(), np.split(rows[order], starts[1:]), strict=False)


def stable_order(keys: Column, limit: int) -> Column:
    """Stable argsort of keys in `range(limit)`, 16 bits at a time, which numpy does by radix.

    Its quicksort is no faster, and on AMD's Zen 4 it takes five times as long.
    """
    if limit <= 1 << 16:
        return keys.astype(np.min_scalar_type(limit - 1), copy=False).argsort(kind="stable")
    shifts = range(16, (limit - 1).bit_length(), 16)
    return np.lexsort([digit.astype(np.uint16) for digit in (keys, *(keys >> n for n in shifts))])


def first_rows(keys: Column) -> Column:
    """The row in which each distinct key first stands. Keys are small, and not negative."""
    rows, first = np.arange(len(keys)), np.empty(int(keys.max(initial=0)) + 1, np.int64)
    first[keys[::-1]] = rows[::-1]
    return np.flatnonzero(first.take(keys) == rows)


def without_rows(columns: Sequence[Column], kept: Column) -> list[Column]:
    """Copying the stretches between a few dropped rows is far quicker than going by the mask."""
    dropped = (~kept).nonzero()[0]
    if len(dropped) * 1000 > len(kept):
        rows = kept.nonzero()[0]
        return [values.take(rows) for values in columns]
    stretches = [slice(a + 1, b) for a, b in pairwise([-1, *dropped.tolist(), len(kept)])]
    return [np.concatenate([values[stretch] for stretch in stretches]) for values in columns]


def translate(codes: Column, table: Column) -> Column:
    """`table[codes]` for bytes. numpy would first widen every code to 64 bits."""
    return np.frombuffer(bytearray(codes.data).translate(table.tobytes().ljust(256)), np.uint8)


def grown(values: Column, size: int, missing: int = 0) -> Column:
    """`values`, or a longer copy if it has fewer than `size` rows. Growth is amortised."""
    if len(values) >= size:
        return values
    longer = np.full((max(size, len(values) * 3 // 2), *values.shape[1:]), missing, values.dtype)
    longer[: len(values)] = values
    return longer
