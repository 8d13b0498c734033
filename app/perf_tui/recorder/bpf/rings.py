"""The rings that the kernel fills: BPF's, our queues of socket events, and those of perf events.

Between reading how far one is filled and reading its records, we give up the interpreter lock,
which orders the two on any processor.
"""

import ctypes
import fcntl
import mmap
import os
import struct
from collections.abc import Iterable, Iterator

import numpy as np

from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers
from perf_parsers.perf import transfers
from perf_parsers.perf.attr import Attr, pack_attr
from perf_parsers.perf.framing import Framer
from perf_tui.lifetime import libc
from perf_tui.recorder.bpf import libbpf
from perf_tui.recorder.bpf.ring_scan import frame_ring

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_CLOSE_ON_EXEC = 8
_ENABLE, _DISABLE, _SET_OUTPUT, _SET_FILTER, _GET_ID = (
    0x2400,
    0x2401,
    0x2405,
    0x40082406,
    0x80082407,
)
QUEUES = 3  # on each CPU
_HEAD, _TAIL = 128, 129  # among the words of a perf ring's first page


class BpfRing:
    def __init__(self, size: int) -> None:
        self.descriptor, self._size, page = libbpf.new_ring(size), size, mmap.PAGESIZE
        self._tail = memoryview(mmap.mmap(self.descriptor, page)).cast("Q")
        whole = memoryview(
            mmap.mmap(self.descriptor, page + 2 * size, prot=mmap.PROT_READ, offset=page)
        )
        self._head, self.data = whole[:8].cast("Q"), whole[page:]
        self._words, self._marked, self._scanned = self.data.cast("q"), 0, 0

    def mark(self) -> None:
        """What comes later is for the next round."""
        self._marked = self._head[0]

    def scan(self, starts: Numbers) -> None:
        first = self._tail[0] % self._size >> 3
        stop = first + (self._marked - self._tail[0] >> 3)
        self._scanned = 8 * (frame_ring(self._words, first, stop, starts) - first)

    def release(self) -> None:
        self._tail[0] += self._scanned


def queue_rows(ring_bytes: int) -> int:
    """Each of a CPU's queues has an eighth of its ring's size."""
    return ring_bytes // 8 // transfers.RAW_BYTES


class TransferQueues:
    """As in sockets.h."""

    def __init__(self, queues: int, data: int, *, count: int, rows: int) -> None:
        self._ends = np.frombuffer(mmap.mmap(queues, 64 * count), "i8").reshape(count, 8)
        whole = mmap.mmap(data, count * rows * transfers.RAW_BYTES)
        self._rows = np.frombuffer(whole, f"V{transfers.RAW_BYTES}").reshape(count, rows)
        self._marked = self._ends[:, 0].copy()

    def mark(self) -> None:
        self._marked = self._ends[:, 0].copy()

    def take(self) -> Iterator[memoryview]:
        """Stretches of rows. Each holds until the next is asked for."""
        tails, size = self._ends[:, 1], self._rows.shape[1]
        for queue in np.flatnonzero(self._marked > tails).tolist():
            first, count = int(tails[queue]) % size, int(self._marked[queue] - tails[queue])
            own = self._rows[queue]
            yield own[first : first + count].view("q").data
            yield own[: max(first + count - size, 0)].view("q").data
            tails[queue] += count


class PerfEvent:
    """On one CPU, for every task. Raises `OSError`."""

    def __init__(self, attr: Attr, cpu: int) -> None:
        self.cpu, raw = cpu, ctypes.create_string_buffer(pack_attr(attr, "<"))
        numbers = map(ctypes.c_long, (-1, cpu, -1, _CLOSE_ON_EXEC))
        self.descriptor: int = libc.syscall(_PERF_EVENT_OPEN[os.uname().machine], raw, *numbers)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.id: int = struct.unpack("Q", fcntl.ioctl(self.descriptor, _GET_ID, bytes(8)))[0]

    def write_into(self, ring: "PerfRing") -> None:
        fcntl.ioctl(self.descriptor, _SET_OUTPUT, ring.descriptor)

    def filter(self, expression: str) -> None:
        fcntl.ioctl(self.descriptor, _SET_FILTER, expression.encode() + b"\0")

    def turn(self, is_on: bool) -> None:
        fcntl.ioctl(self.descriptor, _ENABLE if is_on else _DISABLE)


class PerfRing:
    def __init__(self, event: PerfEvent, size: int) -> None:
        self.descriptor = event.descriptor
        whole = memoryview(mmap.mmap(event.descriptor, mmap.PAGESIZE + size))
        self._places, self._data = whole[: mmap.PAGESIZE].cast("Q"), whole[mmap.PAGESIZE :]
        self._marked = 0

    def mark(self) -> int:
        """Returns how many bytes there are to take."""
        self._marked = self._places[_HEAD]
        return self._marked - self._places[_TAIL]

    def take(self, into: memoryview) -> int:
        first, size = self._places[_TAIL] % len(self._data), self._marked - self._places[_TAIL]
        before_end = min(size, len(self._data) - first)
        into[:before_end] = self._data[first : first + before_end]
        into[before_end:size] = self._data[: size - before_end]
        return size

    def release(self) -> None:
        self._places[_TAIL] = self._marked


class PerfRings:
    def __init__(self, rings: Iterable[PerfRing]) -> None:
        self.rings = list(rings)
        self._buffer, self._framer = zeros("B", 8), Framer("<")
        self._framer.use(self._buffer)

    def take(self) -> tuple[memoryview, memoryview]:
        """All that they have, and where each record begins. It holds until the next call."""
        sizes = [(ring, ring.mark()) for ring in self.rings]
        filled, rings = 0, [ring for ring, size in sizes if size]
        if (total := sum(size for _, size in sizes)) > len(self._buffer):
            self._buffer = zeros("B", 2 * total)
            self._framer.use(self._buffer)
        self._framer.frame_all(0)  # only to give up the lock
        for ring in rings:
            filled += ring.take(self._buffer[filled:])
        self._framer.frame_all(filled)
        for ring in rings:
            ring.release()
        return self._buffer, self._framer.starts.view()
