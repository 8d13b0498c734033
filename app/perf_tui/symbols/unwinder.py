"""Unwinds copies of user stacks on demand. Copies that hold the same calls share one walk."""

import struct
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Misc
from perf_parsers.columns import Column
from perf_parsers.layout import SampleFields, sample_groups
from perf_parsers.unwind import Architecture, CopiedStacks, Rule, architecture_of, unwind
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.catalogue import Catalogue

_RECORDS_AT_ONCE = 512
_CUT = 0  # the number of the walk that has no frames
_MOST_PATTERNS = 16  # at one instruction
_Rules = Callable[[int], Rule | None]


class _Pattern(NamedTuple):
    """A walk, and the return addresses that it read. A copy that has them too walks the same."""

    layout: struct.Struct
    words: tuple[int, ...]
    walk: int


class Unwinder:
    def __init__(self, catalogue: Catalogue) -> None:
        self.walks: list[tuple[int, ...]] = [(0,)]  # addresses; a last 0 marks a truncated stack
        self._catalogue = catalogue
        self._numbers = {self.walks[_CUT]: _CUT}
        self._by_record: dict[int, int] = {}

    def walks_of(self, snapshot: Snapshot, records: Column, views: Column) -> Column:
        """Places in `walks` for the copies in these raw records; -1 for a record of -1."""
        known = self._by_record
        if len(known) > 2 * len(snapshot.stacks.copies):  # a window has moved on
            known.clear()
        found = np.array([known.get(record, -1) for record in records.tolist()], np.int64)
        if len(new := np.flatnonzero((found < 0) & (records >= 0))):
            new = new[np.argsort(records[new])]
            found[new] = self._walk(snapshot, records[new], views[new])
            known.update(zip(records[new].tolist(), found[new].tolist(), strict=True))
        return found

    def _walk(self, snapshot: Snapshot, records: Column, views: Column) -> Column:
        recording, found = snapshot.recording, np.full(len(records), _CUT)
        rules = cache(lambda view, by_frame_pointer: self._rules(snapshot, view, by_frame_pointer))
        patterns: dict[tuple[int, ...], list[_Pattern]] = {}
        for first in range(0, len(records) if snapshot.raw else 0, _RECORDS_AT_ONCE):
            assert snapshot.raw
            block = snapshot.raw.read(records[first : first + _RECORDS_AT_ONCE], recording.order)
            for _, fields in sample_groups(block, recording.events):
                if machine := architecture_of(recording.arch, fields.attr.sample_regs_user):
                    rows = fields.rows + first
                    found[rows] = self._walk_samples(fields, views[rows], machine, rules, patterns)
        return found

    def _walk_samples(
        self,
        fields: SampleFields,
        views: Column,
        machine: Architecture,
        rules: Callable[[int, Rule], _Rules],
        patterns: dict[tuple[int, ...], list[_Pattern]],
    ) -> list[int]:
        copies, block, found = CopiedStacks(fields, machine), fields.block, []
        # A sample taken in user space already has its own ip as its first frame.
        has_ip = block.misc[fields.rows] & Misc.CPUMODE == Misc.USER
        alike = (views, has_ip, copies.sizes, *copies.leading_registers())
        keys = zip(*(values.tolist() for values in alike), strict=True)
        for row, (key, start) in enumerate(zip(keys, copies.starts.tolist(), strict=True)):
            seen = patterns.setdefault(key, [])
            for pattern in seen:
                if pattern.layout.unpack_from(block.data.data, start) == pattern.words:
                    found.append(pattern.walk)
                    break
            else:
                rule_at = rules(key[0], machine.frame_pointer_rule)
                slots: list[int] = []
                addresses, is_whole = unwind(copies[row], machine, block.order, rule_at, slots)
                found.append(self._number((*addresses[key[1] :], *(() if is_whole else (0,)))))
                if layout := _layout(slots, block.order):
                    words = layout.unpack_from(block.data.data, start)
                    seen[:] = [_Pattern(layout, words, found[-1]), *seen[: _MOST_PATTERNS - 1]]
        return found

    def _number(self, walk: tuple[int, ...]) -> int:
        if walk not in self._numbers:
            self._numbers[walk] = len(self.walks)
            self.walks.append(walk)
        return self._numbers[walk]

    def _rules(self, snapshot: Snapshot, view: int, by_frame_pointer: Rule) -> _Rules:
        maps = address_maps(snapshot)

        @cache
        def rule_at(address: int) -> Rule | None:
            if (mapping := maps.layout(view).at(address)) is None:
                return None
            binary, bias = self._catalogue.program(snapshot, mapping, maps.pid_of(view))
            return binary.rule_at((address - bias) % (1 << 64), by_frame_pointer)

        return rule_at


def _layout(slots: list[int], order: str) -> struct.Struct | None:
    """Reads the words at these offsets. None unless they lie one after another."""
    gaps = [
        slot - end for end, slot in zip([0, *(slot + 8 for slot in slots)], slots, strict=False)
    ]
    if min(gaps, default=0) < 0:
        return None
    return struct.Struct(order + "".join(f"{gap}xQ" for gap in gaps))
