"""The distinct stacks of waits and wake-ups, as call chains, and which of them each site has."""

from perf_parsers.native import ALL_BITS, HASH_FACTOR
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers
from perf_parsers.perf.abi import PERF_CONTEXT_USER

REFRESH_SECONDS = 5  # a site that is in use is given its stack again so often
_MOST_WORDS = 1 << 21


class Sites:
    """A chain is put together in `chain`, which `find` may overwrite."""

    def __init__(self) -> None:
        self.chain = Numbers()
        self.words = Numbers()
        self.bounds = Numbers.of([0])  # of each stack's words
        self.user_starts = Numbers()
        self.told_in = Numbers()  # the last piece of the recording that has the stack's frames
        self._hashes, self._keys, self._stacks = HashTable(), HashTable(), Numbers()
        self._older: Sites | None = None

    def is_full(self) -> bool:
        return self.words.count + 4 * self._keys.count > _MOST_WORDS

    def successor(self) -> "Sites":
        """It starts empty, and takes over those of this one's sites that are still in use."""
        new = Sites()
        new._older, self._older = self, None
        return new

    def add_words(self, source: "Sites", first: int, stop: int) -> None:
        for place in range(first, stop):
            self.chain.append(source.words.values[place])

    def add_kernel_part(self, stack: int) -> None:
        self.add_words(self, self.bounds.values[stack], self.user_starts.values[stack])

    def add_user_part(self, stack: int) -> None:
        self.add_words(self, self.user_starts.values[stack], self.bounds.values[stack + 1])

    def intern(self) -> int:
        """The number of the stack in `chain`."""
        hashed, user_start = HASH_FACTOR, self.chain.count
        for place in range(self.chain.count):
            hashed = (hashed ^ self.chain.values[place]) * HASH_FACTOR & ALL_BITS
            hashed ^= hashed >> 29
            if self.chain.values[place] == PERF_CONTEXT_USER:
                user_start = place
        stack = self._hashes.number(hashed)
        if stack == self.told_in.count:
            self.told_in.append(-1)
            self.user_starts.append(self.words.count + user_start)
            for place in range(self.chain.count):
                self.words.append(self.chain.values[place])
            self.bounds.append(self.words.count)
        return stack

    def define(self, key: int) -> int:
        """Gives the site the stack in `chain`, and returns its number."""
        stack, site = self.intern(), self._keys.number(key & ALL_BITS)
        if site == self._stacks.count:
            self._stacks.append(stack)
        self._stacks.values[site] = stack
        return stack

    def find(self, key: int) -> int:
        """The number of a site's stack, or -1."""
        stack = self._own(key)
        if stack >= 0 or self._older is None:
            return stack
        stack = self._older._own(key)
        if stack < 0:
            return -1
        self.chain.count = 0
        first, stop = self._older.bounds.values[stack], self._older.bounds.values[stack + 1]
        self.add_words(self._older, first, stop)
        return self.define(key)

    def _own(self, key: int) -> int:
        site = self._keys.find(key & ALL_BITS)
        return self._stacks.values[site] if site >= 0 else -1
