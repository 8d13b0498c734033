"""Carries objects from a forked child to its parent."""

import os
import pickle
import select
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

_Message = TypeVar("_Message")
_SLOTS = 6


class Channel(Generic[_Message]):
    """Make it before the fork. A pipe alone holds too little for the child to work ahead.

    Messages lie in files in memory, and two pipes pass the numbers of the full and the free ones.
    """

    def __init__(self) -> None:
        self._slots = [os.memfd_create("perf-tui") for _ in range(_SLOTS)]
        self._full, self._free = os.pipe(), os.pipe()
        self._spare = list(range(_SLOTS))

    def send(self, message: _Message) -> None:
        if not self._spare or select.select([self._free[0]], [], [], 0)[0]:
            self._spare += os.read(self._free[0], _SLOTS)
        number = self._spare.pop()  # the one that was last used has its pages already
        with self._open(number, "wb") as slot:
            pickle.dump(message, slot, protocol=5)
        os.write(self._full[1], bytes([number]))

    def receive(self) -> Iterator[_Message]:
        """Until the child has ended."""
        while number := os.read(self._full[0], 1):
            with self._open(number[0], "rb") as slot:
                message = pickle.load(slot)
            os.write(self._free[1], number)
            yield message

    def stop_sending(self) -> None:
        os.close(self._full[1])

    def close(self) -> None:
        for descriptor in (*self._slots, self._full[0], *self._free):
            os.close(descriptor)

    def _open(self, number: int, mode: str) -> IO[bytes]:
        os.lseek(self._slots[number], 0, os.SEEK_SET)
        return open(self._slots[number], mode, closefd=False)
