"""Takes the stacks of sleeping threads from outside."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from perf_parsers.model.details import StackCopies
from perf_tui.recorder.capture.converter import Converter
from perf_tui.recorder.capture.unwinding import COPY_BYTES, place_in

_AT_ONCE = 128


class Sleeper(NamedTuple):
    pid: int
    tid: int
    registers: Sequence[int]
    kernel_frames: list[int]


def chains_of(
    converter: Converter, sleepers: Sequence[Sleeper], mask: int, sp: int, now: int
) -> Iterator[list[int]]:
    """The caller has to make sure that each has slept on meanwhile. `sp` is a register."""
    data = np.empty(min(len(sleepers), _AT_ONCE) * COPY_BYTES, np.uint8)
    for first in range(0, len(sleepers), _AT_ONCE):
        some = sleepers[first : first + _AT_ONCE]
        rows = np.arange(len(some))
        sizes = [
            _read(each.tid, each.registers[place_in(mask, sp)], data[at : at + COPY_BYTES].data)
            for each, at in zip(some, rows * COPY_BYTES, strict=True)
        ]
        registers = np.array([each.registers for each in some], np.uint64)
        every = np.ones(len(some), bool)
        copies = StackCopies(
            rows, mask, registers, every, ~every, data, rows * COPY_BYTES, np.array(sizes), False
        )
        walks = converter.unwinding.walks(copies, [each.pid for each in some], [now] * len(some))
        for each, walk in zip(some, walks.tolist(), strict=True):
            yield converter.rewriter.chain_of(each.kernel_frames, walk)


def _read(tid: int, address: int, into: memoryview) -> int:
    """As far as the stack goes."""
    with suppress(OSError, OverflowError), open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        return os.preadv(memory.fileno(), [into], address)
    return 0
