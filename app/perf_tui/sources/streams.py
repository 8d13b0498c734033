"""Input that can be read only once: pipes, and files that were compressed as a whole."""

import fcntl
import os
import select
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, Protocol

from perf_parsers.errors import FormatError
from perf_parsers.limits import is_decompression_bomb
from perf_parsers.perf.stream import zstd_module
from perf_tui.sources.files import File

_PIPE_BYTES = 1 << 20
_BURST_PAUSE_MS = 2
_CODECS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: import_module("gzip"),
    b"\xfd7zXZ\0": lambda: import_module("lzma"),
    b"\x28\xb5\x2f\xfd": zstd_module,
}


class Stream(Protocol):
    def read_into(self, buffer: memoryview, patience: float) -> int | None:
        """The count of bytes read: 0 at the end, and None if nothing came in time."""

    def progress(self) -> float | None: ...


class Pipe:
    def __init__(self, file: File) -> None:
        self._file = file
        self._poll = select.poll()
        self._poll.register(file.descriptor, select.POLLIN)
        with suppress(OSError):  # it may be no pipe, or the size may be above the user's limit
            fcntl.fcntl(file.descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def read_into(self, buffer: memoryview, patience: float) -> int | None:
        filled, wait = 0, patience * 1000
        deadline = time.monotonic() + 2 * patience  # a steady trickle must not hold up the screen
        while filled < len(buffer) and time.monotonic() < deadline and self._poll.poll(wait):
            count = os.readv(self._file.descriptor, [buffer[filled:]])
            if not count:
                return filled
            filled += count
            wait = _BURST_PAUSE_MS if count >= 1 << 12 else 0
        return filled or None

    def progress(self) -> None:
        return None


class Unpacked:
    """A gzip, xz or zstd file."""

    def __init__(self, file: File, codec: Any) -> None:
        self._file = file
        self._packed = open(file.descriptor, "rb", closefd=False)  # noqa: SIM115
        self._plain = codec.open(self._packed)
        self._unpacked = 0

    def read_into(self, buffer: memoryview, patience: float) -> int:
        filled = 0
        try:
            while filled < len(buffer) and (piece := self._plain.read1(len(buffer) - filled)):
                buffer[filled : filled + len(piece)] = piece
                filled += len(piece)
        except Exception as error:  # the codecs' errors have no other base in common
            if not filled:
                raise FormatError(f"the compressed file is damaged ({error})") from error
        self._unpacked += filled
        if is_decompression_bomb(self._packed.tell(), self._unpacked):
            raise FormatError("the compressed file expands past the limit")
        return filled

    def progress(self) -> float:
        return self._packed.tell() / max(self._file.size(), 1)


def unpacked(file: File) -> Unpacked | None:
    start = file.read_at(0, 8)
    codecs = [codec for magic, codec in _CODECS.items() if start.startswith(magic)]
    return Unpacked(file, codecs[0]()) if codecs else None
