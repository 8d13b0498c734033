"""Which stacks a target needs, and how much of them this machine can afford."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from perf_parsers.elf.cfi import FrameTable
from perf_parsers.elf.file import AARCH64, X86_64, Elf
from perf_parsers.errors import FormatError
from perf_tui.symbols.binary import open_regular

WAIT_COPY_BYTES = 1024
_CHAIN_SAMPLE_BYTES = 400  # a clock sample with a typical call chain
_FRAME_POINTER = {X86_64: 6, AARCH64: 29}  # as DWARF numbers the registers
_LIBC = re.compile(r"/\S*/(?:libc\.so|libc-\d|ld-musl)\S*")


class Clock(NamedTuple):
    """How running code is sampled."""

    hertz: int
    copy_bytes: int = 0  # of the user stack; without a copy, frame pointers are followed

    @property
    def bytes_per_cpu_second(self) -> int:
        return self.hertz * (self.copy_bytes + _CHAIN_SAMPLE_BYTES)


BY_FRAME_POINTERS = Clock(499)
# By the most CPUs that each is for. With all of them busy, none writes more than 14 MiB a second.
_COPYING_CLOCKS = {
    4: Clock(199, 16384),
    8: Clock(199, 8192),
    16: Clock(99, 8192),
    32: Clock(49, 8192),
    64: Clock(49, 4096),
}
_LEAST_COPYING_CLOCK = Clock(19, 4096)


def copying_clock(cpus: int) -> Clock:
    fitting = (clock for most, clock in _COPYING_CLOCKS.items() if cpus <= most)
    return next(fitting, _LEAST_COPYING_CLOCK)


def needs_copies(pids: Sequence[int], command: Sequence[str]) -> bool:
    """Frame pointers will do only if the target has them, and so has this machine's libc.

    That libc stands for the distribution's other programs, any of which may be the culprit.
    """
    if os.uname().machine not in ("x86_64", "aarch64"):  # there is no unwinder for the others
        return False
    programs = [Path(f"/proc/{pid}/exe") for pid in pids]
    programs += [Path(shutil.which(name) or name) for name in command[:1]]
    libraries = [path for process in (os.getpid(), *pids) for path in _libc_of(process)]
    return not all(map(keeps_frame_pointers, [*libraries, *programs]))


def _libc_of(process: int) -> Iterator[Path]:
    with suppress(OSError):
        if found := _LIBC.search(Path(f"/proc/{process}/maps").read_text(errors="replace")):
            yield Path(f"/proc/{process}/root{found[0]}")


def keeps_frame_pointers(path: Path) -> bool:
    """False for what cannot be judged, such as a script."""
    with suppress(FormatError):
        if file := open_regular(path):
            elf = Elf(file)
            register = _FRAME_POINTER.get(elf.machine)
            if elf.has(".gopclntab"):  # Go always does, and has no .eh_frame to show it
                return True
            if register and elf.has(".eh_frame"):
                return FrameTable(elf, ".eh_frame").share_with_frame_record(register) > 0.8
    return False
