"""The stretch of time on screen, and the cursor in it. All time axes share one."""

import math
from dataclasses import dataclass

import numpy as np

from perf_parsers.columns import Column

# The more events a second, the less time a live view shows: more would be a blur, and costly.
_LIVE_SPANS_NS = {60_000: 3_000_000_000, 200_000: 1_000_000_000, math.inf: 300_000_000}
_LEAST_NS_PER_COLUMN = 10


@dataclass
class Viewport:
    first: int = 0  # of the recording
    last: int = 1
    start: int = 0
    span: int = 1
    cursor: int = 0
    columns: int = 64
    zoom: int | None = None  # the span that the user chose
    follows: bool = True  # the newest data, while the recording is live
    is_live: bool = False
    live_span: int = max(_LIVE_SPANS_NS.values())
    is_placed: bool = False  # whether the user has put the cursor somewhere

    def cover(self, first: int, last: int, is_live: bool, events_per_second: float) -> None:
        if self.follows and events_per_second:
            self.live_span = next(
                ns for most, ns in _LIVE_SPANS_NS.items() if events_per_second < most
            )
        self.first, self.last, self.is_live = first, max(last, first + 1), is_live
        self._settle()

    @property
    def end(self) -> int:
        return self.start + self.span

    @property
    def is_following(self) -> bool:
        return self.is_live and self.follows

    def edges(self) -> Column:
        return self.start + (np.arange(self.columns + 1) * (self.span / self.columns)).astype(
            np.int64
        )

    def column_of(self, time: int) -> int:
        """Below 0 or past the last column, for a time that is out of view."""
        return (
            self.columns - 1
            if time == self.end
            else (time - self.start) * self.columns // self.span
        )

    def columns_of(self, first: int, last: int) -> range:
        """Those in view that have some of this time."""
        return range(max(self.column_of(first), 0), min(self.column_of(last) + 1, self.columns))

    def point_at(self, time: int) -> None:
        """Puts the cursor there, and brings it into view."""
        self.cursor = min(max(time, self.first), self.last)
        if not self.start <= self.cursor <= self.end:
            self.start = self.cursor - self.span // 2
        self._settle()

    def place(self, time: int) -> None:
        """The same, as the user's own choice."""
        self.is_placed, self.follows = True, False
        self.point_at(time)

    def place_at_column(self, column: int) -> None:
        self.place(self.start + (2 * column + 1) * self.span // (2 * self.columns))

    def step(self, columns: int) -> None:
        distance = columns * max(self.span // self.columns, 1)
        if not self.start <= self.cursor + distance <= self.end:
            self.start += distance
        self.place(self.cursor + distance)

    def pan(self, screens: float) -> None:
        self.start += int(self.span * screens)
        self.place(self.cursor + int(self.span * screens))

    def scale(self, factor: float) -> None:
        """The cursor stays where it is on screen."""
        old, self.zoom = (
            self.span,
            max(int(self.span * factor), self.columns * _LEAST_NS_PER_COLUMN),
        )
        self.start = self.cursor - (self.cursor - self.start) * self.zoom // old
        self.is_placed |= not self.is_following
        self._settle()
        if self.span == self.last - self.first and not self.is_live:
            self.zoom = None

    def show(self, start: int, end: int) -> None:
        """With some room on both sides, and the cursor in the middle."""
        self.zoom = max((end - start) * 2, self.columns * _LEAST_NS_PER_COLUMN)
        self.span, self.start = self.zoom, (start + end - self.zoom) // 2
        self.place((start + end) // 2)

    def show_exactly(self, start: int, end: int) -> None:
        self.start, self.follows = start, False
        self.zoom_to(max(end - start, self.columns * _LEAST_NS_PER_COLUMN))

    def show_all(self) -> None:
        self.zoom_to(self.last - self.first if self.is_live else None)

    def zoom_to(self, span: int | None) -> None:
        self.zoom = span
        self._settle()

    def follow(self) -> None:
        self.follows, self.is_placed, self.zoom = True, False, None
        self._settle()

    def _settle(self) -> None:
        whole = self.last - self.first
        self.span = min(self.zoom or (self.live_span if self.is_live else whole), whole)
        if self.is_following:
            self.start, self.cursor = self.last, self.last
        self.start = max(min(self.start, self.last - self.span), self.first)
        self.cursor = min(max(self.cursor, self.start), self.end)
