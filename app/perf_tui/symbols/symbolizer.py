"""Turns stacks of addresses into stacks of functions."""

import threading
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, Table, bounds_of, column, spans
from perf_parsers.interning import group_rows
from perf_parsers.model.events import FIRST_COPY, Mode
from perf_parsers.native import ALL_BITS
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.task_tables import KERNEL_SPACE
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.binary import Binary, Symbol, SymbolOptions
from perf_tui.symbols.catalogue import Catalogue, Frames
from perf_tui.symbols.languages import Layer, in_language
from perf_tui.symbols.pack import Pack
from perf_tui.symbols.unwinder import Unwinder
from perf_tui.symbols.user_frames import complete_stacks, is_placeholder, stale_links

TRUNCATED_FRAME = "[truncated]"
_LARGEST_LOCK = 56  # a pthread_rwlock_t, whose futexes lie inside it


class Function(NamedTuple):
    binary: Binary
    name: str
    is_named: bool = True  # else its name is an address
    layer: Layer = Layer.NATIVE

    @property
    def is_placeholder(self) -> bool:
        """Such as [truncated]. Its brackets do not tell: JavaScript has [Symbol.iterator]."""
        return self.is_named and not self.binary.is_mapped


class Sites(Table):
    function: Column = column("i4")
    offset: Column = column("u8")


