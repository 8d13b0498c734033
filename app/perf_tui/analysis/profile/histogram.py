"""The function histogram: self and children shares, on- and off-CPU rows side by side."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.interning import group_rows
from perf_tui.analysis.profile.stacks import Profile

SORT_KEYS = ("comm", "dso", "symbol")


class Row(NamedTuple):
    """A key that the rows are not grouped by is None."""

    comm: str | None
    dso: str | None
    symbol: str | None
    offcpu: bool
    samples: int
    self_percent: float
    children_percent: float
    self_weight: int
    function: int
    is_named: bool


class Histogram:
    """Rows come greatest self share first."""

    def __init__(self, profile: Profile, keys: Sequence[str] = SORT_KEYS) -> None:
        self.profile, self._keys = profile, keys
        functions, owners = profile.symbolizer.functions, profile.owners
        used = np.flatnonzero(np.bincount(profile.functions))
        labels: dict[tuple[str, str], int] = {}
        label_of = np.zeros(len(functions), np.int64)
        label_of[used] = [
            labels.setdefault(
                (function.binary.name * ("dso" in keys), function.name * ("symbol" in keys)),
                len(labels),
            )
            for function in map(functions.__getitem__, used.tolist())
        ]
        stack_keys = profile.comm * ("comm" in keys) * 2 + profile.is_off_cpu
        groups, firsts = group_rows(stack_keys[owners] << 32 | label_of[profile.functions])
        count, leaves = len(firsts), groups[profile.bounds[:-1]]
        own = np.bincount(leaves, profile.weight, count)
        once = group_rows(owners << 32 | groups)[1]  # a recursive function counts once a stack
        children = np.bincount(groups[once], profile.weight[owners[once]], count)

        order = np.lexsort((label_of[profile.functions[firsts]], -children, -own))
        self.row_of_frame: Column = np.argsort(order)[groups]
        self.own, self.children = own[order], children[order]
        self.samples = np.bincount(leaves, profile.samples, count).astype(np.int64)[order]
        self.function: Column = profile.functions[firsts[order]]
        self._stack = owners[firsts[order]]
        self.is_off_cpu: Column = profile.is_off_cpu[self._stack]
        self._total = max(profile.total, 1)

    def __len__(self) -> int:
        return len(self.own)

    def rows(self, limit: int | None = None) -> Iterator[Row]:
        return self.rows_at(np.arange(len(self))[:limit])

    def rows_at(self, places: Column) -> Iterator[Row]:
        profile, keys = self.profile, self._keys
        columns = (
            *(profile.comm[self._stack[places]], self.function[places], self.is_off_cpu[places]),
            *(self.samples[places], self.own[places], self.children[places]),
        )
        for comm, number, is_off, samples, own, children in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            function = profile.symbolizer.functions[number]
            yield Row(
                profile.names[comm] if "comm" in keys else None,
                function.binary.name if "dso" in keys else None,
                function.name if "symbol" in keys else None,
                *(is_off, samples, 100 * own / self._total, 100 * children / self._total),
                *(round(own), number, function.is_named),
            )

    @cached_property
    def heaviest_stack(self) -> Column:
        """For each row, the heaviest stack that begins at it, or -1."""
        by_weight = np.argsort(self.profile.weight)
        heaviest = np.full(len(self), -1)
        heaviest[self.row_of_frame[self.profile.bounds[:-1]][by_weight]] = by_weight
        return heaviest
