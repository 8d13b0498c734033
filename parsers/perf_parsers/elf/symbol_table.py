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
        self,
        starts: Column,
        sizes: Column,
        bindings: Column,
        name_of: Callable[[int], str],
        limits: Column | None = None,
    ) -> None:
        """A size of 0 reaches to the next symbol, but not past its limit, if that is not 0."""
        self._name_of = name_of
        self._order = np.argsort(starts, kind="stable")
        self._ranks = (bindings + np.uint8(4) * (sizes == 0))[self._order]
        starts, sizes = starts[self._order].astype(np.uint64), sizes[self._order].astype(np.uint64)
        firsts = np.flatnonzero(run_starts(starts))
        self._aliases = np.append(firsts, len(starts))
        self.starts: Column = starts[firsts]
        sizes = np.maximum.reduceat(sizes, firsts) if sizes.any() else sizes[firsts]
        following = np.append(self.starts[1:], self.starts[-1:] + _LAST_SYMBOL_BYTES)
        if limits is not None:
            limits = limits[self._order[firsts]]
            following = np.where(limits > 0, following.clip(max=limits), following)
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
        rows = slice(self._aliases[symbol], self._aliases[symbol + 1])
        ranks = self._ranks[rows].tolist()
        best, pairs = min(ranks), zip(self._order[rows].tolist(), ranks, strict=True)
        names = [self._name_of(row) for row, rank in pairs if rank == best]
        return min(names, key=lambda name: (len(name) - len(name.lstrip("_")), -len(name)))
