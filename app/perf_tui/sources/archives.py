"""Zip and tar archives and compressed files, which may lie within one another."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import IO, Any, NamedTuple

from perf_parsers.errors import FormatError
from perf_parsers.limits import is_decompression_bomb
from perf_parsers.perf.header import SNIFF_SIZE
from perf_parsers.perf.stream import zstd_module
from perf_tui.sources.files import File, ScratchError
from perf_tui.sources.streams import COPY_BYTES

PACK_SUFFIX = ".symbols"
COMPRESSED_SUFFIXES = (".gz", ".xz", ".zst", ".bz2")
_CODECS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: import_module("gzip"),
    b"\xfd7zXZ\0": lambda: import_module("lzma"),
    b"\x28\xb5\x2f\xfd": zstd_module,
    b"BZh": lambda: import_module("bz2"),
}
_ZIP_MAGICS = (b"PK\3\4", b"PK\5\6")  # the second begins an empty one
_MOST_LAYERS = 4  # as of a gzipped recording in a gzipped tar in a zip


class Enclosed(NamedTuple):
    """What an archive tells of the recording in it."""

    name: str
    packs: Mapping[str, bytes]  # those beside it, by name


def is_pack_name(name: str) -> bool:
    """`gzip perf.data*` compresses the pack too."""
    return plain_name(name).endswith(PACK_SUFFIX)


def plain_name(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix in COMPRESSED_SUFFIXES else name


def _codec(start: bytes) -> Any:
    return next((codec() for magic, codec in _CODECS.items() if start.startswith(magic)), None)


def _is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def is_wrapped(start: bytes) -> bool:
    """Whether a file that begins so is an archive, or is compressed."""
    return start.startswith((*_CODECS, *_ZIP_MAGICS)) or _is_tar(start)


@contextmanager
def _as_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, ScratchError):
        raise
    except Exception as error:  # the libraries' errors have no other base in common
        raise FormatError(f"the {what} is damaged or cannot be unpacked ({error})") from error


class Member(io.RawIOBase):
    """A file that is read once, from its start. It holds until the next one is asked for."""

    def __init__(self, name: str, source: IO[bytes], origin: "Unpacker", what: str) -> None:
        """`name` is empty outside an archive."""
        self.name, self._source, self._origin, self._what = name, source, origin, what
        self._unread = b""
        self.start = self._unread = self.read_up_to(SNIFF_SIZE)

    def read_up_to(self, size: int) -> bytes:
        found = bytearray()
        while len(found) < size and (more := self.read(min(size - len(found), COPY_BYTES))):
            found += more
        return bytes(found)

    def read_into(self, buffer: memoryview, patience: float) -> int:
        """As a `Stream` does. Damage is raised by the call after the last good bytes."""
        filled = 0
        try:
            while filled < len(buffer) and (count := self.readinto(buffer[filled:])):
                filled += count
        except FormatError:
            if not filled:
                raise
        return filled

    def progress(self) -> float:
        return self._origin.progress()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._unread:
            piece, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        else:
            with _as_damage(self._what):
                # `read` would drop what it has when it meets damage.
                piece = self._source.read1(len(buffer))  # type: ignore[attr-defined]
            # tarfile goes on asking while it skips a member, whose size may be any number.
            self._origin.count(len(piece) or len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)


class Unpacker:
    """Goes through a file's innermost members. Nothing is written under a member's name."""

    def __init__(self, file: File) -> None:
        self.is_past_members = False  # so only a checksum can still fail
        self.skipped = ""  # why a member could not be looked into
        self._file, self._size = file, file.size()
        self._packed = io.BufferedReader(_Positional(file))
        self._unpacked = 0

    def progress(self) -> float:
        return self._packed.tell() / max(self._size, 1)

    def count(self, size: int) -> None:
        self._unpacked += size
        if is_decompression_bomb(self._size, self._unpacked):
            raise FormatError("the compressed file expands past the limit")

    def members(self, name: str = "") -> Iterator[Member]:
        """Only its `name` tells a pack, whose own compression stays."""
        return self._within(Member(name, self._packed, self, "file"), 0)

    def _within(self, outer: Member, depth: int) -> Iterator[Member]:
        if depth == _MOST_LAYERS or outer.name.endswith(PACK_SUFFIX) or not is_wrapped(outer.start):
            yield outer
            return
        if codec := None if _is_tar(outer.start) else _codec(outer.start):
            name = plain_name(outer.name) if is_pack_name(outer.name) else outer.name
            plain = Member(name, codec.open(io.BufferedReader(outer)), self, "compressed file")
            yield from self._within(plain, depth + 1)
            return
        if _is_tar(outer.start):
            what, inner = "tar archive", self._in_tar(outer)
        else:
            what, inner = "zip archive", self._in_zip(self._spooled(outer) if depth else self._file)
        with _as_damage(what):
            for name, source in inner:
                try:
                    yield from self._within(Member(name, source, self, what), depth + 1)
                except FormatError as error:
                    self.skipped = f"{name}: {error}"  # it may be only a log

    def _in_tar(self, outer: Member) -> Iterator[tuple[str, IO[bytes]]]:
        import tarfile

        # A large buffer would be copied for each small member, and lost at a cut.
        with tarfile.open(fileobj=outer, mode="r|", bufsize=COPY_BYTES // 4) as archive:
            for entry in archive:
                if entry.isfile() and (source := archive.extractfile(entry)):
                    yield entry.name, source
        self.is_past_members = not outer.name
        while outer.read(COPY_BYTES):
            pass

    def _in_zip(self, file: File) -> Iterator[tuple[str, IO[bytes]]]:
        import zipfile

        source = self._packed if file is self._file else io.BufferedReader(_Positional(file))
        with zipfile.ZipFile(source) as archive:
            for entry in archive.infolist():
                try:
                    member = archive.open(entry.filename)
                except (RuntimeError, zipfile.BadZipFile) as error:  # as when it is encrypted
                    self.skipped = f"{entry.filename} cannot be unpacked ({error})"
                else:
                    yield entry.filename, member

    @staticmethod
    def _spooled(member: Member) -> File:
        """A zip has its index at its end."""
        copy = File.scratch()
        while piece := member.read(COPY_BYTES):
            copy.append(memoryview(piece))
        return copy


class _Positional(io.FileIO):
    """From the file's start, wherever its descriptor was."""

    def __init__(self, file: File) -> None:
        super().__init__(file.descriptor, closefd=False)
        self._file = file  # which closes the descriptor when it goes
        self.seek(0)
