"""Finds vmlinux and module files of the recorded build."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perf_parsers.elf.file import Elf
from perf_parsers.elf.relocatable import open_module
from perf_parsers.errors import FormatError
from perf_tui.symbols.binary import SymbolOptions, open_elf, open_regular, same_build, under
from perf_tui.symbols.debug_files import by_build_id

_VMLINUX = (
    *("/usr/lib/debug/boot/vmlinux-{}", "/usr/lib/debug/lib/modules/{}/vmlinux"),
    *("/boot/vmlinux-{}", "/lib/modules/{}/build/vmlinux"),
)


def installed_vmlinux(
    build_id: bytes, release: str, options: SymbolOptions
) -> Iterator[tuple[Path, Elf]]:
    for root in dict.fromkeys([options.symfs, None]) if build_id else ():
        for path in (under(root, pattern.format(release)) for pattern in _VMLINUX):
            with suppress(FormatError):
                if (
                    (elf := open_elf(path))
                    and elf.has(".symtab")
                    and same_build(build_id, elf.build_id)
                ):
                    yield path, elf
    yield from by_build_id(build_id, "the kernel", options)


def module_files(path: str, build_id: bytes, options: SymbolOptions) -> Iterator[tuple[Path, Elf]]:
    """With no build id to tell by, only a file that the user has pointed to is taken."""
    plain = path[: path.rfind(".ko") + 3] if ".ko" in path else ""
    names = [path, plain, f"/usr/lib/debug{plain}", f"/usr/lib/debug{plain}.debug"] if plain else []
    paths = [under(options.symfs, name) for name in names if options.symfs]
    if options.vmlinux and plain:  # a build tree has its modules where /kernel/ has them later
        tails = (plain.partition("/kernel/")[2], os.path.basename(plain))
        paths += [options.vmlinux.parent / tail for tail in tails]
    paths += map(Path, names if build_id else ())
    yield from _modules(iter(dict.fromkeys(paths)), build_id)
    others = by_build_id(build_id, os.path.basename(path), options)
    yield from _modules((path for path, _ in others), build_id)


def _modules(paths: Iterator[Path], build_id: bytes) -> Iterator[tuple[Path, Elf]]:
    for path in paths:
        with suppress(FormatError):
            if (elf := _open_module(path)) and (not build_id or same_build(build_id, elf.build_id)):
                yield path, elf


def _open_module(path: Path) -> Elf | None:
    file = open_regular(path)
    return open_module(file, path.suffix) if file else None
