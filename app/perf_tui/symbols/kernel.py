"""Names for the kernel and its modules, from a kallsyms or the files of the same build."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.file import Elf, build_id_in_notes
from perf_parsers.elf.relocatable import TEXT_START
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.elf.symbol_text import Kallsyms
from perf_parsers.errors import FormatError
from perf_parsers.model.events import Mmap
from perf_parsers.model.info import RecordedSymbols, TraceInfo
from perf_parsers.native import ALL_BITS
from perf_tui.symbols.binary import (
    Binary,
    CodeFile,
    Standing,
    Symbol,
    SymbolOptions,
    cache_entry,
    open_elf,
    owners_of,
    read_bytes,
    same_build,
    symbol_at,
)
from perf_tui.symbols.kernel_files import installed_vmlinux, module_files

KERNEL = "[kernel.kallsyms]"
_LARGEST_IMAGE = 256 << 20  # older perf stretches the kernel's map to the next module
_PAGE = 1 << 12
_FETCH = (
    "Pass --kallsyms with a copy of /proc/kallsyms, read as root on that kernel, "
    "or --vmlinux, or run `perf-tui pack` where it was recorded."
)


# A file, and what it adds to a recorded address.
_Files = Iterator[tuple[Path, Elf, int]]


class KernelCode(Binary):
    def __init__(self, path: str, name: str, build_id: bytes, files: Callable[[], _Files]) -> None:
        super().__init__(path, name, build_id, is_kernel=True)
        self.slide = 0  # KASLR puts the code elsewhere at each boot
        self._files = files

    def addresses(self, offsets: Column) -> Column:
        return offsets + np.uint64(self.slide % (1 << 64))

    def use_file(self) -> bool:
        for path, elf, slide in self._files():
            with suppress(FormatError):
                self.use(elf.symbol_tables(), path)
                self.slide = slide
                return True
        return False

    def use_recorded(self, recorded: RecordedSymbols | None, start: int) -> None:
        if recorded and recorded.symbols:
            self.use([SymbolTable.of(recorded.symbols)], "the recording")
            self.slide = 0 if recorded.counts_from == "memory" else recorded.origin - start

    def code_file(self) -> CodeFile | None:
        """Debug files are large, so they are looked for only now."""
        found: list[tuple[Path, Elf, int]] = []
        for each in self._files():
            found.append(each)
            if each[1].has(".debug_info"):
                break
        if not found:
            return None
        elf, slide, owners = found[0][1], found[0][2], owners_of(found[-1][0])
        return CodeFile(elf, found[-1][1], lambda offset: offset + slide & ALL_BITS, owners)


class Kernel(KernelCode):
    def __init__(self, image: Mmap | None, recording: TraceInfo, options: SymbolOptions) -> None:
        build_id = image and image.build_id or kernel_build_id(recording)
        super().__init__(KERNEL, KERNEL, build_id, self._images)
        self._image, self._recording, self._options = image, recording, options
        self._reference = image and image.path.removeprefix(KERNEL) or "_text"
        self._kallsyms: Kallsyms | None = None
        self._kallsyms_slide = 0
        self.refusal = ""  # of --vmlinux
        self.advice = f"It is not the kernel that runs here. {_FETCH}"
        self._use_kallsyms()  # which also serves the modules
        if options.vmlinux or not self._kallsyms:
            self.use_file()
        if not self.tables:
            self.use_recorded(recording.symbols.get(KERNEL), 0)

    def _use_kallsyms(self) -> None:
        image = self._image
        for path, is_vouched_for in self._candidates(image, self._recording, self._options):
            if (source := read_bytes(path)) is None:
                if self._options.kallsyms:
                    self.advice = f"{path} is not a file that can be read. {_FETCH}"
                continue
            kallsyms = Kallsyms(source)
            now = kallsyms.address_of(self._reference) or kallsyms.address_of("_stext")
            then = image.file_offset if image and image.file_offset else now
            if now is None or then is None:
                self.advice = f"{path} lacks the kernel's addresses, which only root sees. {_FETCH}"
            elif not _has_size_of(kallsyms.address_of, now, image, by_default=is_vouched_for):
                self.standing = Standing.MISMATCHED
                self.advice = f"{path} is from another build of the kernel. {_FETCH}"
            else:
                self._kallsyms, self._kallsyms_path = kallsyms, path
                self.slide = self._kallsyms_slide = now - then
                self.use([kallsyms.table()], path)
                return

    def _images(self) -> _Files:
        if given := self._options.vmlinux:
            try:
                if (elf := open_elf(given)) is None:
                    raise FormatError("it is not a file that can be read")
                if self.build_id and not same_build(self.build_id, elf.build_id):
                    raise FormatError("it is another build of the kernel")
                yield given, elf, self._slide_of(elf)
            except FormatError as error:
                self.refusal = f"{given} is not used: {error}."
        for path, elf in installed_vmlinux(self.build_id, self._recording.kernel, self._options):
            with suppress(FormatError):
                yield path, elf, self._slide_of(elf)

    def _slide_of(self, elf: Elf) -> int:
        if (now := elf.symbol_address(self._reference) or elf.symbol_address("_stext")) is None:
            raise FormatError("it has no kernel's symbols")
        if not self.build_id and not _has_size_of(elf.symbol_address, now, self._image, True):
            raise FormatError("it is another build of the kernel")
        return now - (self._image and self._image.file_offset or now)

    def _candidates(
        self, image: Mmap | None, recording: TraceInfo, options: SymbolOptions
    ) -> Iterator[tuple[Path, bool]]:
        if options.kallsyms:
            yield options.kallsyms, True
            return
        if options.recording:  # the folder of `perf record --kcore`, or the file in it
            folder = (
                options.recording.parent if options.recording.name == "data" else options.recording
            )
            yield folder / "kcore_dir" / "kallsyms", True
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
        found = symbol_at(self._variables, offset, self._kallsyms_slide)
        is_near = found and offset - found.start < _PAGE and not found.name.startswith("_")
        return found if is_near else None

    def module(self, mapping: Mmap) -> KernelCode:
        name = re.sub(r"^\[|\]$|\.ko(\.\w+)?$", "", os.path.basename(mapping.path))
        name = name.replace("-", "_")
        build_id = mapping.build_id or self._recording.build_ids.get(mapping.path, b"")
        files = partial(_module_files, mapping, build_id, self._options)
        module = KernelCode(mapping.path, f"[{name}]", build_id, files)
        table = self._kallsyms.table(name) if self._kallsyms and name else SymbolTable.of([])
        module.advice = self.advice or (
            f"{self.origin} does not list this module. Load it, or pass --symfs DIR with its file."
        )
        if len(table):
            first = int(table.starts[0])
            if (
                self._kallsyms_slide or not mapping.start <= first < mapping.end
            ):  # from another boot
                module.slide = first - first % _PAGE - mapping.start
            module.use([table], self._kallsyms_path)
        elif not module.use_file():
            module.use_recorded(self._recording.symbols.get(mapping.path), mapping.start)
        return module


def _module_files(mapping: Mmap, build_id: bytes, options: SymbolOptions) -> _Files:
    for path, elf in module_files(mapping.path, build_id, options):
        yield path, elf, TEXT_START - mapping.start


def kernel_build_id(recording: TraceInfo) -> bytes:
    named = (path for path in recording.build_ids if os.path.basename(path).startswith("vmlinux"))
    return recording.build_ids.get(KERNEL) or recording.build_ids.get(next(named, ""), b"")


def _has_size_of(
    address_of: Callable[[str], int | None], start: int, image: Mmap | None, by_default: bool
) -> bool:
    """kallsyms has no build id, but two builds hardly ever have the same size."""
    size = image.end - image.start if image else 0
    ends = [address_of(name) for name in ("_etext", "_edata", "_end")]
    if not 0 < size < _LARGEST_IMAGE or not any(ends):
        return by_default
    return start + size in ends
