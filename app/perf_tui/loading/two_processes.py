"""Decodes in a forked copy of this process, while this one folds.

Two threads would hand the interpreter lock back and forth at every numpy call, and so gain little.
"""

import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from math import isqrt
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from perf_parsers.batch import Batch, Samples, SchedEvents
from perf_parsers.ordering import Stretch
from perf_parsers.recording import Recording
from perf_parsers.stacks import StackTable
from perf_tui.errors import UserError
from perf_tui.lifetime import die_with
from perf_tui.loading.channel import Channel, shared_memory
from perf_tui.loading.indexer import Indexer
from perf_tui.loading.memory import prefer_huge_pages, resident_bytes
from perf_tui.loading.options import Listener, LoadOptions, Status

if TYPE_CHECKING:
    from perf_tui.index.snapshot import Snapshot

_SMALLEST_BATCH, _LARGEST_BATCH = 20_000, 150_000
_BATCH_FACTOR = 50  # weighs the cost of each batch against that of the fresh memory for one
_LEAST_BATCH_SIZE, _FOLDED = 0, 1  # places in the news that the parent leaves for the child


class _Events(NamedTuple):
    events: Batch | Stretch
    recording: Recording
    is_first: bool  # a recording is read again if events come late
    is_last: bool


_Message = _Events | Status | UserError


def can_fork() -> bool:
    """A fork copies only its own thread, so there must be no other."""
    is_alone = hasattr(os, "memfd_create") and threading.active_count() == 1
    return is_alone and len(os.sched_getaffinity(0)) > 1


class Outbox:
    """Takes the place of the `Indexer` in the child."""

    def __init__(self, channel: Channel[_Message], news: memoryview) -> None:
        self.send = channel.send
        self._news = news
        self._sent = 0
        self._is_first = True
        self._inherited_bytes = resident_bytes(os.getppid())

    def resident_bytes(self) -> int:
        """Of both processes."""
        return resident_bytes() + resident_bytes(os.getppid()) - self._inherited_bytes

    def batch_size(self, recording: Recording, progress: float | None) -> int:
        """Small near the start and the end, where one process waits for the other."""
        done = recording.records.total()
        whole = int(done / progress) if progress else 2 * done
        wanted = min(min(done, whole - done) // 4, _BATCH_FACTOR * isqrt(whole), _LARGEST_BATCH)
        return max(wanted, _SMALLEST_BATCH, self._news[_LEAST_BATCH_SIZE])

    def start_again(self) -> None:
        self._is_first = True

    def add(self, stretch: Stretch, recording: Recording, is_last: bool = False) -> None:
        """Whichever process is ahead does the sorting."""
        is_ahead = self._sent > self._news[_FOLDED] + 1
        events = stretch.in_order() if is_ahead else stretch
        self.send(_Events(events, recording, self._is_first, is_last))
        self._sent, self._is_first = self._sent + 1, False

    def finish(self, stretch: Stretch, recording: Recording) -> None:
        self.add(stretch, recording, is_last=True)


class DecodingChild:
    def __init__(self, decode: Callable[[Outbox], object]) -> None:
        """Calls `decode` in a new process."""
        self._news = memoryview(shared_memory(16)).cast("q")
        self._channel, parent = Channel[_Message](), os.getpid()
        prefer_huge_pages()
        if not (child := os.fork()):
            _run_child(decode, Outbox(self._channel, self._news), parent)
        self._channel.stop_sending()
        self._stop = weakref.finalize(self, _stop, child, self._channel)

    def fold_all(self, options: LoadOptions, listener: Listener | None) -> "Snapshot":
        """The snapshot has no stacks and no raw records."""
        indexer, recording, tail = Indexer(options), None, None
        try:
            for message in self._channel.receive():
                if isinstance(message, UserError):
                    raise message
                if isinstance(message, Status):
                    if listener:
                        listener(message, None)
                    continue
                indexer = Indexer(options) if message.is_first else indexer
                events, recording = message.events, message.recording
                indexer.fold(events if isinstance(events, Batch) else events.in_order(), recording)
                self._news[_LEAST_BATCH_SIZE] = indexer.builder.least_batch_size
                self._news[_FOLDED] += 1
                if message.is_last:
                    tail = Batch(SchedEvents.build(), Samples.build())
                    break
        finally:
            self._stop()
        if recording is None:
            raise UserError("The process that decodes the recording was killed.")
        if tail is None:
            recording.damage = "the process that decodes it was killed"
        return indexer.builder.snapshot(tail, recording, StackTable(), ending=recording.ending())


def _stop(child: int, channel: Channel[_Message]) -> None:
    channel.close()
    with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored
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
