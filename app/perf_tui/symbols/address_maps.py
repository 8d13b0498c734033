"""What each process had mapped at each time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, lru_cache

import numpy as np

from perf_parsers.columns import Column, split_by
from perf_parsers.interning import group_rows
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.events import Mmap
from perf_parsers.native import ALL_BITS
from perf_parsers.quick_start import regex
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.task_tables import NO_SPACE

_EPOCH_BITS = 24
_TIMED, _TICK_BITS = 1 << 62, 40  # a view with that bit has a space, and below it a tick
_TICK_NS = 1 << 16
_HUGE_PAGE = 2 << 20
_ANONYMOUS = ("//anon", "/dev/zero", "/anon_hugepage", "[heap]", "[stack", "/SYSV", "[anon")
_SHARED_MEMORY = regex(r"/memfd:|/dev/ashmem|anon_inode:|/dev/(shm|hugepages)/.* \(deleted\)$")
_JITDUMP = regex(r".*/jit-\d+\.dump")


def is_anonymous(mapping: Mmap) -> bool:
    """A JIT may write its code through one map of shared memory, and run it through another."""
    if not mapping.path or mapping.path.startswith(_ANONYMOUS):
        return True
    return not mapping.build_id and bool(_SHARED_MEMORY.match(mapping.path))


def _is_in_huge_pages(mapping: Mmap) -> bool:
    return is_anonymous(mapping) and not (mapping.start | mapping.end) % _HUGE_PAGE


def _is_copy(new: Mmap, old: Mmap) -> bool:
    """Of a file's code, in its place. No unmapping is recorded, so only its shape tells."""
    if is_anonymous(old) or not is_anonymous(new):
        return False
    is_inside = old.start - _HUGE_PAGE < new.start and new.end < old.end + _HUGE_PAGE
    return (new.start, new.end) == (old.start, old.end) or (is_inside and _is_in_huge_pages(new))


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
        # Code that was moved before perf attached shows as a hole in its file's map.
        for place in range(1, len(self.maps) - 1):
            before, own, after = self.maps[place - 1 : place + 2]
            is_hole = before.end == own.start and after.start == own.end
            if is_hole and _is_in_huge_pages(own) and _meaning(before) == _meaning(after):
                self.maps[place] = before

    def _lay(self, new: Mmap) -> None:
        first, stop = bisect_right(self.ends, new.start), bisect_left(self.starts, new.end)
        if first == stop:
            self.starts.insert(first, new.start)
            self.ends.insert(first, new.end)
            self.maps.insert(first, new)
            return
        if first + 1 == stop and _is_copy(new, self.maps[first]):
            return
        if any(_meaning(old) != _meaning(new) for old in self.maps[first:stop]):
            self.replaced_at.append(new.time)
        pieces = [(new.start, new.end, new)]
        if self.starts[first] < new.start:
            pieces.insert(0, (self.starts[first], new.start, self.maps[first]))
        if self.ends[stop - 1] > new.end:
            pieces.append((new.end, self.ends[stop - 1], self.maps[stop - 1]))
        self.starts[first:stop], self.ends[first:stop], self.maps[first:stop] = zip(
            *pieces, strict=True
        )

    @cached_property
    def is_of_files(self) -> bool:
        """Else it may have code that only its own process's runtime can name."""
        return not any(is_anonymous(each) or each.path.endswith(".dll") for each in self.maps)

    def find(self, addresses: Column) -> Column:
        """Places in `maps`, or -1."""
        found = np.array(self.starts, np.uint64).searchsorted(addresses, "right") - 1
        return np.where(addresses < np.array([*self.ends, 0], np.uint64)[found], found, -1)

    def place_of(self, address: int) -> int | None:
        place = bisect_right(self.starts, address) - 1
        return place if place >= 0 and address < self.ends[place] else None


def _meaning(mapping: Mmap) -> tuple[object, ...]:
    if is_anonymous(mapping):
        return ()
    return mapping.path, mapping.build_id, mapping.inode, mapping.start - mapping.file_offset


_layout_of = lru_cache(maxsize=1024)(Layout)


