"""Picks the recording out of an archive, with the files that belong to it."""

from collections.abc import Generator, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_parsers.perf.foreign import name_foreign_archive
from perf_parsers.perf.header import MAGICS
from perf_tui.loading.feed import Step
from perf_tui.sources.archives import PACK_SUFFIX, Enclosed, Member, Unpacker
from perf_tui.sources.files import THREAD_FILE, File
from perf_tui.sources.streams import COPY_BYTES

_MOST_NAMED = 5
_TELLING_BYTES = 1 << 20


class Unpacked(NamedTuple):
    file: File
    thread_files: dict[str, File]  # of a --threads folder, by name
    enclosed: Enclosed
    damage: str
    warning: str  # of damage that has spared it


def recording_among(
    members: Iterable[Member], unpacker: Unpacker
) -> Generator[Step, None, Unpacked]:
    """Those that may be needed go to temporary files, as a tar can be read only in order."""
    copies: dict[PurePosixPath, File] = {}
    packs: dict[str, bytes] = {}
    names, damage, room = list[str](), "", MAX_SECTION_BYTES
    unfinished, last_start = None, b""
    try:
        for member in members:
            names.append(member.name)
            last_start = member.start
            path = PurePosixPath(member.name)
            if member.start[:8] in MAGICS or THREAD_FILE.fullmatch(path.name):
                copy = unfinished = copies[path] = File.scratch()
                while piece := member.read(COPY_BYTES):
                    copy.append(memoryview(piece))
                    yield Step.WAITED
                unfinished = None
            elif path.name.endswith(PACK_SUFFIX):
                packs[path.name] = member.read_up_to(room)
                room -= len(packs[path.name])
            yield Step.WAITED
    except FormatError as error:
        damage = str(error)
    if not (found := [path for path, copy in copies.items() if copy.read_at(0, 8) in MAGICS]):
        raise FormatError(damage or unpacker.skipped or name_foreign_archive(names, last_start))
    # A zip has a link's target twice. The name that is wanted is the one that has a pack.
    found.sort(key=lambda path: path.name + PACK_SUFFIX in packs)
    by_content = {(copies[n].size(), copies[n].read_at(0, _TELLING_BYTES)): n for n in found}
    chosen = _the_one(list(by_content.values()))
    parts = {
        path.name: copy
        for path, copy in copies.items()
        if chosen.name == "data" and path.parent == chosen.parent and path not in found
    }
    # A folder of perf's has its header in `data`, and may have had more parts.
    is_folder = chosen.name == "data"
    enclosed = Enclosed(chosen.parent.name if is_folder else chosen.name, packs)
    if not damage or is_folder or unfinished is copies[chosen] or unpacker.is_past_members:
        return Unpacked(copies[chosen], parts, enclosed, damage, "")
    return Unpacked(copies[chosen], parts, enclosed, "", f"After the recording, {damage}.")


def _the_one(found: list[PurePosixPath]) -> PurePosixPath:
    """perf keeps the recording before as .old, and a folder is often sent with both."""
    names = set(map(str, found))
    recent = [each for each in found if str(each).removesuffix(".old") not in names - {str(each)}]
    if len(recent) > 1:
        some = ", ".join([*map(str, recent[:_MOST_NAMED]), *["…"] * (len(recent) > _MOST_NAMED)])
        raise FormatError(f"it has {len(recent)} recordings ({some}); unpack it, and open one")
    return recent[0]
