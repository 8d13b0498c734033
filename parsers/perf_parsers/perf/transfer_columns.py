"""Turns the rows of socket events, as the BPF program writes them, into narrow columns."""

from perf_parsers.native import ALL_BITS, HASH_FACTOR, LOW_HALF, zeros
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.hash_table import HashTable

MOST_ROWS = 1 << 14
_LONGEST_STEP_NS = (1 << 31) - 1


class TransferColumns:
    """A party is a socket, a goroutine and a tid, of which there are far fewer than rows."""

    def __init__(self) -> None:
        self.steps = zeros("i", MOST_ROWS)  # from the time before
        self.whats = zeros("I", MOST_ROWS)
        self.places = zeros("H", MOST_ROWS)  # among the parties
        self.parties = zeros("q", 3 * MOST_ROWS)
        self.party_count = self.latest = 0

    def fill(self, words: memoryview) -> int:
        """Of four words to a row. Returns how many of the first rows it has room for."""
        known, count, before = HashTable(), 0, words[0]
        self.party_count = self.latest = 0
        with cython.nogil:
            while count < min(len(words) >> 2, MOST_ROWS):
                time, socket = words[4 * count], words[4 * count + 1]
                goroutine, tid = words[4 * count + 2], words[4 * count + 3] & LOW_HALF
                if not -_LONGEST_STEP_NS <= time - before <= _LONGEST_STEP_NS:
                    break
                party = known.number(
                    (socket * HASH_FACTOR + goroutine) * HASH_FACTOR + tid & ALL_BITS
                )
                if party == self.party_count:
                    self.parties[3 * party], self.parties[3 * party + 1] = socket, goroutine
                    self.parties[3 * party + 2] = tid
                    self.party_count += 1
                self.steps[count], self.places[count] = time - before, party
                self.whats[count] = words[4 * count + 3] >> 32 & LOW_HALF
                self.latest, before, count = max(self.latest, time), time, count + 1
        return count