class AddressMaps:
    """A "view" is an address space during an epoch, in which no address changes its meaning.

    Only a jitdump tells when its process's code changed, so there a view is a moment: it is timed.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._spaces = snapshot.tasks.spaces
        self._own: dict[int, list[Mmap]] = defaultdict(list)
        self._dumps: dict[int, Mmap] = {}  # a JIT maps its dump so that it is recorded
        for space, mapping in snapshot.tasks.maps:
            self._own[space].append(mapping)
            if mapping.path.endswith(".dump") and _JITDUMP.fullmatch(mapping.path):
                self._dumps.setdefault(space, mapping)
        self._space_of = np.array([*(c.space for c in snapshot.tasks.contexts), NO_SPACE])
        self._epochs: dict[int, list[int]] = {}
        self._layouts: dict[int, Layout] = {}

    def views(self, contexts: Column, times: Column) -> Column:
        spaces = self._space_of[contexts]
        views: Column = spaces << _EPOCH_BITS
        present = np.flatnonzero(np.bincount(spaces + 1)) - 1
        changing = [n for n in present.tolist() if n in self._dumps or self._epochs_of(n)]
        if not changing:
            return views
        among = np.flatnonzero(np.isin(spaces, changing))
        for space, rows in split_by(spaces[among], among):
            views[rows] += np.searchsorted(self._epochs_of(space), times[rows], "right")
            if dump := self._dumps.get(space):
                rows = rows[times[rows] >= dump.time]
                ticks = ((times[rows] - dump.time) // _TICK_NS).clip(max=(1 << _TICK_BITS) - 1)
                views[rows] = _TIMED | space << _TICK_BITS | ticks
        return views

    def times(self, views: Column) -> Column:
        """The last of each timed view; for the others, the last of all."""
        times = np.full(len(views), MAX_TIME)
        for space, rows in self._timed(views):
            ticks = views[rows] & (1 << _TICK_BITS) - 1
            times[rows] = self._dumps[space].time + (ticks + 1) * _TICK_NS - 1
        return times

    def untimed(self, views: Column) -> Column:
        if not (timed := self._timed(views)):
            return views
        times, views = self.times(views), views.copy()
        for space, rows in timed:
            epochs = np.searchsorted(self._epochs_of(space), times[rows], "right")
            views[rows] = space << _EPOCH_BITS | epochs
        return views

    def coarsened(self, views: Column, changes_of: Callable[[int], list[int]]) -> Column:
        """Each timed view goes back to the last change of its space's maps, or its pid's code."""
        if not (timed := self._timed(views)):
            return views
        views = views.copy()
        for space, rows in timed:
            since = self._dumps[space].time
            changes = np.array(
                [since, *self._epochs_of(space), *changes_of(self._spaces[space].pid)]
            )
            ticks = np.unique((changes - since).clip(0) // _TICK_NS)
            own = views[rows] & (1 << _TICK_BITS) - 1
            views[rows] += ticks[ticks.searchsorted(own, "right") - 1] - own
        return views

    def alike(self, views: Column) -> Column:
        """One view for all whose addresses lie in the same files, as forked workers' do."""
        places, firsts = group_rows(views)
        examples, chosen = dict[Layout, int](), views[firsts].tolist()
        for place, view in enumerate(chosen):
            if 0 <= view < _TIMED:
                layout = self.layout(view)
                if (example := examples.setdefault(layout, view)) != view and layout.is_of_files:
                    chosen[place] = example
        return views if len(set(chosen)) == len(chosen) else np.array(chosen)[places]

    def _timed(self, views: Column) -> list[tuple[int, Column]]:
        """The rows of timed views, by space."""
        rows = np.flatnonzero(views >= _TIMED) if self._dumps else views[:0]
        return list(split_by(views[rows] - _TIMED >> _TICK_BITS, rows)) if len(rows) else []

    def dump_of(self, pid: int) -> str:
        return next((each.path for each in self._dumps.values() if each.pid == pid), "")

    def paths_of(self, pid: int) -> list[str]:
        """Of its last program: what it ran before an exec, such as a wrapper, does not count."""
        space, paths = self._last_spaces.get(pid, NO_SPACE), list[str]()
        while space != NO_SPACE:
            paths += [each.path for each in self._own.get(space, ())]
            owner, parent, _ = self._spaces[space]
            is_forked = parent != NO_SPACE and self._spaces[parent].pid != owner
            space = parent if is_forked else NO_SPACE
        return paths

    @cached_property
    def _last_spaces(self) -> dict[int, int]:
        return {space.pid: number for number, space in enumerate(self._spaces)}

    def pid_of(self, view: int) -> int:
        """This and `layout` take an untimed view."""
        return self._spaces[view >> _EPOCH_BITS].pid if view >= 0 else -1

    def layout(self, view: int) -> Layout:
        if view not in self._layouts:
            space, epoch = divmod(view, 1 << _EPOCH_BITS)
            epochs = self._epochs_of(space)
            until = epochs[epoch] - 1 if epoch < len(epochs) else MAX_TIME
            self._layouts[view] = _layout_of(self._maps_until(space, until))
        return self._layouts[view]

    def pieces(self, view: int, addresses: Collection[int]) -> Iterator[Mmap]:
        """Maps that give the view's process its last program, and these addresses their meaning."""
        layout, (pid, _, born) = self.layout(view), self._spaces[view >> _EPOCH_BITS]
        used, paths = set(map(layout.place_of, addresses)), set(self.paths_of(pid))
        for place, mapping in enumerate(layout.maps):
            if place in used or (mapping.path in paths and not is_anonymous(mapping)):
                start, end, time = layout.starts[place], layout.ends[place], max(mapping.time, born)
                offset = mapping.file_offset + start - mapping.start & ALL_BITS
                yield mapping._replace(time=time, pid=pid, start=start, end=end, file_offset=offset)

    def _epochs_of(self, space: int) -> list[int]:
        if space not in self._epochs:
            last = _layout_of(self._maps_until(space, MAX_TIME))
            epochs = self._epochs[space] = sorted(set(last.replaced_at) - {0})
            self._layouts[space << _EPOCH_BITS | len(epochs)] = last
        return self._epochs[space]

    def _maps_until(self, space: int, time: int) -> tuple[Mmap, ...]:
        generations = []
        while space != NO_SPACE:
            generations.append([each for each in self._own.get(space, ()) if each.time <= time])
            _, space, time = self._spaces[space]
        return tuple(mapping for maps in reversed(generations) for mapping in maps)


def address_maps(snapshot: Snapshot) -> AddressMaps:
    return snapshot.memo("address maps", lambda: AddressMaps(snapshot))