class Symbolizer:
    """One for each recording. Any thread may use it; they take turns."""

    def __init__(self, options: SymbolOptions, pack: Pack | None = None) -> None:
        self.functions: list[Function] = []
        self.extents: dict[int, set[Symbol]] = {}  # by function; static ones can share a name
        self.variables: dict[Binary, set[Symbol]] = {}  # that have been named
        self.stands_for: dict[int, int] = {}
        self.lock = threading.RLock()
        self._numbers: dict[Function, int] = {}
        self._kernel_functions: dict[int, int] = {}  # by address
        self._options, self.catalogue = options, Catalogue(options, pack)
        self._unwinder = Unwinder(self.catalogue)

    def fresh(self, snapshot: Snapshot) -> "Symbolizer":
        """One with this recording's sources of names, which has looked up none yet."""
        return Symbolizer(self._options, self.catalogue.pack_of(snapshot))

    def placeholder(self, name: str, stands_for: int | None = None) -> int:
        """A frame that is no function, such as a missing stack, or a wait in some function."""
        with self.lock:
            binary = (
                self.catalogue.nowhere if stands_for is None else self.functions[stands_for].binary
            )
            number = self._number(Function(binary, name))
            if stands_for is not None:
                self.stands_for[number] = stands_for
            return number

    def number_of(self, function: Function) -> int:
        return self._numbers[function]

    def coarsened(self, snapshot: Snapshot, views: Column) -> Column:
        with self.lock:
            return self.catalogue.coarsened(snapshot, views)

    def identify(self, snapshot: Snapshot, views: Column, stacks: Column) -> Column:
        """Numbers that are equal for stacks of the same addresses. Copies are unwound for it."""
        if stacks.max(initial=0) < FIRST_COPY:
            return stacks
        with self.lock:
            chains, records = snapshot.stacks.split(stacks)
            walks = self._unwinder.walks_of(snapshot, records, views)
        return np.asarray((walks + 1) << 32 | chains.astype(np.uint32))

    def stacks(self, snapshot: Snapshot, views: Column, stacks: Column) -> tuple[Sites, Column]:
        """The frames of these stacks, innermost first and joined; and each stack's depth."""
        with self.lock:
            frames, rows, depths = self._frames(snapshot, views, stacks)
            return self.sites(snapshot, frames)[rows], depths

    def addresses(self, snapshot: Snapshot, views: Column, stacks: Column) -> tuple[Frames, Column]:
        """The same, but with no names looked up."""
        with self.lock:
            frames, rows, depths = self._frames(snapshot, views, stacks)
            return frames[rows], depths

    def _frames(
        self, snapshot: Snapshot, views: Column, stacks: Column
    ) -> tuple[Frames, Column, Column]:
        """The distinct frames, their rows in the joined stacks, and each stack's depth."""
        table = snapshot.stacks
        chains, records = table.split(stacks)
        members, depths = table.frames(chains)
        frame_views = np.repeat(self.coarsened(snapshot, views), depths)
        modes = table.mode[members]
        if len(links := np.flatnonzero(modes == Mode.LINK)):
            leaves = frame_views[links], table.address[members[links - 1]]
            modes[links], stale = (
                Mode.USER,
                links[stale_links(snapshot, self.catalogue, *leaves)],
            )
            depths[bounds_of(depths).searchsorted(stale, "right") - 1] -= 1
            members, modes, frame_views = (
                np.delete(each, stale) for each in (members, modes, frame_views)
            )
        frame_views[modes == Mode.KERNEL] = KERNEL_SPACE
        groups, firsts = group_rows(table.address[members], modes, frame_views)
        distinct = members[firsts]
        frames = Frames(frame_views[firsts], table.address[distinct], modes[firsts])
        if len(copied := np.flatnonzero(records >= 0)):
            walks = self._unwinder.walks_of(snapshot, records[copied], views[copied])
            places, firsts = group_rows(walks, views[copied])
            groups = np.insert(groups, bounds_of(depths)[copied + 1], places + len(frames))
            depths[copied] += 1
            ends = Frames.build(
                len(firsts), view=views[copied[firsts]], address=walks[firsts], mode=Mode.COPIED
            )
            frames = Frames.joined([frames, ends])
        if not is_placeholder(frames).any():
            return frames, groups, depths
        frames, counts = complete_stacks(snapshot, frames, self._unwinder)
        rows = spans(bounds_of(counts)[groups], counts[groups])
        depths = np.diff(bounds_of(counts[groups])[bounds_of(depths)])
        return frames, rows, depths

    def sites(self, snapshot: Snapshot, frames: Frames) -> Sites:
        with self.lock:
            by_binary: dict[Binary, list[Column]] = {}
            offsets = frames.address.copy()
            for binary, rows, bias in self.catalogue.locate(snapshot, frames):
                by_binary.setdefault(binary, []).append(rows)
                offsets[rows] -= np.asarray(bias, np.uint64)
            functions = np.empty(len(frames), np.int32)
            times = address_maps(snapshot).times(frames.view)
            for binary, pieces in by_binary.items():
                rows = np.concatenate(pieces)
                functions[rows] = self._functions(binary, offsets[rows], times[rows])
            if (cut := frames.mode == Mode.TRUNCATED).any():
                functions[cut] = self.placeholder(TRUNCATED_FRAME)
            return Sites(functions, offsets)

    def kernel_function(self, snapshot: Snapshot, address: int) -> Function:
        if address not in self._kernel_functions:
            addresses = np.array([address & ALL_BITS], np.uint64)
            frames = Frames.build(1, view=KERNEL_SPACE, address=addresses, mode=Mode.KERNEL)
            self._kernel_functions[address] = int(self.sites(snapshot, frames).function[0])
        return self.functions[self._kernel_functions[address]]

    def variable(self, snapshot: Snapshot, view: int, address: int) -> str | None:
        """The static variable that has this address, as in `cache_lock` or `server+0x48`."""
        with self.lock:
            binary, offset = self.catalogue.data_owner(snapshot, view, address & ALL_BITS)
            if (symbol := binary.variable(offset)) is None:
                return None
            self.variables.setdefault(binary, set()).add(symbol)
        is_whole = offset == symbol.start or symbol.size <= _LARGEST_LOCK
        return symbol.name if is_whole else f"{symbol.name}+{offset - symbol.start:#x}"

    def _functions(self, binary: Binary, offsets: Column, times: Column) -> Column:
        symbols, places = binary.symbols(offsets, times)
        shown = (in_language(binary, symbol.name) for symbol in symbols)
        numbers = [self._number(Function(binary, name, True, layer)) for name, layer in shown]
        for number, symbol in zip(numbers, symbols, strict=True):
            self.extents.setdefault(number, set()).add(symbol)
        nameless = np.flatnonzero(places < 0)
        distinct, inverse = np.unique(offsets[nameless], return_inverse=True)
        places[nameless] = inverse + len(numbers)
        layer = Layer.NATIVE if binary.is_go else in_language(binary, "")[1]
        numbers += [
            self._number(Function(binary, f"{at:#018x}", False, layer)) for at in distinct.tolist()
        ]
        return np.array(numbers, np.int32)[places]

    def _number(self, function: Function) -> int:
        if function not in self._numbers:
            self._numbers[function] = len(self.functions)
            self.functions.append(function)
        return self._numbers[function]
