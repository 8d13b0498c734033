"""The time that stretches cover."""

import numpy as np

from perf_parsers.columns import Column, bounds_of


def merged(starts: Column, ends: Column) -> tuple[Column, Column]:
    """The same time, as stretches that are in order and do not overlap."""
    starts, ends = np.sort(starts, kind="stable"), np.sort(ends, kind="stable")
    is_last = np.append(ends[:-1] < starts[1:], True)[: len(ends)]
    return starts[np.roll(is_last, 1)], ends[is_last]


class Coverage:
    """The time that some stretches, which may overlap, have covered up to any moment."""

    def __init__(self, starts: Column, lengths: Column) -> None:
        self._origin = int(starts[0]) if len(starts) else 0
        # Sums of many times can wrap, which cancels out in their differences.
        self._sides = [
            np.sort(times - self._origin, kind="stable") for times in (starts, starts + lengths)
        ]
        self._sums = [bounds_of(times) for times in self._sides]

    def until(self, times: Column) -> Column:
        times = times - self._origin
        begun, ended = (side.searchsorted(times) for side in self._sides)
        return np.asarray((begun - ended) * times - self._sums[0][begun] + self._sums[1][ended])

    def between(self, edges: Column) -> Column:
        return np.diff(self.until(edges))

    def depth_at(self, times: Column | int) -> Column:
        begun, ended = (side.searchsorted(times - self._origin, "right") for side in self._sides)
        return np.asarray(begun - ended)
