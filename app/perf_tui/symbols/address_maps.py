"""What each process had mapped at each time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import lru_cache

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.events import Mmap
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.task_tables import NO_SPACE

_EPOCH_BITS = 24
_ANONYMOUS = ("//anon", "/dev/zero", "/anon_hugepage", "[heap]", "[stack", "/SYSV", "[anon")


def is_anonymous(path: str) -> bool:
    return not path or path.startswith(_ANONYMOUS)


class Layout:
    """Maps that do not overlap, by address. A later map hides what it covers of earlier ones."""

    def __init__(self, maps: tuple[Mmap, ...]) -> None:
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.maps: list[Mmap] = []
        self.replaced_at: list[int] = []  # the times at which an address changed its meaning
        for mapping in maps:
            if mapping.end > mapping.start:
                self._lay(mapping)

    def _lay(self, new: Mmap) -> None:
        first, stop = bisect_right(self.ends, new.start), bisect_left(self.starts, new.end)
        pieces = [(new.start, new.end, new)]
        if first < stop:
            if any(_meaning(old) != _meaning(new) for old in self.maps[first:stop]):
                self.replaced_at.append(new.time)
            if self.starts[first] < new.start:
                pieces.insert(0, (self.starts[first], new.start, self.maps[first]))
            if self.ends[stop - 1] > new.end:
                pieces.append((new.end, self.ends[stop - 1], self.maps[stop - 1]))
        self.starts[first:stop], self.ends[first:stop], self.maps[first:stop] = zip(
            *pieces, strict=True
        )

    def find(self, addresses: Column) -> Column:
        """Places in `maps`, or -1."""
        found = np.array(self.starts, np.uint64).searchsorted(addresses, "right") - 1
        return np.where(addresses < np.array([*self.ends, 0], np.uint64)[found], found, -1)

    def place_of(self, address: int) -> int | None:
        place = bisect_right(self.starts, address) - 1
        return place if place >= 0 and address < self.ends[place] else None


def _meaning(mapping: Mmap) -> tuple[object, ...]:
    if is_anonymous(mapping.path):
        return ()
    return mapping.path, mapping.build_id, mapping.inode, mapping.start - mapping.file_offset


_layout_of = lru_cache(maxsize=1024)(Layout)


class AddressMaps:
    """A "view" is an address space during an epoch, in which no address changes its meaning."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._spaces = snapshot.tasks.spaces
        self._own: dict[int, list[Mmap]] = defaultdict(list)
        for space, mapping in snapshot.tasks.maps:
            self._own[space].append(mapping)
        self._space_of = np.array([*(c.space for c in snapshot.tasks.contexts), NO_SPACE])
        self._epochs: dict[int, list[int]] = {}
        self._layouts: dict[int, Layout] = {}

    def views(self, contexts: Column, times: Column) -> Column:
        spaces = self._space_of[contexts]
        views: Column = spaces << _EPOCH_BITS
        present = np.flatnonzero(np.bincount(spaces + 1)) - 1
        for space in present.tolist():
            if epochs := self._epochs_of(space):
                rows = np.flatnonzero(spaces == space)
                views[rows] += np.searchsorted(epochs, times[rows], "right")
        return views

    def pid_of(self, view: int) -> int:
        return self._spaces[view >> _EPOCH_BITS].pid if view >= 0 else -1

    def layout(self, view: int) -> Layout:
        if view not in self._layouts:
            space, epoch = divmod(view, 1 << _EPOCH_BITS)
            epochs = self._epochs_of(space)
            until = epochs[epoch] - 1 if epoch < len(epochs) else MAX_TIME
            self._layouts[view] = _layout_of(self._maps_until(space, until))
        return self._layouts[view]

    def _epochs_of(self, space: int) -> list[int]:
        if space not in self._epochs:
            times = _layout_of(self._maps_until(space, MAX_TIME)).replaced_at
            self._epochs[space] = sorted(set(times) - {0})
        return self._epochs[space]

    def _maps_until(self, space: int, time: int) -> tuple[Mmap, ...]:
        generations = []
        while space != NO_SPACE:
            generations.append([each for each in self._own.get(space, ()) if each.time <= time])
            _, space, time = self._spaces[space]
        return tuple(mapping for maps in reversed(generations) for mapping in maps)


def address_maps(snapshot: Snapshot) -> AddressMaps:
    return snapshot.memo("address maps", lambda: AddressMaps(snapshot))
