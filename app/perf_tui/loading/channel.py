"""Carries objects from a forked child to its parent."""

import mmap
import os
import pickle
import select
import sys
from collections.abc import Iterator
from typing import Generic, TypeVar

_Message = TypeVar("_Message")
_SLOTS = 6
# Addresses, few of which are ever used. A recording that is sorted whole comes as one message.
_SLOT_BYTES = min(1 << 35, sys.maxsize >> 4)


def shared_memory(size: int) -> mmap.mmap:
    """Unlike an anonymous map, it counts against no limit until it is written to."""
    with open(os.memfd_create("perf-tui"), "r+b", 0) as file:
        file.truncate(size)
        memory = mmap.mmap(file.fileno(), size)
    memory.madvise(mmap.MADV_DONTDUMP)  # a core dump would fill it all in
    return memory


class Channel(Generic[_Message]):
    """Make it before the fork. A pipe alone is slower, and holds too little to work ahead.

    Messages lie in shared memory, and two pipes pass the numbers of the full and the free slots.
    """

    def __init__(self) -> None:
        self._slots = [shared_memory(_SLOT_BYTES) for _ in range(_SLOTS)]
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
            message = pickle.loads(self._slots[number[0]])
            os.write(self._free[1], number)
            yield message

    def stop_sending(self) -> None:
        os.close(self._full[1])

    def close(self) -> None:
        for slot in self._slots:
            slot.close()
        for descriptor in (self._full[0], *self._free):
            os.close(descriptor)
