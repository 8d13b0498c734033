"""Finds the user-space code that a recording ran: programs, libraries and the vdso."""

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
from perf_parsers.elf.go_table import GoTable, go_table
from perf_parsers.elf.rules import Rule
from perf_parsers.elf.symbol_table import SymbolTable
from perf_parsers.errors import FormatError
from perf_parsers.model.events import Mmap
from perf_parsers.model.info import TraceInfo
from perf_tui.symbols.binary import (
    Binary,
    CodeFile,
    Standing,
    Symbol,
    SymbolOptions,
    cache_entry,
    is_this_machine,
    open_elf,
    owners_of,
    same_build,
    symbol_at,
    under,
)
from perf_tui.symbols.debug_files import by_build_id, debug_file
from perf_tui.symbols.debuginfod import cached_files

if TYPE_CHECKING:
    from perf_tui.symbols.frame_rules import FrameRules

_X86_PAGE, _LARGEST_PAGE = 1 << 12, 1 << 16
_VDSO = "[vdso]"
_FETCH = "Pass --symfs DIR with a copy, or run `perf-tui pack` where it was recorded."


def mapped_file(mapping: Mmap) -> Path:
    """While the process lives, it leads root to its file, even once that has no name."""
    return Path(f"/proc/{mapping.pid}/map_files/{mapping.start:x}-{mapping.end:x}")


def file_key(mapping: Mmap) -> str:
    return mapping.build_id.hex() or f"{mapping.inode} {mapping.path.removesuffix(' (deleted)')}"


class Program(Binary):
    """An ELF file. Names never come from one that differs from what was recorded."""

    def __init__(
        self, mapping: Mmap, build_id: bytes, recording: TraceInfo, options: SymbolOptions
    ) -> None:
        path = mapping.path.removesuffix(" (deleted)")
        super().__init__(mapping.path, os.path.basename(mapping.path), build_id)
        self.elf: Elf | None = None
        self.debug: Elf | None = None
        self.go: GoTable | None = None
        self._options = options
        self.keeps_frame_pointer = path == _VDSO
        self._path, self._root = path, options.symfs
        self._process_root = Path(f"/proc/{mapping.pid}/root")
        self.owners = owners_of(options.recording)  # of all that has a say in its source paths
        self._recorded_by = options.recorded_by()
        complaints: list[tuple[Standing, str]] = []
        for origin, is_given in self._places(mapping):
            try:
                if (elf := open_elf(origin)) is None:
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
        if path != _VDSO and self._use_debug_file_alone(mapping):
            return
        if path == _VDSO:
            self._use_own_vdso(mapping, recording)
        elif complaints:
            self.standing, self.advice = complaints[0]
        elif self._root:
            self.advice = f"There is no {under(self._root, path)}. Copy it from where it ran."
        else:
            self.advice = f"It is not on this machine. {_FETCH}"
        self.is_elsewhere = not self._root and path != _VDSO

    def addresses(self, offsets: Column) -> Column:
        return self.elf.addresses(offsets) if self.elf else offsets

    def _places(self, mapping: Mmap) -> Iterator[tuple[Path, bool]]:
        """With each, whether the user gave it."""
        if self._path.startswith("/"):
            if self._root:
                yield under(self._root, self._path), True
            yield Path(self._path), False
            yield under(self._process_root, self._path), False
            yield mapped_file(mapping), False
            if (seen := self._options.sightings) and (held := seen.files.get(file_key(mapping))):
                yield held, False
        if self.build_id:
            entry = cache_entry(self.build_id)
            yield from ((path, False) for path in (entry / "elf", entry / "vdso", entry))
            yield from ((path, False) for path in cached_files(self.build_id, "executable"))
            if (servers := self._options.debuginfod) and self._path != _VDSO:
                fetched = servers.fetch(self.build_id, "executable", self.name)
                yield from ((path, False) for path in fetched)

    def _doubt(
        self, elf: Elf, origin: Path, is_given: bool, mapping: Mmap, recording: TraceInfo
    ) -> str:
        """Why this is not the file that ran; nothing if it is."""
        if self.build_id:
            if same_build(self.build_id, elf.build_id):
                return "" if _has_code_for(elf, mapping) else "has no code of the recorded size"
            found = f"build id {elf.build_id.hex()[:12]}" if elf.build_id else "no build id"
            return f"has {found}, not the recorded {self.build_id.hex()[:12]}"
        if not (_has_code_for(elf, mapping) and _fits(elf, mapping)):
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
            own = own_vdso()
            is_same = same_build(self.build_id, own.build_id) if self.build_id else is_same_kernel
            if is_same and mapping.start >= 1 << 32:  # 32-bit tasks have another
                self._load(own, "this kernel's vdso")

    def _use_debug_file_alone(self, mapping: Mmap) -> bool:
        for origin, elf in by_build_id(self.build_id, self.name, self._options, self._process_root):
            if _has_code_for(elf, mapping):
                self._load(elf, str(origin))
                self.owners |= owners_of(origin)
                return True
        return False

    def _load(self, elf: Elf, origin: str) -> None:
        self.elf = elf
        # What has no other rule is generated code or Go's, both of which do.
        self.keeps_frame_pointer = not elf.is_debug_only
        tables = []
        with suppress(FormatError):
            self.go = go_table(elf)
            self.is_go = self.go is not None
        with suppress(FormatError):
            if not elf.has(".debug_info") and (
                found := debug_file(elf, self._path, self._options, self._process_root)
            ):
                tables = found[1].symbol_tables()
                origin, self.debug = str(found[0]), found[1]
        try:
            own = [self.go.symbols] if self.go else []
            self.use(own + tables + elf.symbol_tables(), origin)
        except FormatError as error:
            self.advice = f"{origin} cannot be read: {error}. {_FETCH}"
            return
        is_full = self.debug or self.go or elf.has(".symtab") or elf.has(".gnu_debugdata")
        if not is_full and self._path != _VDSO:
            self.mark_stripped()

    def code_file(self) -> CodeFile | None:
        return CodeFile(self.elf, self.debug, self.elf.address, self.owners) if self.elf else None

    @cached_property
    def _frame_rules(self) -> "FrameRules | None":
        from perf_tui.symbols.frame_rules import FrameRules  # few recordings need it

        return FrameRules(self._path, self.elf, self.debug, self.go) if self.elf else None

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
        return self._frame_rules.rule_at(offset) if self._frame_rules else None


def _has_code_for(elf: Elf, mapping: Mmap) -> bool:
    return not elf.is_debug_only or elf.place_code(mapping.file_offset, mapping.end - mapping.start)


def _fits(elf: Elf, mapping: Mmap) -> bool:
    """Whether the map could be this file's code. A loader's first map covers the whole file."""
    last = mapping.file_offset + mapping.end - mapping.start
    page = _X86_PAGE if elf.machine in (I386, X86_64) else _LARGEST_PAGE
    return not mapping.file_offset or any(
        load.offset - page < mapping.file_offset and last < load.offset + load.size + page
        for load in elf.loads
        if load.is_code
    )


def own_vdso() -> Elf:
    found = re.search(
        r"(\w+)-(\w+) .*\[vdso\]", Path("/proc/self/maps").read_text(errors="replace")
    )
    if not found:
        raise FormatError("this process has no vdso")
    start, end = int(found[1], 16), int(found[2], 16)
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return Elf(io.BytesIO(os.pread(memory.fileno(), end - start, start)))
