"""The files of a new recording. None of them takes the place of something that would be lost."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import SNIFF_SIZE
from perf_tui.errors import UserError
from perf_tui.loading.pieces import Piece
from perf_tui.present.units import size
from perf_tui.signals import uninterrupted
from perf_tui.sources.archives import is_pack_name, is_wrapped
from perf_tui.sources.files import (
    THREAD_FILE,
    File,
    header_file,
    is_empty_file,
    is_recording,
    rotated_pieces,
)
from perf_tui.symbols.pack import Identity
from perf_tui.symbols.pack_files import move_pack, own_pack
from perf_tui.writing import own_turn_in

LEAST_FREE_BYTES = 256 << 10
_KCORE_FOLDER, _KCORE_FILES = "kcore_dir", {"kallsyms", "kcore", "modules"}


class Log:
    """Takes the recorder's and the command's output. It is always a new file, and never a link."""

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
    aside = old.with_suffix(f".{os.urandom(4).hex()}")

    def put_back() -> None:
        remove(output)
        aside.rename(output)

    with own_turn_in(output.parent), ExitStack() as undoing:
        has_earlier = os.path.lexists(output) and not is_empty_file(output)
        owners = [old] if has_earlier else rotated_pieces(output)[-1:]  # of the pack that is there
        _refuse_to_move(output, *[old] * has_earlier)
        with uninterrupted():
            if os.path.lexists(output):
                output.rename(aside)
                undoing.callback(uninterrupted()(put_back))
        yield
        with uninterrupted():
            if has_earlier:
                _discard(old)
                aside.rename(old)
            undoing.pop_all()
            aside.unlink(missing_ok=True)
            for owner in owners:
                with suppress(OSError):  # the new pack then takes another name
                    move_pack(output, owner)


def _discard(recording: Path) -> None:
    """With its pack, unless that is a copy's too."""
    with suppress(OSError, FormatError):
        own = own_pack(recording, Identity.of(Piece.open(recording).header.description))
        if own and not (recording.is_symlink() or _may_have_copy_beside(recording)):
            own[0].unlink()
    remove(recording)


def _may_have_copy_beside(recording: Path) -> bool:
    """Any archive or compressed file that is newer may hold one."""
    own = File.open(header_file(recording))
    made, own_start = own.stat().st_mtime_ns, own.read_at(0, SNIFF_SIZE)
    for path in recording.absolute().parent.iterdir():
        with suppress(OSError):
            if path.name == recording.name or is_pack_name(path.name):
                continue
            if (header := header_file(path)).is_file() and header.stat().st_ctime_ns >= made:
                start = File.open(header).read_at(0, SNIFF_SIZE)
                if start == own_start or is_wrapped(start):
                    return True
    return False


def _refuse_to_move(*paths: Path) -> None:
    """A link is moved, and what it leads to stays."""
    for path in filter(Path.exists, paths):
        if path.is_dir():
            is_movable = _is_thread_directory(path) and is_recording(path)
        else:
            is_movable = path.is_file() and (
                path.is_symlink() or is_empty_file(path) or _is_left_by_perf(path)
            )
        if not is_movable:
            what = (
                "has other files too" if is_recording(path) else "is no recording that you can read"
            )
            raise UserError(f"{path} is in the way, and {what}. Move it, or name another with -o.")
        with suppress(OSError):  # a link may lead to another user's
            if File.open(header_file(path)).has_writer():
                raise UserError(f"{path} is still being recorded. Name another file with -o.")


def _is_left_by_perf(path: Path) -> bool:
    """One that is killed after a rotation leaves a piece with no header of its own."""
    with suppress(OSError, FormatError):
        return is_recording(path) or bool(Piece.open(path))
    return False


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
            is_threads = bool(inside) and all(n == _KCORE_FOLDER or _is_data(n) for n in inside)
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


def _is_data(name: str) -> bool:
    return name == "data" or bool(THREAD_FILE.fullmatch(name))


def _is_thread_directory(path: Path) -> bool:
    """It has nothing but what `perf record --threads` or `--kcore` puts there."""

    def is_perfs(entry: Path) -> bool:
        if entry.name == _KCORE_FOLDER and entry.is_dir():
            return all(each.name in _KCORE_FILES and each.is_file() for each in entry.iterdir())
        return _is_data(entry.name) and entry.is_file()

    return not path.is_symlink() and path.is_dir() and all(map(is_perfs, path.iterdir()))
