"""Where a binary's symbols and debug information are kept apart from it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perf_parsers.elf.file import Elf
from perf_parsers.errors import FormatError
from perf_tui.symbols.binary import SymbolOptions, cache_entry, open_elf, same_build, under
from perf_tui.symbols.debuginfod import cached_files


def by_build_id(
    build_id: bytes, name: str, options: SymbolOptions, *roots: Path
) -> Iterator[tuple[Path, Elf]]:
    """A server is asked only once the files on this machine have been passed over."""
    for path in _paths_of(build_id, name, options, roots) if build_id else ():
        with suppress(FormatError):
            elf = open_elf(path)
            if elf and elf.has(".symtab") and same_build(build_id, elf.build_id):
                yield path, elf


def _paths_of(
    build_id: bytes, name: str, options: SymbolOptions, roots: tuple[Path, ...]
) -> Iterator[Path]:
    digits = build_id.hex()
    for root in dict.fromkeys([options.symfs, None, *roots]):
        yield under(root, f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug")
    # perf's cache also has the file as it was before it was stripped.
    yield from (cache_entry(build_id) / each for each in ("debug", "elf"))
    yield from cached_files(build_id, "debuginfo")
    if options.debuginfod:
        yield from options.debuginfod.fetch(build_id, "debuginfo", name)


def debug_file(elf: Elf, path: str, options: SymbolOptions, root: Path) -> tuple[Path, Elf] | None:
    """Of the program that ran as `path`, in a process with this root."""
    folder, link = Path(path).parent, elf.debug_link()
    folders = (folder, folder / ".debug", f"/usr/lib/debug{folder}")
    names = [f"{each}/{link[0]}" for each in folders] if link else []
    names += [f"/usr/lib/debug{path}.debug", f"/usr/lib/debug{path}"]
    for each in (
        under(r, name) for r in dict.fromkeys([options.symfs, None, root]) for name in names
    ):
        with suppress(FormatError):
            debug = open_elf(each)
            if debug is None or not debug.has(".symtab"):
                continue
            if debug.build_id == elf.build_id if elf.build_id else link and link[1] == debug.crc():
                return each, debug
    return next(by_build_id(elf.build_id, Path(path).name, options, root), None)
