"""Interns call chains as a recording is decoded. `stacks.Stacks` reads them."""

from perf_parsers.model.events import FIRST_COPY, NO_STACK
from perf_parsers.native import Allocate, zeros
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers, Rows


class Chains(Rows):
    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.serial = zeros("q")
        self.first = zeros("q")  # among the frames
        self.depth = zeros("i")


class Frames(Rows):
    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.address = zeros("Q")  # within the instruction that runs, or within the call
        self.mode = zeros("B")


class Copies(Rows):
    """Stacks that end in a copy of the user stack. No two are known to be alike until unwound."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.serial = zeros("q")
        self.chain = zeros("i")
        self.record = zeros("q")


class Deferred(Rows):
    """User chains that were recorded after the samples that they complete."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.key = zeros("Q")
        self.chain = zeros("i")


class StackTable:
    """A row is never written again, so other threads may read those that they were told of.

    A stack's number is its serial, modulo FIRST_COPY. It keeps it when others are forgotten.
    """

    def __init__(self, allocate: Allocate) -> None:
        self.hashes = HashTable(allocate)  # its numbers are the rows of `chains`
        self.chains = Chains(allocate)
        self.frames = Frames(allocate)
        self.copies = Copies(allocate)
        self.deferred = Deferred(allocate)
        self.numbered = Numbers(allocate)  # by the recording's own number: the chain, plus one
        self.chains_made = self.copies_made = 0
        self.is_new = False

    def intern(self, hashed: int) -> int:
        """The number of the chain with this hash. If it `is_new`, its frames are to follow."""
        row = self.hashes.number(hashed)
        self.is_new = row == self.chains.count
        if self.is_new:
            self.chains.add()
            self.chains.serial[row] = self.chains_made
            self.chains.first[row] = self.frames.count
            self.chains_made += 1
        return self.chains.serial[row] & FIRST_COPY - 1

    def add_frame(self, address: int, mode: int) -> None:
        """Innermost first."""
        row = self.frames.add()
        self.frames.address[row] = address
        self.frames.mode[row] = mode
        self.chains.depth[self.chains.count - 1] += 1

    def add_copy(self, chain: int, record: int) -> int:
        row = self.copies.add()
        self.copies.serial[row] = self.copies_made
        self.copies.chain[row] = chain
        self.copies.record[row] = record
        self.copies_made += 1
        return self.copies.serial[row] & FIRST_COPY - 1 | FIRST_COPY

    def add_deferred(self, key: int, chain: int) -> None:
        row = self.deferred.add()
        self.deferred.key[row] = key
        self.deferred.chain[row] = chain

    def give_number(self, number: int, chain: int) -> None:
        while self.numbered.count <= number:
            self.numbered.append(0)
        self.numbered.values[number] = chain + 1

    def with_number(self, number: int) -> int:
        """NO_STACK if none has been given it."""
        return self.numbered.values[number] - 1 if number < self.numbered.count else NO_STACK
