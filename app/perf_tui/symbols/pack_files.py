"""Where packs lie: how a recording finds its own, and gets one without taking another's place."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_SECTION_BYTES
from perf_tui.errors import UserError
from perf_tui.sources.archives import (
    COMPRESSED_SUFFIXES,
    PACK_SUFFIX,
    Enclosed,
    Unpacker,
    is_pack_name,
    plain_name,
)
from perf_tui.sources.files import File, is_empty_file
from perf_tui.symbols.pack import VERSION, Document, Identity, Label, Match, Pack, encoded, label_in
from perf_tui.writing import Access, Draft, placing_in, telling_failure

_LABEL_BYTES = 4096  # a compressed block begins with its tables


def pack_path(recording: Path) -> Path:
    """The usual place. A recording that was compressed for the journey keeps its pack."""
    return recording.absolute().with_name(_names(recording.absolute().name)[0])


def _names(name: str) -> list[str]:
    """The usual one; and for a compressed recording, one that the plain one has no claim to."""
    return [each + PACK_SUFFIX for each in dict.fromkeys((plain_name(name), name))]


def _contents(path: Path, most: int = MAX_SECTION_BYTES) -> bytes:
    """Empty if it is no plain file. Raises `OSError`."""
    with suppress(FormatError):
        if path.is_file():
            member = next(Unpacker(File.open(path)).members(path.name), None)
            return member.read_up_to(most) if member else b""
    return b""


def label_of(path: Path) -> Label | None:
    with suppress(OSError):
        return label_in(_contents(path, _LABEL_BYTES))
    return None


def _read(path: Path, identity: Identity) -> Pack:
    try:
        return Pack(str(path), _contents(path), identity)
    except OSError as error:
        return Pack(problem=_unreadable(path, error))


def _unreadable(path: Path, error: OSError) -> str:
    return f"{path} may have the recording's names, but cannot be read: {error.strerror}."


def find_pack(recording: Path, identity: Identity, enclosed: Enclosed | None) -> Pack:
    """With none of its own, the one in its place, whose `problem` says why that is of no use."""
    folder, names = recording.absolute().parent, _names(recording.absolute().name)
    if enclosed:
        names = _names(enclosed.name) + names
        labels = {name: label_in(data[:_LABEL_BYTES]) for name, data in enclosed.packs.items()}
        for name in _ranked(labels, names, identity):
            return Pack(f"{name} in {recording}", enclosed.packs[name], identity)
    labels = {name: label_of(folder / name) for name in names}
    exact = Label(VERSION, identity.fingerprint, identity.id)
    if exact not in labels.values():
        with suppress(OSError):
            others = sorted(name for name in os.listdir(folder) if is_pack_name(name))
            labels |= {name: label_of(folder / name) for name in others}
    for name in [*_ranked(labels, names, identity), *names]:
        if os.path.isfile(folder / name):
            return _read(folder / name, identity)
    for name, label in labels.items():
        is_alone = not os.path.lexists(folder / name.rpartition(PACK_SUFFIX)[0])
        if is_alone and label and identity.match(label) is Match.WITHOUT_ID:
            return Pack(problem=f"If {name} is this recording's pack, rename it to {names[0]}.")
    return Pack()


def _ranked(labels: dict[str, Label | None], names: list[str], identity: Identity) -> list[str]:
    """Those that may serve, the best first. One that is not sure also needs a name that fits."""
    stems = tuple(name.removesuffix(PACK_SUFFIX) + "." for name in names)
    ranks = {}
    for name, label in labels.items():
        match = identity.match(label) if label and label.version <= VERSION else None
        if label and match and (label.id == identity.id or name.startswith(stems)):
            ranks[name] = match, name not in names
    return sorted(ranks, key=ranks.__getitem__)


def own_pack(recording: Path, identity: Identity) -> tuple[Path, Pack] | None:
    """The one that packing this recording again adds to."""
    folder, names = recording.absolute().parent, _names(recording.absolute().name)
    numbered = re.compile(re.escape(names[0].removesuffix(PACK_SUFFIX)) + rf"\.\d+\{PACK_SUFFIX}")
    places = list(names)  # all that `room_for_pack` may have chosen
    with suppress(OSError):
        places += sorted(filter(numbered.fullmatch, os.listdir(folder)))
    labels = {name: label_of(folder / name) for name in places if not os.path.islink(folder / name)}
    for name in _ranked(labels, names, identity):
        if not (pack := _read(folder / name, identity)).problem:
            return folder / name, pack
    return None


def _numbered(path: Path) -> Iterator[Path]:
    """The free names among NAME.1.symbols, NAME.2.symbols and so on."""
    every = (path.with_suffix(f".{number}{PACK_SUFFIX}") for number in count(1))
    return (each for each in every if not os.path.lexists(each))


def _of_compressed_copies(path: Path) -> Iterator[Path]:
    """The free names such as perf.data.gz.symbols, where there is a perf.data.gz."""
    copies = (path.with_suffix(suffix) for suffix in COMPRESSED_SUFFIXES)
    names = (each.with_name(each.name + PACK_SUFFIX) for each in copies if each.exists())
    return (each for each in names if not os.path.lexists(each))


def room_for_pack(recording: Path, may_displace: bool = True) -> Path:
    """Another recording's pack moves aside, where that one finds it.

    A file that we cannot read stays, as whatever made it may look nowhere else.
    """
    usual = pack_path(recording)
    places = [usual.with_name(name) for name in _names(recording.absolute().name)]
    for path in places:
        is_mere_link = path.is_symlink() and not label_of(path)
        if is_mere_link or not os.path.lexists(path) or is_empty_file(path):
            return path
    label = label_of(places[-1])
    if may_displace and label and label.version <= VERSION:
        with suppress(PermissionError):  # it is another user's, in a shared folder
            places[-1].rename(next(chain(_of_compressed_copies(usual), _numbered(usual))))
            return places[-1]
    return next(_numbered(usual))


def refuse_other_file(recording: Path) -> None:
    """For a command that is asked for a pack, whose user will look for it in the usual place."""
    path = pack_path(recording)
    try:
        _contents(path, 0)
    except OSError as error:
        raise UserError(_unreadable(path, error)) from error
    if path.exists() and not (path.is_symlink() or is_empty_file(path) or label_of(path)):
        raise UserError(f"{path} is no pack, and will not be overwritten. Move it away.")


def save_pack(
    recording: Path, identity: Identity, document: Document, is_whole: bool, is_new: bool = False
) -> Path:
    """Its earlier pack loses no name; a recording that `is_new` has none.

    `is_whole` tells whether the names are those of all of the recording.
    """
    usual = pack_path(recording)
    with telling_failure(usual), Draft(usual.parent) as draft, placing_in(usual.parent):
        own = None if is_new else own_pack(recording, identity)
        draft.file.write(encoded(own[1].added_to(document, is_whole) if own else document))
        draft.finish(Access.of(recording))
        # A torn copy may stand in the whole recording's place only for now.
        path = own[0] if own else room_for_pack(recording, may_displace=is_new or is_whole)
        draft.place(path)
    return path


def move_pack(recording: Path, new_name: Path) -> None:
    path = pack_path(recording)
    if label_of(path) and not path.is_symlink():
        path.rename(room_for_pack(new_name))
