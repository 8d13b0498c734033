"""Decodes in a forked copy of this process, while this one folds.

Two threads would hand the interpreter lock back and forth at every numpy call, and so gain little.
"""

import fcntl
import mmap
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import NamedTuple, NoReturn

from perf_parsers.batch import Batch
from perf_parsers.ordering import Stretch
from perf_parsers.recording import Recording
from perf_parsers.stacks import StackTable
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.lifetime import die_with
from perf_tui.loading.indexer import Indexer
from perf_tui.loading.options import Listener, LoadOptions, Status

_PIPE_BYTES = 1 << 20


class _Events(NamedTuple):
    batch: Batch
    recording: Recording
    is_first: bool  # a recording is read again if events come late
    is_last: bool


def has_free_core() -> bool:
    """A fork copies only its own thread, so there must be no other."""
    is_alone = sys.platform == "linux" and threading.active_count() == 1
    return is_alone and len(os.sched_getaffinity(0)) > 1


class Outbox:
    """Takes the place of the `Indexer` in the child."""

    def __init__(self, descriptor: int, batch_size: memoryview) -> None:
        self._pipe = open(descriptor, "wb")  # noqa: SIM115
        self._batch_size = batch_size
        self._is_first = True

    @property
    def batch_size(self) -> int:
        return self._batch_size[0]

    def start_again(self) -> None:
        self._is_first = True

    def add(self, stretch: Stretch, recording: Recording, is_last: bool = False) -> None:
        self.send(_Events(stretch.in_order(), recording, self._is_first, is_last))
        self._is_first = False

    def finish(self, stretch: Stretch, recording: Recording) -> None:
        self.add(stretch, recording, is_last=True)

    def send(self, message: _Events | Status | UserError) -> None:
        pickle.dump(message, self._pipe, protocol=5)
        self._pipe.flush()


def load_in_two(
    decode: Callable[[Outbox], object], options: LoadOptions, listener: Listener | None
) -> Snapshot:
    """Calls `decode` in the child. The snapshot has no stacks and no raw records."""
    indexer, recording = Indexer(options), None
    batch_size = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared with the child
    batch_size[0] = indexer.batch_size
    with closing(_messages(decode, batch_size)) as messages:
        for message in messages:
            if isinstance(message, UserError):
                raise message
            if isinstance(message, Status):
                if listener:
                    listener(message, None)
                continue
            indexer, recording = (
                Indexer(options) if message.is_first else indexer,
                message.recording,
            )
            indexer.fold(message.batch, recording)
            batch_size[0] = indexer.batch_size
            if message.is_last:
                return indexer.builder.snapshot(Stretch([], 0).in_order(), recording, StackTable())
    if recording is None:
        raise UserError("The process that decodes the recording was killed.")
    recording.damage = "the process that decodes it was killed"
    return indexer.builder.snapshot(None, recording, StackTable())


def _messages(
    decode: Callable[[Outbox], object], batch_size: memoryview
) -> Generator[_Events | Status | UserError, None, None]:
    """They end early if the child dies."""
    reading, writing = os.pipe()
    with suppress(OSError):  # the size may be above the user's limit
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    parent = os.getpid()
    if not (child := os.fork()):
        _run_child(decode, Outbox(writing, batch_size), parent)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(pipe)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _run_child(decode: Callable[[Outbox], object], outbox: Outbox, parent: int) -> NoReturn:
    try:
        die_with(parent, signal.SIGKILL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
        decode(outbox)
    except UserError as error:
        outbox.send(error)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)
