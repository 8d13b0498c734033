"""Opens the files that processes really have mapped, whatever has become of their names."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from perf_parsers.elf.file import Elf
from perf_parsers.elf.go_table import go_table
from perf_parsers.errors import FormatError
from perf_parsers.model.events import Mmap
from perf_tui.symbols.binary import open_regular, same_build, under
from perf_tui.symbols.frame_rules import FrameRules
from perf_tui.symbols.programs import file_key, mapped_file, own_vdso

# For a file that its path does not lead to: its key, its descriptor and a pid that has it mapped.
KeepFile = Callable[[str, int, int], None]


def open_mapped(mapping: Mmap) -> tuple[BinaryIO, Elf] | None:
    path = mapping.path.removesuffix(" (deleted)")
    places = mapped_file(mapping), under(Path(f"/proc/{mapping.pid}/root"), path), Path(path)
    for place in places if path.startswith("/") else ():
        with suppress(FormatError, OSError):
            if file := open_regular(place):
                # Overlay file systems put their own bits above the inode's.
                is_same_inode = (os.fstat(file.fileno()).st_ino - mapping.inode) % (1 << 32) == 0
                elf = Elf(file)
                if (
                    same_build(mapping.build_id, elf.build_id)
                    if mapping.build_id
                    else is_same_inode
                ):
                    return file, elf
    return None


def rules_of(mapping: Mmap, keep: KeepFile) -> FrameRules | None:
    with suppress(FormatError, OSError):
        if mapping.path == "[vdso]":
            return FrameRules(mapping.path, own_vdso(), None, None)
        if opened := open_mapped(mapping):
            file, elf = opened
            if not _is_at(mapping.path, file):
                keep(file_key(mapping), file.fileno(), mapping.pid)
            return FrameRules(mapping.path, elf, None, go_table(elf))
    return None


def _is_at(path: str, file: BinaryIO) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(file.fileno()))
    return False
