"""The files that one `perf record` leaves at a path: one, or many if it rotates its output."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import FILE_HEADER_SIZE, Header, HeaderMissing, read_header
from perf_tui.sources.files import File, header_file, rotated_pieces, thread_files

_MARK_BYTES = 1024


class Piece:
    """A perf.data file, or a directory of them."""

    def __init__(self, file: File, header: Header, directory: Path | None = None) -> None:
        self.file = file
        self.header = header
        self.directory = directory
        self.thread_files: dict[str, File] = {}  # of a directory, by name
        self.read_until = 0
        self._size_at_first = file.size()
        # Some bytes of the events' ids, and of the first and the last records that were read.
        ids = file.read_at(FILE_HEADER_SIZE, _MARK_BYTES)[
            : max(header.data_start - FILE_HEADER_SIZE, 0)
        ]
        self._marks = {"ids": (FILE_HEADER_SIZE, ids)} if any(ids) else {}

    @classmethod
    def of(cls, file: File, directory: Path | None = None) -> Self:
        if any(file.read_at(0, FILE_HEADER_SIZE)):
            return cls(file, read_header(file.read_at, file.size()), directory)
        if header := _inherited_header(file):
            return cls(file, header, directory)
        raise HeaderMissing("its header is blank" if file.size() else "it is empty")

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls.of(File.open(header_file(path)), path if path.is_dir() else None)

    def open_new_thread_files(self) -> None:
        if self.directory and self.file.is_at(self.directory / "data"):
            with suppress(FileNotFoundError):
                for path in thread_files(self.directory):
                    if path.name not in self.thread_files:
                        self.thread_files[path.name] = File.open(path)

    def mark_read(self, until: int) -> None:
        """perf never changes a record that it has written, so whoever does is writing another."""
        start, size = self.header.data_start, min(until - self.header.data_start, _MARK_BYTES)
        places = {"first": start, "last": until - size} if size > 0 else {}
        marks = {name: (at, self.file.read_at(at, size)) for name, at in places.items()}
        if not self.is_overwritten() and all(len(seen) == size for _, seen in marks.values()):
            self._marks |= marks

    def is_overwritten(self) -> bool:
        """In place, as by `cp` or `>`. One that is truncated has less there, or a hole."""
        found = ((seen, self.file.read_at(at, len(seen))) for at, seen in self._marks.values())
        return any(any(now) and not seen.startswith(now) for seen, now in found)

    def is_being_copied(self) -> bool:
        """Its header is a finished one's, and the rest is still arriving."""
        return self.header.is_cut_short and (self.file.has_writer() or self._has_grown())

    def _has_grown(self) -> bool:
        return self.file.size() > self._size_at_first

    def is_unfinished(self) -> bool:
        """The pipe format has no mark at its end, so only a writer shows that more will come."""
        return self.file.has_writer() if self.header.is_pipe else not self.header.is_finished

    def is_truncated(self) -> bool:
        return self.file.size() < self.read_until

    def is_replaced(self, path: Path) -> bool:
        if not (path := header_file(path)).exists():
            return False
        is_changed = self.is_truncated() or (self.header.is_cut_short and self._has_grown())
        return not self.file.is_at(path) or is_changed or self.is_overwritten()

    def is_of_same_run(self, other: Self) -> bool:
        return self.header.is_of_same_run(other.header)


def newest_piece(path: Path) -> Piece:
    """When a rotating perf ends, it moves the last piece aside too."""
    pieces = [] if path.exists() else rotated_pieces(path)
    return Piece.open(pieces[-1] if pieces else path)


def pieces_before(path: Path, piece: Piece) -> list[Piece]:
    """Oldest first."""
    if piece.header.is_dump:
        return []
    paths = rotated_pieces(path)
    return _of_same_run(piece, paths[: _place_among(paths, piece)])


def pieces_after(path: Path, piece: Piece) -> list[Piece] | None:
    """Oldest first. None if there is none yet, but perf may be about to start one."""
    if piece.header.is_dump:
        return []
    # In this order, so that no piece can be moved aside unseen between the two looks.
    current = _of_same_run(piece, [path])
    paths = rotated_pieces(path)
    if not paths and not piece.header.rotates:
        return []
    if (place := _place_among(paths, piece)) is not None:
        paths = paths[place + 1 :]
    elif piece.file.stat().st_nlink:  # otherwise perf has deleted it, and all that were older
        return None
    others = [each for each in current if not each.file.is_same(piece.file)]
    return _of_same_run(piece, paths) or others or None


def _inherited_header(file: File) -> Header | None:
    """After a rotation perf leaves a hole for the header, and fills it only at the next."""
    for earlier in rotated_pieces(file.path)[-1:] if file.path else []:
        with suppress(FileNotFoundError, PermissionError, FormatError):
            header = Piece.open(earlier).header
            start = header.data_start
            is_hole = file.size() > start and not any(file.read_at(0, start))
            if is_hole and not header.is_dump:
                return header.unfinished()
    return None


def _of_same_run(piece: Piece, paths: Iterable[Path]) -> list[Piece]:
    found = []
    for path in paths:
        # perf may be deleting or starting it, and one of another run may be another user's.
        with suppress(FileNotFoundError, PermissionError, FormatError):
            if piece.is_of_same_run(other := Piece.open(path)):
                found.append(other)
    return found


def _place_among(paths: list[Path], piece: Piece) -> int | None:
    places = reversed(range(len(paths)))
    return next((place for place in places if piece.file.is_at(paths[place])), None)
