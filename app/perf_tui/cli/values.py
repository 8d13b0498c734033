"""The values of options. Each raises `ValueError` with a message for the user."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perf_tui.families.custom import SpanRule
from perf_tui.present.units import parse_duration, parse_size


class TimeRange(NamedTuple):
    start: float | None
    end: float | None
    is_percent: bool = False  # else nanoseconds


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


def numbers(text: str) -> tuple[int, ...]:
    found: list[int] = []
    for part in filter(None, text.replace(" ", "").split(",")):
        match = re.fullmatch(r"(\d{1,8})(?:-(\d{1,8}))?", part)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < 1 << 16:
            raise ValueError(f"{text!r} is not a list such as 0,2,4-7")
        found += range(int(match[1]), int(match[2] or match[1]) + 1)
    if not found:
        raise ValueError("the list is empty")
    return tuple(found)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError(f"{text!r} is not a number from 1 up")
    return int(text)


def positive_duration(text: str) -> int:
    if not (nanoseconds := parse_duration(text)):
        raise ValueError("the time has to be above 0")
    return nanoseconds


def positive_size(text: str) -> int:
    if not (size := parse_size(text)):
        raise ValueError("the size has to be above 0")
    return size


def time_range(text: str) -> TimeRange:
    share = r"(\d+(?:\.\d+)?)%"
    if match := re.fullmatch(rf"{share}[-,]{share}", text):
        found = TimeRange(float(match[1]), float(match[2]), is_percent=True)
    elif match := re.fullmatch(rf"{share}/([1-9]\d*)", text):
        step, number = float(match[1]), int(match[2])
        found = TimeRange(step * (number - 1), step * number, is_percent=True)
    elif text.count(",") == 1:
        start, end = (parse_duration(part) if part.strip() else None for part in text.split(","))
        found = TimeRange(start, end)
    else:
        raise ValueError(f"{text!r} is not START,END in seconds, or a share such as 10%-20%")
    if found.start is not None and found.end is not None and found.end < found.start:
        raise ValueError("the range ends before it starts")
    return found


def among(*choices: str) -> Callable[[str], tuple[str, ...]]:
    def chosen(text: str) -> tuple[str, ...]:
        if unknown := [word for word in words(text) if word not in choices]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return words(text)

    return chosen


def span_rule(text: str) -> SpanRule:
    if not (match := re.fullmatch(r"([^=]+)=([^,]+),([^,]+)(?:,([\w|]+))?", text)):
        raise ValueError(f"{text!r} is not NAME=BEGIN,END or NAME=BEGIN,END,KEY")
    return SpanRule(*(part.strip() for part in match.groups("")))


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise ValueError(f"{text!r} is not a folder")
    return Path(text)


def readable_file(text: str) -> Path:
    try:
        if Path(text).is_file():
            Path(text).open("rb").close()
            return Path(text)
    except OSError as error:
        raise ValueError(f"{text!r}: {error.strerror}") from error
    raise ValueError(f"{text!r} is not a file")


def frequency(text: str) -> int:
    if text == "max":
        with suppress(OSError), open("/proc/sys/kernel/perf_event_max_sample_rate") as limit:
            text = limit.read().strip()
    return count(text)
