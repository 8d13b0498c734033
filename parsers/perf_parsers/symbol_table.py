"""Addresses to function names."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from perf_parsers.columns import Column, run_starts

GLOBAL, LOCAL, WEAK = range(3)
_LAST_SYMBOL_BYTES = np.uint64(4096)


class SymbolTable:
    """Names are fetched only when asked for: most symbols never get a sample."""

    def __init__(
        self, starts: Column, sizes: Column, bindings: Column, name_of: Callable[[int], str]
    ) -> None:
        """A size of 0 reaches to the next symbol."""
        self._name_of = name_of
        self._order = np.lexsort((bindings, sizes == 0, starts))
        self._ranks = (bindings + 4 * (sizes == 0))[self._order]
        starts, sizes = starts[self._order].astype(np.uint64), sizes[self._order].astype(np.uint64)
        firsts = np.flatnonzero(run_starts(starts))
        self._aliases = np.append(firsts, len(starts))
        self.starts: Column = starts[firsts]
        sizes = np.maximum.reduceat(sizes, firsts) if len(firsts) else sizes
        following = np.append(self.starts[1:], self.starts[-1:] + _LAST_SYMBOL_BYTES)
        self.ends: Column = np.where(sizes > 0, self.starts + sizes, following)

    @classmethod
    def of(cls, symbols: Sequence[tuple[int, int, str]]) -> Self:
        """From (start, size, name)."""
        starts, sizes = (np.array([each[n] for each in symbols], np.uint64) for n in (0, 1))
        return cls(starts, sizes, np.zeros(len(symbols), np.uint8), lambda row: symbols[row][2])

    def __len__(self) -> int:
        return len(self.starts)

    def find(self, addresses: Column) -> Column:
        """The symbol of each address, or -1."""
        if not len(self):
            return np.full(len(addresses), -1)
        found = self.starts.searchsorted(addresses, "right") - 1
        return np.where(addresses < self.ends[found], found, -1)

    def name(self, symbol: int) -> str:
        """Of several names for one address, the one that perf would choose."""
        rows = range(self._aliases[symbol], self._aliases[symbol + 1])
        best = [row for row in rows if self._ranks[row] == self._ranks[rows[0]]]
        names = [self._name_of(int(self._order[row])) for row in best]
        return min(names, key=lambda name: (len(name) - len(name.lstrip("_")), -len(name)))
