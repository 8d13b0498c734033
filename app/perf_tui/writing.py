"""The one way to write a file: whole or not at all, and never in the place of something else."""

import errno
import fcntl
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from perf_tui.errors import UserError
from perf_tui.signals import uninterrupted
from perf_tui.sources.archives import is_pack_name
from perf_tui.sources.files import THREAD_FILE, is_recording, main_file, open_descriptor

_OWN_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_TURN_SECONDS, _TURN_POLL_SECONDS = 10, 0.05
_MARK = "user.perf-tui"  # an extended attribute
_OWNER, _GROUP_READS, _ALL_READ = 0o600, 0o040, 0o004


class Kind(NamedTuple):
    """What a command makes, and so what it may replace."""

    noun: str
    recognises: Callable[[BinaryIO], bool]


class Access(NamedTuple):
    """Who may read a file. By default, only whoever writes it."""

    uid: int = -1
    gid: int = -1
    mode: int = _OWNER

    @classmethod
    def of(cls, recording: str | Path, *others: str | Path) -> Self:
        """For those who can read all of these. A pipe tells nothing of who that is."""
        try:
            first, *rest = (
                os.stat(0 if each == "-" else main_file(Path(each)))
                for each in (recording, *others)
            )
        except OSError:
            return cls()
        if not all(stat.S_ISREG(each.st_mode) for each in (first, *rest)):
            return cls()
        readers = first.st_mode & (_GROUP_READS | _ALL_READ)
        for each in rest:
            is_alike = each.st_gid == first.st_gid or each.st_mode & _ALL_READ
            readers &= each.st_mode & ~(0 if is_alike else _GROUP_READS)
        has_one_owner = all(each.st_uid == first.st_uid for each in rest)
        return cls(first.st_uid if has_one_owner else -1, first.st_gid, _OWNER | readers)

    def within(self, mode: int) -> Self:
        return self._replace(mode=self.mode & (mode | _OWNER))

    def give(self, descriptor: int) -> None:
        for uid, gid in ((-1, self.gid), (self.uid, -1)):
            with suppress(OSError):  # only root gives files away
                os.fchown(descriptor, uid, gid)
        has_group = os.fstat(descriptor).st_gid == self.gid or self.mode & _ALL_READ
        with suppress(OSError):  # some file systems have no modes
            os.fchmod(descriptor, self.mode & ~(0 if has_group else _GROUP_READS))


class Draft:
    """A file with no name until it is placed, so that not even `kill -9` leaves a part of it."""

    def __init__(self, folder: Path) -> None:
        self._spare_name = folder / f".perf-tui-{os.urandom(8).hex()}"
        try:
            descriptor = open_descriptor(folder, os.O_RDWR | os.O_TMPFILE)
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:  # NFS and FAT have no files without names
                raise
            descriptor = open_descriptor(self._spare_name, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        self.file: BinaryIO = open(descriptor, "r+b")  # noqa: SIM115
        self.path = Path(f"/proc/self/fd/{descriptor}")  # for what can only open a path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_up_name()
        with suppress(OSError):  # what could not be written is of no use now
            self.file.close()

    def give_up_name(self) -> None:
        """Where it had to have one. It is not to be placed after this."""
        self._spare_name.unlink(missing_ok=True)

    def finish(self, access: Access) -> None:
        """A full disk may show only now."""
        self.file.flush()
        os.fsync(self.file.fileno())
        access.give(self.file.fileno())

    def place(self, path: Path) -> None:
        """Once it is finished. Whatever has that name is replaced, and a link is not followed."""
        if not self._spare_name.exists():
            # A descriptor, which an absolute path makes no use of, has Python call linkat.
            os.link(self.path, self._spare_name, src_dir_fd=self.file.fileno())
        self._spare_name.replace(path)


@contextmanager
def telling_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def own_turn_in(folder: Path) -> Iterator[None]:
    """Two commands that look at once would each find a name free."""
    descriptor, deadline = None, time.monotonic() + _TURN_SECONDS
    try:
        with suppress(OSError):  # a folder need not be readable, nor its file system have locks
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(_TURN_POLL_SECONDS)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextmanager
def placing_in(folder: Path) -> Iterator[None]:
    """For the last look at some names, and the placing of all their files."""
    with own_turn_in(folder), uninterrupted():
        yield


def lacks_our_mark(file: BinaryIO) -> bool:
    """For a format that has no room for one. False on a file system that keeps none."""
    try:
        os.getxattr(file.fileno(), _MARK)
    except OSError as error:
        return error.errno == errno.ENODATA
    return False


def is_stream(path: Path) -> bool:
    """A pipe, a terminal, or what the shell has opened for us."""
    return bool(_OWN_DESCRIPTOR.fullmatch(str(path))) or path.is_fifo() or path.is_char_device()


def refuse_to_replace(path: Path, kind: Kind | None = None) -> None:
    """Unless the name is free, or has an empty file or one of that kind."""
    with telling_failure(path):
        real = Path(os.path.realpath(path))
        if THREAD_FILE.fullmatch(real.name) and is_recording(real.parent):
            problem = "is a part of a recording"
        elif (found := _status(path)) is None:
            return
        elif is_recording(path):
            problem = "is a recording"
        elif is_pack_name(real.name):
            problem = "is a recording's pack"
        elif not stat.S_ISREG(found.st_mode):
            problem = "is no plain file"
        elif not os.access(path, os.W_OK):
            problem = "is write-protected"
        else:
            with path.open("rb") as file:
                if not found.st_size or (kind and kind.recognises(file)):
                    return
            problem = f"is no {kind.noun}" if kind else "exists"
    raise UserError(f"{path} {problem}, and will not be overwritten. Move it, or name another.")


def _status(path: Path) -> os.stat_result | None:
    """The kernel follows the links, and so can refuse another user's in a shared folder."""
    with suppress(FileNotFoundError):
        return path.stat()
    return None


@contextmanager
def writing(paths: Sequence[Path], kind: Kind, access: Access) -> Iterator[list[Draft]]:
    """Files of one folder, which all appear if the block succeeds. The umask applies."""
    os.umask(umask := os.umask(0o077))
    with telling_failure(paths[0].parent if paths[1:] else paths[0]), ExitStack() as stack:
        for path in paths:
            refuse_to_replace(path, kind)
        targets = [Path(os.path.realpath(path)) for path in paths]
        drafts = [stack.enter_context(Draft(target.parent)) for target in targets]
        yield drafts
        for draft, earlier in zip(drafts, map(_status, paths), strict=True):
            with suppress(OSError):
                os.setxattr(draft.file.fileno(), _MARK, b"")
            draft.finish(access.within(earlier.st_mode if earlier else ~umask))
        with placing_in(targets[0].parent):
            for path in paths:
                refuse_to_replace(path, kind)
            for draft, target in zip(drafts, targets, strict=True):
                draft.place(target)


def write_file(path: Path, chunks: Iterable[bytes], kind: Kind, access: Access) -> None:
    if is_stream(path):
        with telling_failure(path), path.open("ab") as stream:
            stream.writelines(chunks)
    else:
        with writing([path], kind, access) as (draft,):
            draft.file.writelines(chunks)


@contextmanager
def folder_for(folder: Path) -> Iterator[None]:
    """It is made if need be, and removed again if the block fails."""
    with telling_failure(folder):
        missing = [each for each in (folder, *folder.parents) if not each.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for each in missing:
                each.rmdir()
        raise
