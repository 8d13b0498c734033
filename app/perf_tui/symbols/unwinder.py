"""Unwinds copies of user stacks on demand. Copies that hold the same calls share one walk."""

from functools import cache, partial

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.rules import Architecture, Rule, architecture_of
from perf_parsers.elf.unwind import Walker, empty_walk
from perf_parsers.model.stack_table import StackTable
from perf_parsers.model.stacks import forget_stacks_except
from perf_parsers.native import ALL_BITS, in_memory
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.binary import Binary
from perf_tui.symbols.catalogue import Catalogue

_RECORDS_AT_ONCE = 512


class Unwinder:
    def __init__(self, catalogue: Catalogue) -> None:
        self.walks = StackTable(in_memory)
        self._catalogue = catalogue
        self._by_record: dict[int, int] = {}
        self._binaries: list[Binary] = []
        self._nothing = empty_walk(self.walks)

    def walks_of(self, snapshot: Snapshot, records: Column, views: Column) -> Column:
        """Numbers in `walks` for the copies in these raw records; -1 for a record of -1."""
        known = self._by_record
        if len(known) > 2 * snapshot.stacks.copy_count:  # a window has moved on
            known.clear()
            forget_stacks_except(self.walks, np.array([self._nothing]))
        found = np.array([known.get(record, -1) for record in records.tolist()], np.int64)
        if len(new := np.flatnonzero((found < 0) & (records >= 0))):
            new = new[np.argsort(records[new])]
            found[new] = self._walk(
                snapshot, records[new], address_maps(snapshot).untimed(views[new])
            )
            known.update(zip(records[new].tolist(), found[new].tolist(), strict=True))
        return found

    def _walk(self, snapshot: Snapshot, records: Column, views: Column) -> Column:
        found, walker_for = (
            np.full(len(records), self._nothing),
            cache(partial(self._walker, snapshot)),
        )
        for first in range(0, len(records), _RECORDS_AT_ONCE):
            for copies in snapshot.details.stack_copies(records[first : first + _RECORDS_AT_ONCE]):
                if walker := walker_for(copies.register_mask):
                    rows, walks = copies.rows + first, np.empty(len(copies.rows), np.int64)
                    walker.walk_all(copies, views[rows].data, walks.data)
                    found[rows] = walks
        return found

    def _walker(self, snapshot: Snapshot, register_mask: int) -> Walker | None:
        machine = architecture_of(snapshot.recording.arch, register_mask)
        if machine is None:
            return None
        find_map, find_rule = partial(self._find_map, snapshot), partial(self._find_rule, machine)
        return Walker(machine, self.walks, find_map, find_rule)

    def _find_map(
        self, snapshot: Snapshot, view: int, address: int
    ) -> tuple[int, int, int, int] | None:
        maps = address_maps(snapshot)
        layout = maps.layout(view)
        if (place := layout.place_of(address)) is None:
            return None
        binary, bias = self._catalogue.program(snapshot, layout.maps[place], maps.pid_of(view))
        if binary not in self._binaries:
            self._binaries.append(binary)
        return (
            layout.starts[place],
            layout.ends[place],
            self._binaries.index(binary),
            bias & ALL_BITS,
        )

    def _find_rule(self, machine: Architecture, binary: int, offset: int) -> Rule | None:
        return self._binaries[binary].rule_at(offset, machine.frame_pointer_rule)
