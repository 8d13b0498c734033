"""Whole columns as text. Each value is worded once, however many rows have it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.model.details import Label
from perf_tui.present.units import DASH, duration, seconds, time_of_day

# A duration's digits change only at multiples of these, from each of the lengths on.
_STEP_FROM, _STEPS = (1000, 10**6, 10**9), np.array([1, 50, 50_000, 5_000_000])
_THREE_DIGITS = [f"{number:03d}" for number in range(1000)]


def labelled(values: Column) -> Label:
    return Label.by_example(values, values.item)


def worded(label: Label, word: Callable[[Any], str]) -> Label:
    return Label(list(map(word, label.values)), label.places)


def texts(label: Label) -> Column:
    return np.array(label.values, object).take(label.places)


def numbers(values: Column) -> list[str]:
    """A dash for a negative one."""
    return worded(labelled(values), lambda value: str(value) if value >= 0 else DASH).tolist()


def rounded(nanoseconds: Column) -> Label:
    """Few values, which `duration` words as it does the exact ones."""
    rest = nanoseconds % _STEPS[np.searchsorted(_STEP_FROM, nanoseconds, "right")]
    return labelled(nanoseconds - rest + (rest > 0))


def durations(nanoseconds: Column) -> list[str]:
    return worded(rounded(nanoseconds), duration).tolist()


def moments(times: Column, wall_clock_offset: int | None = None) -> list[str]:
    most, last = moment_parts(times, wall_clock_offset, 0)
    return list((texts(most) + texts(last)).tolist())


def moment_parts(times: Column, wall_clock_offset: int | None, width: int) -> tuple[Label, Label]:
    """Each up to its milliseconds, and its last three digits. A dash for a negative one.

    With an offset they are times of day. They are aligned right in so many cells.
    """
    shift = (wall_clock_offset or 0) % 10**9
    milliseconds, rest = np.divmod(np.where(times < 0, -1, times + shift), 10**6)

    def word(millisecond: int) -> str:
        if millisecond < 0:
            return DASH.rjust(width)
        time = millisecond * 10**6 - shift
        if wall_clock_offset is None:
            return seconds(time, 3).rjust(width - 3)
        return time_of_day(time, wall_clock_offset, 3).rjust(width - 3)

    last = Label([*_THREE_DIGITS, ""], np.where(times < 0, 1000, rest // 1000))
    return worded(labelled(milliseconds), word), last
