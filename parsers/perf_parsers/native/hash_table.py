"""Dense numbers for 64-bit keys."""

from perf_parsers.native import ALL_BITS, HASH_FACTOR, Allocate, in_memory, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers

IS_COMPILED: bool = cython.compiled  # like every other module that can be


class HashTable:
    """Open addressing. Numbers count up from 0, in the order in which keys first come."""

    def __init__(self, allocate: Allocate = in_memory) -> None:
        self.count = 0
        self._allocate = allocate
        self._bits = 6
        self._slots = zeros("i", 1 << 6)  # a key's number plus one
        self.keys = zeros("Q", 1 << 5)

    def number(self, key: int) -> int:
        slot = self._slot(key)
        if not self._slots[slot]:
            if self.count == len(self.keys):
                self._grow()
                slot = self._slot(key)
            self.keys[self.count] = key
            self.count += 1
            self._slots[slot] = self.count
        return self._slots[slot] - 1

    def find(self, key: int) -> int:
        """-1 for a key that has no number."""
        return self._slots[self._slot(key)] - 1

    def number_all(self, keys: memoryview, numbers: memoryview, firsts: Numbers) -> None:
        """Fills in each key's number. `firsts` gets the row of each key that is new."""
        with cython.nogil:
            for row in range(len(keys)):
                known = self.count
                numbers[row] = self.number(keys[row])
                if self.count > known:
                    firsts.append(row)

    def _slot(self, key: int) -> int:
        """The one that has the key, or else the free one where it belongs."""
        slot = ((key ^ key >> 32) * HASH_FACTOR & ALL_BITS) >> 64 - self._bits
        while self._slots[slot] and self.keys[self._slots[slot] - 1] != key:
            slot = slot + 1 & len(self._slots) - 1
        return slot

    def _grow(self) -> None:
        self._bits += 2
        keys = zeros("Q", 1 << self._bits - 1, self._allocate)
        keys[: self.count] = memoryview(self.keys)
        self.keys = keys
        self._slots = zeros("i", 1 << self._bits, self._allocate)
        for number in range(self.count):
            self._slots[self._slot(self.keys[number])] = number + 1
