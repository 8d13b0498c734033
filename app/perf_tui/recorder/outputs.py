"""Makes room for a new recording without losing an earlier one."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from perf_tui.errors import UserError


@contextmanager
def replacing(output: Path) -> Iterator[None]:
    """What is at `output` becomes `.old` if the block succeeds, and is put back if it fails.

    perf would keep it too, but again for each attempt, and so lose it at the second.
    """
    old = output.with_name(output.name + ".old")
    if not output.exists():
        yield
        return
    for path in (output, old):
        if path.exists() and not (path.is_file() or _is_thread_directory(path)):
            raise UserError(f"{path} is in the way, and is no recording. Name another with -o.")
    aside = output.rename(old.with_name(f"{old.name}.{os.getpid()}"))
    try:
        yield
    except BaseException:
        remove(output)
        aside.rename(output)
        raise
    remove(old)
    aside.rename(old)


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
    return all(re.fullmatch(r"data(\.\d+)?|kcore_dir", each.name) for each in path.iterdir())
