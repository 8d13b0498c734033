"""The threads that are asleep as a recording begins or ends, which may never run in it."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from perf_parsers.columns import Column
from perf_tui.recorder.bpf.program import Program
from perf_tui.recorder.capture.converter import Converter
from perf_tui.recorder.capture.events import SLEEPER, WAIT_STACK, OwnEvents
from perf_tui.recorder.capture.sleepers import Sleeper, chains_of
from perf_tui.recorder.capture.unwinding import Registers

# `struct sleeper` in recorder.c.
_SLEEPER = np.dtype(
    [
        *[(name, "i4") for name in ("pid", "tid", "state", "call")],
        *[("argument", "u8"), ("switches", "u8"), ("site", "i8")],
        *[("registers", "u8", 14), ("kernel_frames", "i8", 32)],
    ]
)
_AT_ONCE = 256


class Sleepers:
    def __init__(
        self,
        program: Program,
        converter: Converter,
        registers: Registers,
        between: Callable[[], None],
    ) -> None:
        """Takes their stacks, a few at a time. `between` keeps the rings from filling meanwhile."""
        self._program, self._converter = program, converter
        self._listed, self._chains = self._list(), list[list[int]]()
        for first in range(0, len(self._listed), _AT_ONCE):
            between()
            sleepers = [
                Sleeper(pid, tid, own[: len(registers.names)], self._kernel_frames(site, frames))
                for pid, tid, *_, site, own, frames in self._listed[
                    first : first + _AT_ONCE
                ].tolist()
            ]
            now = time.monotonic_ns()
            self._chains += chains_of(converter, sleepers, registers.mask, registers.sp, now)

    def _list(self) -> Column:
        return np.frombuffer(self._program.sleepers(), _SLEEPER)

    def _kernel_frames(self, site: int, frames: Column) -> list[int]:
        """Those of its switch-out are better: from outside, the kernel omits its own sleeps."""
        stack = self._converter.rewriter.stack_of(site)
        return (
            self._converter.rewriter.kernel_frames(stack)
            if stack >= 0
            else frames[frames != 0].tolist()
        )

    def samples(self, events: OwnEvents) -> Iterator[bytes]:
        """Of those that have not run since they were listed."""
        now = time.monotonic_ns()
        still = set(self._list()[["tid", "switches"]].tolist())
        for row, chain in zip(self._listed.tolist(), self._chains, strict=True):
            pid, tid, state, call, argument, switches, site, *_ = row
            if (tid, switches) in still:
                yield events.sample(SLEEPER, now, (state, call, argument), (pid, tid), chain)
                yield events.sample(WAIT_STACK, now, (), (pid, tid), chain) if site else b""
