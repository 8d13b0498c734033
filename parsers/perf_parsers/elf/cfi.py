"""Call frame information: how to find a function's caller from one of its addresses."""

import struct
from bisect import bisect_right
from functools import cached_property
from operator import itemgetter

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.file import Elf, reading_elf
from perf_parsers.elf.frame_entries import Entries
from perf_parsers.elf.frame_program import LazyRule, rules_of
from perf_parsers.elf.rules import Rule

_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the only encoding of .eh_frame_hdr that linkers write


class FrameTable:
    """The `.eh_frame` or `.debug_frame` of one file. Entries are read when first needed."""

    def __init__(self, elf: Elf, section: str) -> None:
        self._elf, is_eh = elf, section == ".eh_frame"
        self._index_data = elf.data(".eh_frame_hdr") if is_eh else b""
        address = elf.address_of(section) if is_eh else None
        self._entries = Entries(elf.data(section), elf.order, elf.word_size, address)
        self._functions: dict[int, tuple[range, list[tuple[int, LazyRule]]]] = {}

    def rule_at(self, address: int) -> Rule | None:
        with reading_elf():
            starts, offsets = self._index
            place = int(starts.searchsorted(np.int64(address), "right")) - 1
            if place < 0:
                return None
            code, rules = self._function_at(int(offsets[place]))
        if address not in code:
            return None
        return rules[bisect_right(rules, address, key=itemgetter(0)) - 1][1]()

    def _function_at(self, offset: int) -> tuple[range, list[tuple[int, LazyRule]]]:
        if offset not in self._functions:
            entry = self._entries.at(offset)
            rules = list(rules_of(entry, self._elf.order))
            self._functions[offset] = range(entry.start, entry.end), rules
        return self._functions[offset]

    @cached_property
    def _index(self) -> tuple[Column, Column]:
        """Each entry's first address, ascending, and its offset in the section."""
        data, order = self._index_data, self._elf.order
        if data.startswith(_SORTED_TABLE):
            count = min(struct.unpack_from(order + "I", data, 8)[0], (len(data) - 12) // 8)
            table = np.frombuffer(data, order + "i4", count * 2, 12).astype(np.int64)
            table += self._elf.address_of(".eh_frame_hdr")
            return table[::2].copy(), table[1::2] - self._elf.address_of(".eh_frame")
        starts, offsets = np.array(sorted(self._entries.starts()), np.int64).reshape(-1, 2).T
        return starts.copy(), offsets
