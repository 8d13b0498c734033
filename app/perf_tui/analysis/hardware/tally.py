"""Counts that can be cut by any of their labels, and narrowed to one value of a label."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.interning import group_rows
from perf_parsers.model.details import Label


@dataclass(frozen=True, eq=False)
class Tally:
    labels: dict[str, Label]
    sums: dict[str, Column]  # the first is the count

    def total(self, name: str) -> int:
        return int(self.sums[name].sum())

    def by(self, names: Sequence[str], limit: int | None = None) -> list[dict[str, Any]]:
        """A row for each combination of these labels, the greatest count first."""
        labels = [self.labels[name] for name in names]
        groups, firsts = group_rows(*(label.places for label in labels))
        sums = {
            name: np.bincount(groups, values).astype(np.int64) for name, values in self.sums.items()
        }
        order = np.lexsort(
            (*(label.places[firsts] for label in labels), -next(iter(sums.values())))
        )
        return [
            {
                n: label.values[label.places[firsts[row]]]
                for n, label in zip(names, labels, strict=True)
            }
            | {name: int(values[row]) for name, values in sums.items()}
            for row in order[:limit].tolist()
        ]

    def where(self, name: str, value: Hashable) -> "Tally":
        label = self.labels[name]
        wanted = label.places == (label.values.index(value) if value in label.values else -1)
        return replace(
            self,
            labels={
                n: each._replace(places=each.places[wanted]) for n, each in self.labels.items()
            },
            sums={n: values[wanted] for n, values in self.sums.items()},
        )
