"""Names for the kernel and its modules, from a kallsyms of the same build."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.file import build_id_in_notes
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.elf.symbol_text import Kallsyms
from perf_parsers.model.events import Mmap
from perf_parsers.model.info import TraceInfo
from perf_tui.symbols.binary import (
    Binary,
    Standing,
    Symbol,
    SymbolOptions,
    cache_entry,
    read_bytes,
    same_build,
    symbol_at,
)

KERNEL = "[kernel.kallsyms]"
_LARGEST_IMAGE = 256 << 20  # older perf stretches the kernel's map to the next module
_PAGE = 1 << 12
_FETCH = (
    "Pass --kallsyms with a copy of /proc/kallsyms, read as root on that kernel, "
    "or run `perf-tui pack` where it was recorded."
)


class KernelCode(Binary):
    def __init__(self, path: str, name: str, build_id: bytes = b"") -> None:
        super().__init__(path, name, build_id, is_kernel=True)
        self.slide = 0  # KASLR puts the code elsewhere at each boot

    def addresses(self, offsets: Column) -> Column:
        return offsets + np.uint64(self.slide % (1 << 64))


class Kernel(KernelCode):
    def __init__(self, image: Mmap | None, recording: TraceInfo, options: SymbolOptions) -> None:
        super().__init__(KERNEL, KERNEL, image and image.build_id or kernel_build_id(recording))
        self._kallsyms: Kallsyms | None = None
        self.advice = f"It is not the kernel that runs here. {_FETCH}"
        for path, is_vouched_for in self._candidates(image, recording, options):
            if (source := read_bytes(path)) is None:
                if options.kallsyms:
                    self.advice = f"{path} is not a file that can be read. {_FETCH}"
                continue
            kallsyms = Kallsyms(source)
            reference = image and image.path.removeprefix(KERNEL) or "_text"
            now = kallsyms.address_of(reference) or kallsyms.address_of("_stext")
            then = image.file_offset if image and image.file_offset else now
            if now is None or then is None:
                self.advice = f"{path} lacks the kernel's addresses, which only root sees. {_FETCH}"
            elif not _has_size_of(kallsyms, now, image, by_default=is_vouched_for):
                self.standing = Standing.MISMATCHED
                self.advice = f"{path} is from another build of the kernel. {_FETCH}"
            else:
                self._kallsyms, self.slide = kallsyms, now - then
                self.use([kallsyms.table()], path)
                return

    def _candidates(
        self, image: Mmap | None, recording: TraceInfo, options: SymbolOptions
    ) -> Iterator[tuple[Path, bool]]:
        if options.kallsyms:
            yield options.kallsyms, True
            return
        if self.build_id:
            yield cache_entry(self.build_id) / "kallsyms", True
            with suppress(OSError):
                running = build_id_in_notes(Path("/sys/kernel/notes").read_bytes(), "=")
                if same_build(self.build_id, running):
                    yield Path("/proc/kallsyms"), True
        elif image and recording.kernel in ("", os.uname().release):
            yield Path("/proc/kallsyms"), False

    @cached_property
    def _variables(self) -> SymbolTable | None:
        return self._kallsyms.variables() if self._kallsyms else None

    def _find_variable(self, offset: int) -> Symbol | None:
        """kallsyms has no sizes, and the bound of a section would name all that follows it."""
        found = symbol_at(self._variables, offset, self.slide)
        is_near = found and offset - found.start < _PAGE and not found.name.startswith("_")
        return found if is_near else None

    def module(self, mapping: Mmap) -> KernelCode:
        name = re.sub(r"^\[|\]$|\.ko(\.\w+)?$", "", os.path.basename(mapping.path))
        name = name.replace("-", "_")
        module = KernelCode(mapping.path, f"[{name}]", mapping.build_id)
        table = self._kallsyms.table(name) if self._kallsyms and name else SymbolTable.of([])
        module.advice = self.advice or f"{self.origin} does not list this module. Load it first."
        if len(table):
            first = int(table.starts[0])
            if self.slide or not mapping.start <= first < mapping.end:  # from another boot
                module.slide = first - first % _PAGE - mapping.start
            module.use([table], self.origin)
        return module


def kernel_build_id(recording: TraceInfo) -> bytes:
    named = (path for path in recording.build_ids if os.path.basename(path).startswith("vmlinux"))
    return recording.build_ids.get(KERNEL) or recording.build_ids.get(next(named, ""), b"")


def _has_size_of(kallsyms: Kallsyms, start: int, image: Mmap | None, by_default: bool) -> bool:
    """kallsyms has no build id, but two builds hardly ever have the same size."""
    size = image.end - image.start if image else 0
    ends = [kallsyms.address_of(name) for name in ("_etext", "_edata", "_end")]
    if not 0 < size < _LARGEST_IMAGE or not any(ends):
        return by_default
    return start + size in ends
