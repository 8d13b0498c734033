"""Stacks that end in a copy of the user stack. No two are known to be alike until unwound."""

import numpy as np

from perf_parsers.columns import Column, Table, column, grown

FIRST_COPY = 1 << 30  # the stack numbers from here on; they come round again after as many


class _Rows(Table):
    serial: Column = column("i8")
    chain: Column = column("i4")  # the number of the stack without its copy
    address: Column = column("i8")  # of the raw record


class StackCopies:
    """Another thread may look up the numbers that it was told of."""

    def __init__(self) -> None:
        self._room = self._rows = _Rows.build()
        self._count = 0

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, chains: Column, addresses: Column) -> Column:
        """Returns their stack numbers."""
        used, serials = len(self), np.arange(self._count, self._count + len(chains))
        self._room = _Rows(*(grown(each, used + len(chains)) for each in vars(self._room).values()))
        for values, more in zip(
            vars(self._room).values(), (serials, chains, addresses), strict=True
        ):
            values[used : used + len(chains)] = more
        self._rows, self._count = self._room[: used + len(chains)], self._count + len(chains)
        return serials % FIRST_COPY + FIRST_COPY

    def split(self, stacks: Column) -> tuple[Column, Column]:
        """Each stack without its copy, and the address of the copy's record, or -1.

        A stack that has been forgotten is -1 too.
        """
        rows, last = self._rows, self._count - 1
        chains, addresses = stacks.astype(np.int32), np.full(len(stacks), -1)
        copied = np.flatnonzero(stacks >= FIRST_COPY)
        chains[copied] = -1
        if len(copied) and len(rows):
            serials = last - (last - stacks[copied].astype(np.int64)) % FIRST_COPY
            places = rows.serial.searchsorted(serials).clip(max=len(rows) - 1)
            is_kept = rows.serial[places] == serials
            copied, places = copied[is_kept], places[is_kept]
            chains[copied], addresses[copied] = rows.chain[places], rows.address[places]
        return chains, addresses

    def is_mostly_before(self, address: int) -> bool:
        return len(self) > 0 and bool(self._rows.address[len(self) // 2] < address)

    def forget_before(self, address: int, in_use: Column) -> None:
        """Keeps the stacks `in_use` however old, as those of threads that still sleep."""
        rows = self._rows
        is_used = np.isin(rows.serial % FIRST_COPY + FIRST_COPY, in_use)
        self._room = self._rows = rows[(rows.address >= address) | is_used]
