"""Dense numbers for 64-bit keys, a whole column at a time."""

import numpy as np

from perf_parsers.columns import Column, grown

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = -1


def scramble(keys: Column) -> Column:
    """A one-to-one mix of 64-bit values, so that sums of them make good hashes."""
    mixed: Column = keys.astype(np.uint64, copy=False) * _GOLDEN
    mixed ^= mixed >> np.uint64(29)
    mixed *= _GOLDEN
    return mixed


class Interner:
    """An open-addressed hash table. Numbers count up from 0 and never change."""

    def __init__(self) -> None:
        self.count = 0
        self._keys: Column = np.zeros(16, np.uint64)
        self._slots: Column = np.full(64, _EMPTY, np.int32)

    @property
    def keys(self) -> Column:
        return self._keys[: self.count]

    def intern(self, keys: Column) -> tuple[Column, Column]:
        """Each key's number; and for each new number, in order, a row that holds its key."""
        keys = keys.astype(np.uint64, copy=False)
        numbers = np.empty(len(keys), np.int32)
        new_rows = [np.zeros(0, np.int64)]
        done = 0
        while done < len(keys):
            # Room for every key of a piece to be new, without sizing the table by a whole
            # column of mostly repeated keys.
            piece = slice(done, done + max(1 << 15, self.count))
            self._make_room(len(keys[piece]))
            new_rows += [rows + done for rows in self._probe(keys[piece], numbers[piece])]
            done = piece.stop
        return numbers, np.concatenate(new_rows)

    def _home(self, keys: Column) -> Column:
        shift = np.uint64(65 - len(self._slots).bit_length())
        return ((keys * _GOLDEN) >> shift).view(np.int64)

    def _probe(self, keys: Column, numbers: Column) -> list[Column]:
        rows, slots, new_rows = np.arange(len(keys)), self._home(keys), []
        while len(rows):
            found = self._slots[slots]
            if len(vacant := np.flatnonzero(found == _EMPTY)):
                # Rows that want the same slot all write to it, and one of them stays.
                self._slots[slots[vacant]] = vacant
                winners = vacant[self._slots[slots[vacant]] == vacant]
                fresh = np.arange(self.count, self.count + len(winners))
                self._slots[slots[winners]] = fresh
                self._keys[fresh] = keys[winners]
                self.count += len(winners)
                new_rows.append(rows[winners])
                found = self._slots[slots]
            numbers[rows] = found
            missed = np.flatnonzero(self._keys.take(found) != keys)
            rows, keys = rows[missed], keys[missed]
            slots = (slots[missed] + 1) & (len(self._slots) - 1)
        return new_rows

    def _make_room(self, more: int) -> None:
        needed = self.count + more
        self._keys = grown(self._keys, needed)
        if needed * 2 <= len(self._slots):
            return
        self._slots = np.full(1 << (needed * 3).bit_length(), _EMPTY, np.int32)
        numbers, slots = np.arange(self.count), self._home(self.keys)
        while len(numbers):
            vacant = self._slots[slots] == _EMPTY
            self._slots[slots[vacant]] = numbers[vacant]
            homeless = self._slots[slots] != numbers
            numbers, slots = numbers[homeless], (slots[homeless] + 1) & (len(self._slots) - 1)


def group_rows(*columns: Column) -> tuple[Column, Column]:
    """Groups rows that agree in every column: each row's group, and one row of each group."""
    key = columns[0].astype(np.uint64)
    for values in columns[1:]:
        key = scramble(key)
        key += values.astype(np.uint64)
    return Interner().intern(key)
