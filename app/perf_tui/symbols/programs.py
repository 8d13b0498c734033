"""Finds the user-space code that a recording ran: programs, libraries, the vdso and JITs."""

import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from perf_parsers.batch import Mmap
from perf_parsers.cfi import FrameTable, Rule
from perf_parsers.columns import Column
from perf_parsers.elf import Elf
from perf_parsers.errors import FormatError
from perf_parsers.recording import Recording
from perf_parsers.symbol_text import parse_jit_map
from perf_tui.symbols.binary import (
    Binary,
    Standing,
    SymbolOptions,
    cache_entry,
    open_regular,
    read_text,
    same_build,
)

_LARGEST_PAGE = 1 << 16
_FETCH = "Pass --symfs DIR with a copy, or run `perf-tui pack` where it was recorded."


def is_this_machine(recording: Recording) -> bool:
    """An unfinished file names no machine, and is mostly read where it is being written."""
    return recording.hostname in ("", os.uname().nodename)


def _under(root: Path | None, path: str | Path) -> Path:
    return Path(f"{root or ''}/{path}") if root else Path(path)


def _open_elf(path: Path) -> Elf | None:
    file = open_regular(path)
    return Elf(file) if file else None


class Program(Binary):
    """An ELF file. Names never come from one that differs from what was recorded."""

    def __init__(
        self, mapping: Mmap, build_id: bytes, recording: Recording, options: SymbolOptions
    ) -> None:
        path = mapping.path.removesuffix(" (deleted)")
        super().__init__(mapping.path, os.path.basename(mapping.path), build_id)
        self.elf: Elf | None = None
        self.debug: Elf | None = None
        self.keeps_frame_pointer = path == "[vdso]"
        self.advice = f"It is not on this machine. {_FETCH}"
        self._path, self._root = path, options.symfs
        for origin, elf, vouched in self._candidates(mapping, recording):
            if same_build(build_id, elf.build_id) if build_id else vouched and _fits(elf, mapping):
                self._load(elf, origin)
                return
            self.standing = Standing.MISMATCHED
            found, wanted = elf.build_id.hex()[:12] or "none", build_id.hex()[:12]
            self.advice = (
                f"{origin} has build id {found}, not the recorded {wanted}. {_FETCH}"
                if build_id
                else f"{origin} is not the file that ran, or cannot be shown to be. {_FETCH}"
            )

    def addresses(self, offsets: Column) -> Column:
        return self.elf.addresses(offsets) if self.elf else offsets

    def _candidates(self, mapping: Mmap, recording: Recording) -> Iterator[tuple[str, Elf, bool]]:
        """With each, whether it can be trusted where the recording has no build id."""
        is_here, paths = is_this_machine(recording), []
        if self._path.startswith("/"):
            paths = [Path(self._path), _under(Path(f"/proc/{mapping.pid}/root"), self._path)]
        given = [_under(self._root, self._path)] if self._root and paths else []
        if self.build_id:
            entry = cache_entry(self.build_id)
            paths += [entry / "elf", entry / "vdso", entry]
        for path in (*given, *paths):
            try:
                if elf := _open_elf(path):
                    # Overlay file systems put their own bits above the inode's.
                    is_same_inode = (path.stat().st_ino - mapping.inode) % (1 << 32) == 0
                    is_own = is_same_inode if mapping.inode else is_here
                    yield str(path), elf, path in given or (is_own and not self._root)
            except (FormatError, OSError) as error:
                self.advice = f"{path} cannot be read: {error}."
        if self._path == "[vdso]" and mapping.start >= 1 << 32:  # 32-bit tasks have another
            with suppress(FormatError, OSError):
                is_same_kernel = recording.kernel in ("", os.uname().release)
                yield "this kernel's vdso", _own_vdso(), is_here and is_same_kernel

    def _load(self, elf: Elf, origin: str) -> None:
        self.elf = elf
        with suppress(FormatError):
            if not elf.has(".debug_info") and (found := next(self._debug_files(elf), None)):
                origin, self.debug = found
        try:
            files = filter(None, (self.debug, elf))
            self.use([table for file in files for table in file.symbol_tables()], origin)
        except FormatError as error:
            self.advice = f"{origin} cannot be read: {error}."
            return
        is_full = self.debug or elf.has(".symtab") or elf.has(".gnu_debugdata")
        if not is_full and self._path != "[vdso]":
            self.standing = Standing.STRIPPED
            self.advice = "Only its exported functions have names. Install its debug package."

    def _debug_files(self, elf: Elf) -> Iterator[tuple[str, Elf]]:
        folder, digits, link = Path(self._path).parent, elf.build_id.hex(), elf.debug_link()
        paths = [f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"] if digits else []
        if link:
            folders = (folder, folder / ".debug", f"/usr/lib/debug{folder}")
            paths += [f"{each}/{link[0]}" for each in folders]
        paths += [f"/usr/lib/debug{self._path}.debug", f"/usr/lib/debug{self._path}"]
        found = [_under(root, path) for root in {self._root: 0, None: 0} for path in paths]
        for path in found + ([cache_entry(elf.build_id) / "debug"] if digits else []):
            with suppress(FormatError):
                if (debug := _open_elf(path)) and debug.has(".symtab"):
                    if digits:
                        is_its_own = debug.build_id == elf.build_id
                    else:
                        is_its_own = bool(link) and link == (path.name, _crc(debug))
                    if is_its_own:
                        yield str(path), debug

    @cached_property
    def _frame_tables(self) -> list[FrameTable]:
        places = ((self.elf, ".eh_frame"), (self.elf, ".debug_frame"), (self.debug, ".debug_frame"))
        tables = []
        for elf, section in places:
            with suppress(FormatError):
                if elf and elf.has(section):
                    tables.append(FrameTable(elf, section))
        return tables

    def _find_rule(self, offset: int) -> Rule | None:
        for table in self._frame_tables:
            assert self.elf
            with suppress(FormatError):
                if rule := table.rule_at(self.elf.address(offset)):
                    return rule
        return None


def _crc(elf: Elf) -> int:
    return zlib.crc32(elf.read(0, 1 << 62))


def _fits(elf: Elf, mapping: Mmap) -> bool:
    """Whether the map could be this file's code. A loader's first map covers the whole file."""
    last = mapping.file_offset + mapping.end - mapping.start
    return not mapping.file_offset or any(
        load.offset - _LARGEST_PAGE < mapping.file_offset
        and last < load.offset + load.size + _LARGEST_PAGE
        for load in elf.loads
        if load.is_code
    )


def _own_vdso() -> Elf:
    found = re.search(
        r"(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text(errors="replace")
    )
    if not found:
        raise FormatError("this process has no vdso")
    start, end = int(found[1], 16), int(found[2], 16)
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return Elf(io.BytesIO(os.pread(memory.fileno(), end - start, start)))


class JitCode(Binary):
    """Anonymous memory, named by the map file that its process writes."""

    def __init__(self, pid: int, recording: Recording, options: SymbolOptions) -> None:
        super().__init__(f"/tmp/perf-{pid}.map", f"[JIT] tid {pid}")
        self.keeps_frame_pointer = True
        self.advice = (
            f"There is no {self.path}. Have the runtime write one, as with "
            "`node --perf-basic-prof`, `python -X perf` or Java's -XX:+DumpPerfMapAtExit."
        )
        self._paths = [_under(options.symfs, self.path)] if options.symfs else []
        if is_this_machine(recording):
            status = read_text(Path(f"/proc/{pid}/status")) or ""
            inner = re.findall(r"^NSpid:.*\s(\d+)$", status, re.MULTILINE)
            self._paths += [Path(self.path)]
            self._paths += [Path(f"/proc/{pid}/root/tmp/perf-{own}.map") for own in inner]
        self._size_read = -1
        self.refresh()

    def refresh(self) -> None:
        """A live process goes on adding to its map."""
        for path in self._paths:
            with suppress(OSError):
                size = path.stat().st_size
                if size != self._size_read and (source := read_text(path)) is not None:
                    self._size_read = size
                    self.use([parse_jit_map(source)], path)
                if size == self._size_read:
                    return
