"""The stacks of a `StackTable` at one moment, by their numbers."""

from functools import cached_property

import numpy as np

from perf_parsers.columns import Column, arrays_of, bounds_of, spans
from perf_parsers.model.events import FIRST_COPY, NO_STACK, Mode
from perf_parsers.model.stack_table import StackTable
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers

_DEFERRED_IN_FLIGHT = 4096  # so many of the latest may still get their samples


class Stacks:
    def __init__(self, table: StackTable) -> None:
        self._chains, self._copies = arrays_of(table.chains), arrays_of(table.copies)
        self._deferred, frames = arrays_of(table.deferred), arrays_of(table.frames)
        self._chains_made, self._copies_made = table.chains_made, table.copies_made
        self.address, self.mode = frames["address"], frames["mode"]

    @property
    def copy_count(self) -> int:
        return len(self._copies["serial"])

    def split(self, stacks: Column) -> tuple[Column, Column]:
        """Each stack without its copy, and the address of the copy's record, or -1."""
        chains, records = stacks.astype(np.int32), np.full(len(stacks), -1)
        copied = np.flatnonzero(stacks >= FIRST_COPY)
        chains[copied] = NO_STACK
        rows = self._copy_rows(stacks[copied])
        copied, rows = copied[rows >= 0], rows[rows >= 0]
        chains[copied], records[copied] = self._copies["chain"][rows], self._copies["record"][rows]
        return chains, records

    def frames(self, chains: Column) -> tuple[Column, Column]:
        """Places in `address` and `mode`, innermost first and joined; and each chain's depth."""
        rows = self._chain_rows(chains)
        depths, known = np.zeros(len(rows), np.int64), rows[rows >= 0]
        depths[rows >= 0] = self._chains["depth"][known]
        return spans(self._chains["first"][known], depths[rows >= 0]), depths

    def deferred_chains(self, keys: Column) -> Column:
        return np.array([self._by_key.get(key, NO_STACK) for key in keys.tolist()], np.int64)

    @cached_property
    def _by_key(self) -> dict[int, int]:
        return dict(zip(*(self._deferred[name].tolist() for name in ("key", "chain")), strict=True))

    def _chain_rows(self, chains: Column) -> Column:
        return _rows(self._chains["serial"], self._chains_made, chains)

    def _copy_rows(self, stacks: Column) -> Column:
        return _rows(self._copies["serial"], self._copies_made, stacks - FIRST_COPY)


def _rows(serials: Column, made: int, numbers: Column) -> Column:
    """-1 for a number that is none, or has been forgotten."""
    numbers = numbers.astype(np.int64)
    if len(serials) == made <= FIRST_COPY:
        return np.where(numbers < made, numbers, -1)
    wanted = made - 1 - (made - 1 - numbers) % FIRST_COPY
    rows = serials.searchsorted(wanted)
    return np.where((np.append(serials, -1)[rows] == wanted) & (numbers >= 0), rows, -1)


def forget_stacks_except(table: StackTable, in_use: Column) -> None:
    """The `Stacks` that were made before keep all that they had."""
    old = Stacks(table)
    copies = np.setdiff1d(old._copy_rows(in_use[in_use >= FIRST_COPY]), -1)
    chains = np.append(old.split(in_use)[0], np.asarray(table.numbered.view()) - 1)
    frames = old.frames(chains)[0]
    is_awaited = np.isin(
        old._deferred["key"], old.address[frames[old.mode[frames] == Mode.DEFERRED]]
    )
    is_awaited[-_DEFERRED_IN_FLIGHT:] = True
    rows = np.setdiff1d(old._chain_rows(np.append(chains, old._deferred["chain"][is_awaited])), -1)

    kept = {name: values[rows] for name, values in old._chains.items()}
    frames = spans(kept["first"], kept["depth"])
    table.chains.replace(kept | {"first": bounds_of(kept["depth"])[:-1]})
    table.frames.replace({"address": old.address[frames], "mode": old.mode[frames]})
    table.copies.replace({name: values[copies] for name, values in old._copies.items()})
    table.deferred.replace({name: values[is_awaited] for name, values in old._deferred.items()})
    hashes = np.asarray(table.hashes.keys)[rows]
    table.hashes = HashTable(table.chains.allocate)
    table.hashes.number_all(hashes.data, np.empty(len(rows), np.int32).data, Numbers())
