"""The files of a new recording. None of them takes the place of something that would be lost."""

import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from perf_tui.errors import UserError
from perf_tui.present.units import size
from perf_tui.sources.files import File, rotated_pieces
from perf_tui.symbols.pack import is_pack, pack_path

LEAST_FREE_BYTES = 256 << 10
_THREAD_FILE = re.compile(r"data(\.\d+)?|kcore_dir")
_TURN_SECONDS, _TURN_POLL_SECONDS = 10, 0.05


class Log:
    """Takes perf's and the command's output. It is always a new file, and never a link."""

    def __init__(self, output: Path) -> None:
        for number in count():
            self.path = output.with_name(f"{output.name}{f'.{number}' * bool(number)}.log")
            try:
                flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND
                self.file: BinaryIO = open(os.open(self.path, flags, 0o600), "r+b", 0)  # noqa: SIM115
                return
            except FileExistsError:
                continue
            except OSError as error:
                problem = f"Cannot write {output}: {error.strerror}"
                raise UserError(f"{problem}. Name another with -o.") from error

    def clear(self) -> None:
        self.file.truncate(0)

    def text(self) -> str:
        self.file.seek(0)
        return self.file.read().decode(errors="replace")

    def close(self, keep: bool) -> None:
        with self.file, suppress(FileNotFoundError):
            if not keep and os.path.samestat(os.fstat(self.file.fileno()), self.path.lstat()):
                self.path.unlink()


def full_disk_text(output: Path) -> str:
    """Empty if there is room. perf's own complaint may have found none either."""
    free = shutil.disk_usage(output.parent).free
    problem = f"The disk that holds {output} is full ({size(free)} free)"
    return f"{problem}. Make room, or name another place with -o." * (free < LEAST_FREE_BYTES)


@contextmanager
def replacing(output: Path) -> Iterator[None]:
    """What is at `output` becomes `.old` if the block succeeds, and is put back if it fails.

    perf would keep it too, but again for each attempt, and so lose it at the second.
    """
    old = output.with_name(output.name + ".old")
    with _own_turn_in(output.parent):
        if not os.path.lexists(output):
            earlier_pieces = rotated_pieces(output)
            yield
            if earlier_pieces:  # their names stay with them
                _move_pack(output, earlier_pieces[-1])
            return
        _refuse_to_move(output, old)
        aside = output.rename(old.with_name(f"{old.name}.{os.getpid()}"))
        try:
            yield
        except BaseException:
            remove(output)
            aside.rename(output)
            raise
        remove(old)
        aside.rename(old)
        if is_pack(pack_path(old)):
            pack_path(old).unlink()
        _move_pack(output, old)


def _move_pack(recording: Path, new_name: Path) -> None:
    if is_pack(pack_path(recording)) and not os.path.lexists(pack_path(new_name)):
        pack_path(recording).rename(pack_path(new_name))


def _refuse_to_move(*paths: Path) -> None:
    for path in filter(Path.exists, paths):
        if not (path.is_file() or _is_thread_directory(path)):
            raise UserError(f"{path} is in the way, and is no recording. Name another with -o.")
        with suppress(OSError):  # another user's cannot be opened
            if File.open(header_file(path)).has_writer():
                raise UserError(f"{path} is still being recorded. Name another file with -o.")


@contextmanager
def _own_turn_in(folder: Path) -> Iterator[None]:
    """Two recorders that start at once would each find the name free."""
    descriptor, deadline = None, time.monotonic() + _TURN_SECONDS
    with suppress(OSError):  # a folder need not be readable, nor its file system have locks
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_TURN_POLL_SECONDS)
    try:
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def header_file(recording: Path) -> Path:
    return recording / "data" if recording.is_dir() else recording


def give_to_sudo_user(*paths: Path) -> None:
    """Only what is surely ours: that user could have put a link to anything in its place."""
    uid, gid = (os.environ.get(name, "") for name in ("SUDO_UID", "SUDO_GID"))
    if os.geteuid() == 0 and uid.isdecimal() and gid.isdecimal():
        for path in paths:
            _give(str(path), int(uid), int(gid), None)


def _give(name: str, uid: int, gid: int, folder: int | None) -> None:
    with suppress(OSError):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            found = os.fstat(descriptor)
            is_file = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
            inside = os.listdir(descriptor) if stat.S_ISDIR(found.st_mode) else []
            is_threads = bool(inside) and all(map(_THREAD_FILE.fullmatch, inside))
            for each in inside if is_threads else ():
                _give(each, uid, gid, descriptor)
            if found.st_uid == 0 and (is_file or is_threads):
                os.fchown(descriptor, uid, gid)
        finally:
            os.close(descriptor)


def remove(recording: Path) -> None:
    if _is_thread_directory(recording):
        shutil.rmtree(recording)
    else:
        recording.unlink(missing_ok=True)


def size_of(recording: Path) -> int:
    with suppress(FileNotFoundError):
        files = recording.iterdir() if recording.is_dir() else [recording]
        return sum(file.stat().st_size for file in files)
    return 0


def _is_thread_directory(path: Path) -> bool:
    if path.is_symlink() or not path.is_dir():
        return False
    return all(_THREAD_FILE.fullmatch(each.name) for each in path.iterdir())
