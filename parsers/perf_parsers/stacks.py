"""Call chains, stored once each as lists of frames that are stored once each."""

import numpy as np

from perf_parsers.abi import Misc
from perf_parsers.block import Block
from perf_parsers.columns import Column, bounds_of, grown, run_starts, spans
from perf_parsers.interning import Interner, scramble
from perf_parsers.stack_copies import StackCopies


class Mode:
    OTHER = 0  # a hypervisor or a guest
    KERNEL = Misc.KERNEL
    USER = Misc.USER
    # Placeholders for the user frames, which end a stack.
    DEFERRED = 3  # the address is a key of `StackTable.deferred`
    COPIED = 4  # the address stands for the frames that a copy of the stack unwinds to


_MARKER_MODES = {-128: Mode.KERNEL, -512: Mode.USER, -640: Mode.DEFERRED}
_FIRST_MARKER = np.uint64((1 << 64) - 4095)
_WEIGHT_BY_DEPTH = scramble(np.arange(1, (1 << 13) + 1)) | np.uint64(1)


def deferred_key(cookies: Column, tids: Column) -> Column:
    return cookies ^ scramble(tids)


class StackTable:
    """Only ever appended to, so another thread may read the stacks that it was told of."""

    def __init__(self) -> None:
        self._stacks = Interner()
        self._frames = Interner()
        self._bounds: Column = np.zeros(1, np.int64)
        self._members: Column = np.zeros(0, np.int32)
        self.address: Column = np.zeros(0, np.uint64)
        self.mode: Column = np.zeros(0, np.uint8)
        self.is_return: Column = np.zeros(0, bool)  # the call is the instruction before
        self.deferred: dict[int, int] = {}
        self.copies = StackCopies()

    def frames(self, stacks: Column) -> tuple[Column, Column]:
        """The frames of these stacks, innermost first, joined; and how many each stack has.

        They have to be without copies: see `StackCopies.split`.
        """
        starts = self._bounds[stacks]
        depths = np.where(stacks >= 0, self._bounds[stacks + 1] - starts, 0)
        return self._members[spans(starts, depths)], depths

    def intern(
        self,
        block: Block,
        ips: Column,
        cpumodes: Column,
        chains: tuple[Column, Column],
        tids: Column,
        copies: Column,
    ) -> Column:
        """A number for each sample's stack.

        `chains` holds each call chain's position and length. An ip of 0 is none, and `copies` is
        the record's address where it has a copy of the user stack, else -1.
        """
        starts, depths = chains
        hashes = scramble(scramble(ips) + cpumodes)
        if (deep := np.flatnonzero(depths)).size:
            steps = spans(np.zeros(len(deep), np.int64), depths[deep])
            entries = block.read("u8", np.repeat(starts[deep], depths[deep]) + steps * 8)
            entries ^= entries >> np.uint64(31)
            entries *= _WEIGHT_BY_DEPTH[steps]
            hashes[deep] += np.add.reduceat(entries, bounds_of(depths[deep])[:-1])
            marker = block.read("i8", starts[deep] + depths[deep] * 8 - 16)
            waiting = deep[marker == -640]
            hashes[waiting] += scramble(tids[waiting])  # a cookie belongs to its thread
        numbers, new = self._stacks.intern(hashes)
        if len(new):
            owner, address, mode = _chain_frames(block, starts[new], depths[new], cpumodes[new])
            waiting = mode == Mode.DEFERRED
            address[waiting] = deferred_key(address[waiting], tids[new][owner[waiting]])
            self._append(owner, address, mode, ips[new], cpumodes[new])
        if len(copied := np.flatnonzero(copies >= 0)):
            numbers[copied] = self.copies.add(numbers[copied], copies[copied])
        return numbers

    def _append(
        self,
        owner: Column,
        address: Column,
        mode: Column,
        ips: Column,
        cpumodes: Column,
    ) -> None:
        first = run_starts(owner)
        is_return = ~(first | run_starts(mode))
        kept = ~(first & (address == ips[owner])) & (address != 0)  # a chain repeats the ip
        led = np.flatnonzero(ips)
        owner = np.concatenate([led, owner[kept]])
        order = np.argsort(owner, kind="stable")
        address = np.concatenate([ips[led], address[kept]])[order]
        mode = np.concatenate([_plain_mode(cpumodes[led]), mode[kept]])[order]
        is_return = np.concatenate([led < 0, is_return[kept]])[order]

        known = self._frames.count
        frames, new = self._frames.intern(scramble(address) + (mode * 2 + is_return))
        self.address = _extended(self.address, known, address[new])
        self.mode = _extended(self.mode, known, mode[new])
        self.is_return = _extended(self.is_return, known, is_return[new])
        known = self._stacks.count - len(ips)
        used = int(self._bounds[known])
        self._members = _extended(self._members, used, frames)
        ends = used + np.cumsum(np.bincount(owner, minlength=len(ips)))
        self._bounds = _extended(self._bounds, known + 1, ends)


def _extended(values: Column, used: int, more: Column) -> Column:
    values = grown(values, used + len(more))
    values[used : used + len(more)] = more
    return values


def _plain_mode(cpumodes: Column) -> Column:
    return np.where(cpumodes <= Misc.USER, cpumodes, Mode.OTHER).astype(np.uint8)


def _chain_frames(
    block: Block, starts: Column, depths: Column, cpumodes: Column
) -> tuple[Column, Column, Column]:
    """For each address of these chains: its chain, itself, and the mode that a marker gave it."""
    owner = np.repeat(np.arange(len(starts)), depths)
    entries = block.read("u8", spans(starts, depths, 8))
    is_marker = entries >= _FIRST_MARKER
    mode = _plain_mode(cpumodes)[owner]
    mode[is_marker] = Mode.OTHER
    for marker, meaning in _MARKER_MODES.items():
        mode[entries.view(np.int64) == marker] = meaning
    setters = np.flatnonzero(is_marker | run_starts(owner))
    mode = np.repeat(mode[setters], np.diff(setters, append=len(owner)))
    kept = np.flatnonzero(~is_marker)
    return owner[kept], entries[kept], mode[kept]
