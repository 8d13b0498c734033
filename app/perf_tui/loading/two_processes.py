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
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, NoReturn

from perf_parsers.batch import Batch, Samples, SchedEvents
from perf_parsers.ordering import Stretch
from perf_parsers.recording import Recording
from perf_parsers.stacks import StackTable
from perf_tui.errors import UserError
from perf_tui.lifetime import die_with
from perf_tui.loading.indexer import Indexer
from perf_tui.loading.options import Listener, LoadOptions, Status

if TYPE_CHECKING:
    from perf_tui.index.snapshot import Snapshot

_PIPE_BYTES = 1 << 20
_BATCH_EVENTS = int(
    os.environ.get("B2", 40_000)
)  # so few fit in the pipe, and neither side waits long at the start or the end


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
        return max(self._batch_size[0], _BATCH_EVENTS)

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


class DecodingChild:
    def __init__(self, decode: Callable[[Outbox], object]) -> None:
        """Calls `decode` in a new process."""
        self._least_batch_size = memoryview(mmap.mmap(-1, 8)).cast("q")  # both see it
        reading, writing = os.pipe()
        with suppress(OSError):  # the size may be above the user's limit
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        parent = os.getpid()
        if not (child := os.fork()):
            _run_child(decode, Outbox(writing, self._least_batch_size), parent)
        os.close(writing)
        self._pipe = open(reading, "rb")  # noqa: SIM115
        self._stop = weakref.finalize(self, _stop, child, self._pipe)

    def fold_all(self, options: LoadOptions, listener: Listener | None) -> "Snapshot":
        """The snapshot has no stacks and no raw records."""
        indexer, recording, tail = Indexer(options), None, None
        try:
            for message in self._messages():
                if isinstance(message, UserError):
                    raise message
                if isinstance(message, Status):
                    if listener:
                        listener(message, None)
                    continue
                indexer = Indexer(options) if message.is_first else indexer
                indexer.fold(message.batch, recording := message.recording)
                self._least_batch_size[0] = indexer.builder.least_batch_size
                if message.is_last:
                    tail = Batch(SchedEvents.build(), Samples.build())
                    break
        finally:
            self._stop()
        if recording is None:
            raise UserError("The process that decodes the recording was killed.")
        if tail is None:
            recording.damage = "the process that decodes it was killed"
        return indexer.builder.snapshot(tail, recording, StackTable())

    def _messages(self) -> Iterator[_Events | Status | UserError]:
        with suppress(EOFError, pickle.UnpicklingError):  # the child has died
            while True:
                yield pickle.load(self._pipe)


def _stop(child: int, pipe: BinaryIO) -> None:
    pipe.close()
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
