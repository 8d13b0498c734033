"""Recordings on disk, which may still be growing."""

import errno
import mmap
import os
import re
import resource
import shlex
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from perf_parsers.perf.header import MAGICS
from perf_tui.errors import UserError

THREAD_FILE = re.compile(
    r"data\.\d{1,6}"
)  # `perf record --threads` writes one for each ring buffer


def cannot_open(path: Path, error: OSError) -> UserError:
    if error.errno == errno.ENOENT:
        return UserError(
            f"{path} does not exist. Make a recording with: perf-tui record -- COMMAND"
        )
    if error.errno == errno.EACCES:
        return UserError(
            f"{path} is not readable by you; perf writes recordings for their owner alone. "
            f'Run: sudo chown -R "$USER" -- {shlex.quote(str(path))}'
        )
    return UserError(f"{path}: {error.strerror or error}")


class ScratchError(OSError):
    """The temporary folder failed us, and the recording is not to blame."""


@contextmanager
def _in_scratch_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = os.environ.get("TMPDIR") or "/tmp"
        raise ScratchError(
            f"a temporary copy cannot be written in {folder} ({error.strerror}); "
            "set TMPDIR to a folder with more room"
        ) from error


def open_descriptor(path: Path, flags: int) -> int:
    """There can be thousands: of a rotated recording's pieces, or of an export's tables."""
    try:
        return os.open(path, flags, 0o600)
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return os.open(path, flags, 0o600)


class File:
    """An open file. It stays the same file when its path is renamed or taken by another."""

    def __init__(self, descriptor: int, path: Path | None = None) -> None:
        self.descriptor = descriptor
        self.path = path
        self._writer: Path | None = None
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def open(cls, path: Path) -> Self:
        # A FIFO with no writer would block otherwise.
        return cls(open_descriptor(path, os.O_RDONLY | os.O_NONBLOCK), path)

    @classmethod
    def scratch(cls) -> Self:
        import tempfile  # slow to import, and seldom needed

        with _in_scratch_folder(), tempfile.TemporaryFile(prefix="perf-tui-") as file:
            return cls(os.dup(file.fileno()))

    def stat(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def size(self) -> int:
        return self.stat().st_size

    def read_at(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def read_into(self, buffer: memoryview, offset: int) -> int:
        return os.preadv(self.descriptor, [buffer], offset)

    def append(self, data: memoryview) -> None:
        """Only for a scratch file."""
        with _in_scratch_folder():
            while data:
                data = data[os.write(self.descriptor, data) :]

    def map(self, size: int) -> memoryview:
        """Only for a scratch file. The room is taken now, as a full disk would kill us later."""
        with _in_scratch_folder():
            os.posix_fallocate(self.descriptor, 0, size)
            return memoryview(mmap.mmap(self.descriptor, size))

    def is_same(self, other: Self) -> bool:
        return os.path.samestat(self.stat(), other.stat())

    def is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(self.stat(), path.stat())
        except OSError:
            return False

    def has_writer(self, search: bool = True) -> bool:
        """Whether a process that we may inspect has the file open for writing."""
        if self._writer and self.is_at(self._writer):
            return True
        self._writer = self._find_writer() if search else None
        return self._writer is not None

    def writer_name(self) -> str:
        """Of the process that `has_writer` found, if it is still there."""
        if self._writer:
            with suppress(OSError):
                return (self._writer.parent.parent / "comm").read_text(errors="replace").strip()
        return ""

    def _find_writer(self) -> Path | None:
        own_name = os.readlink(f"/proc/self/fd/{self.descriptor}")
        for process in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), os.scandir(f"/proc/{process}/fd") as links:
                for link in links:
                    with suppress(FileNotFoundError):  # it was closed meanwhile
                        # The link's own mode shows how the file was opened.
                        if os.readlink(link) == own_name and os.lstat(link).st_mode & 0o200:
                            return Path(link)
        return None


def thread_files(directory: Path) -> list[Path]:
    return [path for path in directory.iterdir() if THREAD_FILE.fullmatch(path.name)]


def header_file(recording: Path) -> Path:
    return recording / "data" if recording.is_dir() else recording


def main_file(recording: Path) -> Path:
    """When a rotating perf ends, it moves the last piece aside too."""
    pieces = [] if recording.exists() else rotated_pieces(recording)
    return header_file(pieces[-1] if pieces else recording)


def is_empty_file(path: Path) -> bool:
    return path.is_file() and not (path.is_symlink() or path.stat().st_size)


def is_recording(path: Path) -> bool:
    """A file or a folder as perf writes it."""
    with suppress(OSError):
        if (header := header_file(path)).is_file():
            return File.open(header).read_at(0, 8) in MAGICS
    return False


def rotated_pieces(path: Path) -> list[Path]:
    """The files that `perf record --switch-output` has moved aside, oldest first."""
    pattern = re.compile(re.escape(path.name) + r"\.\d{16}")
    try:
        return sorted(piece for piece in path.parent.iterdir() if pattern.fullmatch(piece.name))
    except OSError:
        return []
