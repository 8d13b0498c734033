"""Carries objects from a forked child to its parent."""

import os
import pickle
import select
from collections.abc import Iterator
from typing import Generic, TypeVar

_Message = TypeVar("_Message")
_SLOTS = 6


class Channel(Generic[_Message]):
    """Make it before the fork. A pipe alone holds too little for the child to work ahead.

    Messages lie in files in memory, and two pipes pass the numbers of the full and the free ones.
    """

    def __init__(self) -> None:
        self._slots = [open(os.memfd_create("perf-tui"), "r+b", 0) for _ in range(_SLOTS)]  # noqa: SIM115
        self._full, self._free = os.pipe(), os.pipe()
        self._spare = list(range(_SLOTS))

    def send(self, message: _Message) -> None:
        if not self._spare or select.select([self._free[0]], [], [], 0)[0]:
            self._spare += os.read(self._free[0], _SLOTS)
        number = self._spare.pop()  # the one that was last used has its pages already
        self._slots[number].seek(0)
        pickle.dump(message, self._slots[number], protocol=5)
        os.write(self._full[1], bytes([number]))

    def receive(self) -> Iterator[_Message]:
        """Until the child has ended."""
        while number := os.read(self._full[0], 1):
            slot = self._slots[number[0]]
            slot.seek(0)
            message = pickle.load(slot)
            os.write(self._free[1], number)
            yield message

    def stop_sending(self) -> None:
        os.close(self._full[1])

    def close(self) -> None:
        for slot in self._slots:
            slot.close()
        for descriptor in (self._full[0], *self._free):
            os.close(descriptor)
