"""Whole columns as text. Each value is worded once, however many rows have it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from perf_parsers.columns import Column, bounds_of
from perf_parsers.interning import group_rows
from perf_parsers.model.details import Label
from perf_tui.present.copying import append_pieces
from perf_tui.present.units import DASH, duration, time_of_day

# A duration's digits change only at multiples of these, from each of the lengths on.
_STEP_FROM, _STEPS = (1000, 10**6, 10**9), np.array([1, 50, 50_000, 5_000_000])
_THREE_DIGITS = [*(f"{number:03d}" for number in range(1000)), ""]


def labelled(values: Column) -> Label:
    places, firsts = group_rows(values)
    return Label(values[firsts].tolist(), places)


def worded(label: Label, word: Callable[[Any], str]) -> Label:
    return Label(list(map(word, label.values)), label.places)


def texts(label: Label) -> Column:
    return np.array(label.values, object).take(label.places)


def joined(count: int, parts: Iterable[tuple[Column | slice, Iterable[Label]]]) -> bytearray:
    """So many lines as UTF-8. Each part has some of their rows, and labels to add to those."""
    sizes, encoded = np.zeros(count, np.int64), []
    for rows, labels in parts:
        for label in labels:
            pieces = [text.encode(errors="backslashreplace") for text in label.values]
            lengths = np.fromiter(map(len, pieces), np.int64)
            places = label.places.astype(np.int64, copy=False)
            sizes[rows] += lengths.take(places)
            encoded.append((rows, b"".join(pieces), bounds_of(lengths), places))
    text, ends = bytearray(int(sizes.sum())), bounds_of(sizes)[:-1]
    for rows, whole, bounds, places in encoded:
        own = ends[rows]
        append_pieces(memoryview(whole), bounds.data, places.data, memoryview(text), own.data)
        ends[rows] = own
    return text


def numbers(values: Column) -> list[str]:
    """A dash for a negative one."""
    label = labelled(values.clip(-1))
    words = list(map(str, label.values))
    if -1 in label.values:
        words[label.values.index(-1)] = DASH
    return Label(words, label.places).tolist()


def rounded(nanoseconds: Column) -> Label:
    """Few values, which `duration` words as it does the exact ones."""
    rest = nanoseconds % _STEPS[np.searchsorted(_STEP_FROM, nanoseconds, "right")]
    return labelled(nanoseconds - rest + (rest > 0))


def durations(nanoseconds: Column) -> list[str]:
    return worded(rounded(nanoseconds), duration).tolist()


def moments(times: Column, wall_clock_offset: int | None = None) -> list[str]:
    parts = (texts(part).tolist() for part in moment_parts(times, wall_clock_offset, 0))
    return list(map("".join, zip(*parts, strict=True)))


def moment_parts(times: Column, wall_clock_offset: int | None, width: int) -> list[Label]:
    """Each one's seconds, milliseconds and microseconds. A dash for a negative one.

    With an offset they are times of day. They are aligned right in so many cells.
    """
    shift, is_missing = (wall_clock_offset or 0) % 10**9, times < 0
    whole, rest = np.divmod(np.where(is_missing, -1, times + shift), 10**9)

    def word(second: int) -> str:
        if second < 0:
            return DASH.rjust(width)
        if wall_clock_offset is None:
            return f"{second}.".rjust(width - 6)
        return f"{time_of_day(second * 10**9 - shift, wall_clock_offset, 0)}.".rjust(width - 6)

    digits = (np.where(is_missing, 1000, each) for each in np.divmod(rest // 1000, 1000))
    return [worded(labelled(whole), word), *(Label(_THREE_DIGITS, each) for each in digits)]
