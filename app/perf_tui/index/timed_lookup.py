"""What a key's value was at a given time."""

import numpy as np

from perf_parsers.columns import Column


class TimedLookup:
    """Built from changes in time order. Keys are not negative."""

    def __init__(self, times: Column, keys: Column, values: Column) -> None:
        self._times = times
        self._span = len(times) + 1
        order = np.argsort(keys, kind="stable")
        self._keys, self._values = keys[order], values[order]
        self._ranks = self._keys.astype(np.int64) * self._span + order

    def at(self, keys: Column, times: Column, before_any: Column | int) -> Column:
        """A change counts from its own time on."""
        if not len(self._keys):
            return np.broadcast_to(before_any, keys.shape).copy()
        happened = np.searchsorted(self._times, times, "right")
        last = np.searchsorted(self._ranks, keys.astype(np.int64) * self._span + happened) - 1
        return np.where((last >= 0) & (self._keys[last] == keys), self._values[last], before_any)
