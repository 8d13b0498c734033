"""Tells apart the callers that share a site, by the return addresses on top of their stacks."""

from perf_parsers.model.stack_table import StackTable
from perf_parsers.native import ALL_BITS, BELOW_2_63, HASH_FACTOR
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers
from perf_parsers.perf.layout import Record

TOP_BYTES = 496  # that perf copies at every switch and wake-up: a word for each bit of a layout
_BIT = 1  # compiled, a name has 64 bits, and a literal 32
_MOST_LAYOUTS = 4  # of one site
_ADDRESS_BITS = (1 << 48) - 1  # arm64 signs return addresses in the others


class Callers:
    """A layout says which words held return addresses in a copy that was unwound."""

    def __init__(self) -> None:
        self._rows, self._layouts, self._keys = HashTable(), Numbers(), HashTable()

    def find(self, record: Record, site: int) -> int:
        """The key of the site with this sample's callers, or -1 if they are new."""
        found = -1
        for turn in range(_MOST_LAYOUTS):
            row = self._rows.find(site ^ turn)
            if row < 0:
                break
            key = self._key(record, site, self._layouts.values[row])
            if self._keys.find(key) >= 0:
                found = key
        return found

    def add(self, record: Record, site: int, table: StackTable, walk: int) -> int:
        """Returns the key. `walk` is of this sample's copy."""
        layout, row, first = 0, 0, table.chains.first[walk]
        for place in range(min(record.stack_size, TOP_BYTES) >> 3):
            word = record.word(record.stack_at + 8 * place) & _ADDRESS_BITS
            for frame in range(first + 1, first + table.chains.depth[walk]):
                # A walk has an address within each call, and the stack the one after it.
                if word > 1 and table.frames.address[frame] == word - 1:
                    layout |= _BIT << place
        for turn in range(_MOST_LAYOUTS):
            row = self._rows.number(site ^ turn)
            if row == self._layouts.count:
                self._layouts.append(layout)
            if self._layouts.values[row] == layout:
                break
        self._layouts.values[row] = layout
        key = self._key(record, site, layout)
        self._keys.number(key)
        return key

    def _key(self, record: Record, site: int, layout: int) -> int:
        key = site
        for place in range(min(record.stack_size, TOP_BYTES) >> 3):
            if layout >> place & 1:
                key = (key ^ record.word(record.stack_at + 8 * place)) * HASH_FACTOR & ALL_BITS
                key ^= key >> 29
        return key & BELOW_2_63
