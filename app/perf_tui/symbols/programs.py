"""Finds the user-space code that a recording ran: programs, libraries, the vdso and JITs."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from perf_parsers.columns import Column
from perf_parsers.elf.file import I386, X86_64, Elf
from perf_parsers.elf.rules import Rule
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.elf.symbol_text import parse_jit_map
from perf_parsers.errors import FormatError
from perf_parsers.model.events import Mmap
from perf_parsers.model.info import TraceInfo
from perf_tui.symbols.binary import (
    Binary,
    Standing,
    Symbol,
    SymbolOptions,
    cache_entry,
    open_regular,
    owners_of,
    read_text,
    same_build,
    symbol_at,
)

if TYPE_CHECKING:
    from perf_parsers.elf.cfi import FrameTable

_X86_PAGE, _LARGEST_PAGE = 1 << 12, 1 << 16
_VDSO = "[vdso]"
_FETCH = "Pass --symfs DIR with a copy, or run `perf-tui pack` where it was recorded."


def is_this_machine(recording: TraceInfo) -> bool:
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
        self, mapping: Mmap, build_id: bytes, recording: TraceInfo, options: SymbolOptions
    ) -> None:
        path = mapping.path.removesuffix(" (deleted)")
        super().__init__(mapping.path, os.path.basename(mapping.path), build_id)
        self.elf: Elf | None = None
        self.debug: Elf | None = None
        self.keeps_frame_pointer = path == _VDSO
        self._path, self._root = path, options.symfs
        self._process_root = Path(f"/proc/{mapping.pid}/root")
        self.owners = owners_of(options.recording)  # of all that has a say in its source paths
        self._recorded_by = options.recorded_by()
        complaints: list[tuple[Standing, str]] = []
        for origin, is_given in self._places():
            try:
                if (elf := _open_elf(origin)) is None:
                    continue
                doubt = self._doubt(elf, origin, is_given, mapping, recording)
            except (FormatError, OSError) as error:
                standing, doubt = Standing.MISSING, f"cannot be read: {error}"
            else:
                if not doubt:
                    self._load(elf, str(origin))
                    self.owners |= owners_of(origin, self.origin)
                    return
                standing = Standing.MISMATCHED
            # Whoever passes --symfs knows that this machine's files are not the recorded ones.
            if is_given or not self._root:
                complaints.append((standing, f"{origin} {doubt}. {_FETCH}"))
        if path == _VDSO:
            self._use_own_vdso(mapping, recording)
        elif complaints:
            self.standing, self.advice = complaints[0]
        elif self._root:
            self.advice = f"There is no {_under(self._root, path)}. Copy it from where it ran."
        else:
            self.advice = f"It is not on this machine. {_FETCH}"
        self.is_elsewhere = not self._root and path != _VDSO

    def addresses(self, offsets: Column) -> Column:
        return self.elf.addresses(offsets) if self.elf else offsets

    def _places(self) -> Iterator[tuple[Path, bool]]:
        """With each, whether the user gave it."""
        if self._path.startswith("/"):
            if self._root:
                yield _under(self._root, self._path), True
            yield Path(self._path), False
            yield _under(self._process_root, self._path), False
        if self.build_id:
            entry = cache_entry(self.build_id)
            yield from ((path, False) for path in (entry / "elf", entry / "vdso", entry))

    def _doubt(
        self, elf: Elf, origin: Path, is_given: bool, mapping: Mmap, recording: TraceInfo
    ) -> str:
        """Why this is not the file that ran; nothing if it is."""
        if self.build_id:
            if same_build(self.build_id, elf.build_id):
                return ""
            found = f"build id {elf.build_id.hex()[:12]}" if elf.build_id else "no build id"
            return f"has {found}, not the recorded {self.build_id.hex()[:12]}"
        if not _fits(elf, mapping):
            return "does not have its code where the file that ran had it"
        if is_given:
            return ""
        status = origin.stat()
        # Overlay file systems put their own bits above the inode's.
        is_same_inode = (status.st_ino - mapping.inode) % (1 << 32) == 0
        if not (is_same_inode if mapping.inode else is_this_machine(recording)):
            return "may not be the file that ran, and no build id was recorded to tell by"
        # A rebuilt file often gets its old inode back.
        return "has changed since the recording" if status.st_mtime > self._recorded_by else ""

    def _use_own_vdso(self, mapping: Mmap, recording: TraceInfo) -> None:
        self.advice = "It is not this kernel's vdso. Run `perf-tui pack` where it was recorded."
        is_same_kernel = is_this_machine(recording) and recording.kernel in ("", os.uname().release)
        with suppress(FormatError, OSError):
            own = _own_vdso()
            is_same = same_build(self.build_id, own.build_id) if self.build_id else is_same_kernel
            if is_same and mapping.start >= 1 << 32:  # 32-bit tasks have another
                self._load(own, "this kernel's vdso")

    def _load(self, elf: Elf, origin: str) -> None:
        self.elf = elf
        # What a file's own tables leave out is generated code or Go's, both of which do.
        self.keeps_frame_pointer = True
        tables = []
        with suppress(FormatError):
            if not elf.has(".debug_info") and (found := next(self._debug_files(elf), None)):
                tables = found[1].symbol_tables()
                origin, self.debug = found
        try:
            self.use(tables + elf.symbol_tables(), origin)
        except FormatError as error:
            self.advice = f"{origin} cannot be read: {error}. {_FETCH}"
            return
        is_full = self.debug or elf.has(".symtab") or elf.has(".gnu_debugdata")
        if not is_full and self._path != _VDSO:
            self.mark_stripped()

    def _debug_files(self, elf: Elf) -> Iterator[tuple[str, Elf]]:
        folder, digits, link = Path(self._path).parent, elf.build_id.hex(), elf.debug_link()
        paths = [f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"] if digits else []
        if link:
            folders = (folder, folder / ".debug", f"/usr/lib/debug{folder}")
            paths += [f"{each}/{link[0]}" for each in folders]
        paths += [f"/usr/lib/debug{self._path}.debug", f"/usr/lib/debug{self._path}"]
        roots = dict.fromkeys([self._root, None, self._process_root])
        found = [_under(root, path) for root in roots for path in paths]
        if digits:  # the cache also has the file as it was before it was stripped
            found += [cache_entry(elf.build_id) / name for name in ("debug", "elf")]
        for path in found:
            with suppress(FormatError):
                debug = _open_elf(path)
                if debug is None or not debug.has(".symtab"):
                    continue
                if debug.build_id == elf.build_id if digits else link and link[1] == debug.crc():
                    yield str(path), debug

    @cached_property
    def _frame_tables(self) -> list["FrameTable"]:
        from perf_parsers.elf.cfi import FrameTable  # slow to import, and few recordings need it

        places = ((self.elf, ".eh_frame"), (self.elf, ".debug_frame"), (self.debug, ".debug_frame"))
        tables = []
        for elf, section in places:
            with suppress(FormatError):
                if elf and elf.has(section):
                    tables.append(FrameTable(elf, section))
        return tables

    @cached_property
    def _variables(self) -> SymbolTable | None:
        with suppress(FormatError):
            if elf := self.debug or self.elf:
                return elf.variables()
        return None

    def _find_variable(self, offset: int) -> Symbol | None:
        loads = [load for load in (self.elf.loads if self.elf else ()) if load.is_code]
        return (
            symbol_at(self._variables, offset, loads[0].address - loads[0].offset)
            if loads
            else None
        )

    def _find_rule(self, offset: int) -> Rule | None:
        for table in self._frame_tables:
            assert self.elf
            with suppress(FormatError):
                if rule := table.rule_at(self.elf.address(offset)):
                    return rule
        return None


def _fits(elf: Elf, mapping: Mmap) -> bool:
    """Whether the map could be this file's code. A loader's first map covers the whole file."""
    last = mapping.file_offset + mapping.end - mapping.start
    page = _X86_PAGE if elf.machine in (I386, X86_64) else _LARGEST_PAGE
    return not mapping.file_offset or any(
        load.offset - page < mapping.file_offset and last < load.offset + load.size + page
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

    def __init__(self, pid: int, recording: TraceInfo, options: SymbolOptions) -> None:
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
            self._paths += [Path(f"/proc/{pid}/root/tmp/perf-{own}.map") for own in inner]
            self._paths += [Path(self.path)]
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
