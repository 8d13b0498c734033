"""The one loop that drives source, parser and sink."""

import math
import os
import stat
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from perf_parsers.errors import FormatError
from perf_parsers.native.hash_table import IS_COMPILED
from perf_parsers.perf.header import SNIFF_SIZE
from perf_tui.errors import UserError
from perf_tui.loading.feed import Feed, Step
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.indexer import Indexer
from perf_tui.loading.options import Listener, LoadOptions, Phase
from perf_tui.loading.pacing import Pacer
from perf_tui.loading.pipeline import Pipeline, Sink
from perf_tui.loading.stream_feed import StreamFeed
from perf_tui.sources.archives import is_wrapped
from perf_tui.sources.files import File, ScratchError, cannot_open
from perf_tui.sources.streams import Pipe

if TYPE_CHECKING:
    from perf_tui.index.segment import Segment
    from perf_tui.index.snapshot import Snapshot

_THREADS = 2  # one decodes, and one folds


class Consumer(Sink, Protocol):
    def wants_more(self) -> bool: ...


_Consumer = TypeVar("_Consumer", bound=Consumer)


class Reading(Generic[_Consumer]):
    """Reads a recording into a consumer. It gets a new one whenever it starts over."""

    def __init__(self, feed: Feed, new_consumer: Callable[[Pipeline], _Consumer]) -> None:
        """Raises `OSError` or `FormatError` at once for what is no recording."""
        self.feed = feed
        self.cancelled = threading.Event()
        self.one_core_until = 0.0
        self._new_consumer = new_consumer
        self._current: tuple[Pipeline, _Consumer] | None = None
        self._early_error: Exception | None = None
        self._steps = feed.steps()
        self._step = next(self._steps, None)

    @property
    def consumer(self) -> _Consumer | None:
        """A feed starts a new pipeline for another recording, or to read the same one again."""
        pipeline = self.feed.pipeline
        if pipeline and (not self._current or self._current[0] is not pipeline):
            self._close()
            self._current = pipeline, self._new_consumer(pipeline)
        return self._current[1] if self._current else None

    @property
    def last_consumer(self) -> _Consumer | None:
        """For other threads, as it starts none."""
        return current[1] if (current := self._current) else None

    def run(self, after_step: Callable[[Step], object] = lambda _: None) -> None:
        """Damage ends it, and is noted in the recording's diagnostics."""
        feed = self.feed
        try:
            try:
                is_wanted = self._loop(after_step)
            except (OSError, FormatError) as error:
                is_scratch, is_wanted = isinstance(error, ScratchError), True
                if feed.pipeline is None or (is_scratch and feed.pipeline.reader.times[0] is None):
                    raise
                feed.pipeline.reader.damage = str(error)
                feed.pipeline.reader.is_abandoned = isinstance(error, OSError)
            feed.end()
            if feed.pipeline and (consumer := self.consumer) and is_wanted:
                feed.pipeline.finish(consumer)
        finally:
            self._close()

    def read_while(self, goes_on: Callable[[], bool]) -> None:
        """A start on what is there already. `run` does the rest, and raises this one's errors."""
        try:
            while self._step is Step.READ and goes_on() and self._pass_on():
                self._step = next(self._steps, None)
        except Exception as error:
            self._early_error = error

    def _loop(self, after_step: Callable[[Step], object]) -> bool:
        """False if the consumer has had enough."""
        if self._early_error:
            raise self._early_error
        while self._step and not self.cancelled.is_set():
            if self._step is Step.READ and not self._pass_on():
                return False
            after_step(self._step)
            self._step = next(self._steps, None)
        return True

    def _pass_on(self) -> bool:
        feed = self.feed
        if not (feed.pipeline and (consumer := self.consumer)):
            return True
        feed.pipeline.pass_on(consumer, feed.phase is Phase.LIVE)
        if time.monotonic() < self.one_core_until:
            feed.pipeline.await_sink()
        return consumer.wants_more()

    def _close(self) -> None:
        if self._current:
            self._current[0].close()


class Loader:
    """Makes the index. Opening fails at once, so a bad path is told before any screen is drawn."""

    def __init__(
        self, path: str, options: LoadOptions, horizon: Callable[[], int] = lambda: 0
    ) -> None:
        """`horizon` returns the time, on CLOCK_MONOTONIC, up to which all has been written."""
        self.name = "standard input" if path == "-" else path
        self.path = None if path == "-" else Path(path)
        self.options = options
        try:
            self._feed = self._open()
            self._feed.horizon = horizon
            self._reading = Reading(self._feed, lambda pipeline: Indexer(pipeline, options))
        except (OSError, FormatError) as error:
            raise self._explain(error) from error
        self._pacer = Pacer(self._feed, self._reading.cancelled)
        self._head_start: threading.Thread | None = None
        self._is_running = False

    @property
    def complete_until(self) -> int:
        """The time up to which silence means that nothing happened, or 0 if nobody knows."""
        return self._pacer.complete_until

    def cancel(self) -> None:
        """Safe from any thread. `run` then returns what it has."""
        self._reading.cancelled.set()

    def leave_a_core(self, seconds: float) -> None:
        """For so long, its two threads take turns, unless there are cores to spare."""
        if len(os.sched_getaffinity(0)) <= _THREADS:
            self._reading.one_core_until = time.monotonic() + seconds

    def read_ahead(self) -> None:
        """On another thread, until `run` takes over.

        Uncompiled, that would only slow the caller. A pipe that is read slowly would pass for live.
        """
        if IS_COMPILED and isinstance(self._feed, FileFeed):
            self.leave_a_core(math.inf)
            go_on = partial(self._reading.read_while, lambda: not self._is_running)
            self._head_start = threading.Thread(target=go_on, daemon=True)
            self._head_start.start()

    def run(self, listener: Listener | None = None) -> "Snapshot | None":
        """Returns None only if it was cancelled before there was a recording."""
        self.read(listener, with_snapshots=True)
        snapshot = self.snapshot()
        if listener and snapshot:
            listener(self._pacer.status(), snapshot)
        return snapshot

    def read(self, listener: Listener | None, with_snapshots: bool = False) -> None:
        """All but the last snapshot. Without the others, it does not wait for numpy."""
        self._is_running = True
        if self._head_start:
            self._head_start.join()
            self.leave_a_core(0)
        snapshot = self.snapshot if with_snapshots else lambda _: None
        try:
            self._reading.run(lambda step: self._pacer.after(step, listener, snapshot))
        except (OSError, FormatError) as error:
            raise self._explain(error) from error
        pipeline = self._feed.pipeline
        if pipeline and not pipeline.reader.has_events and not self._reading.cancelled.is_set():
            problem = pipeline.reader.damage or "it ends before its first event"
            raise UserError(f"Cannot read {self.name}: {problem}.")

    def unseen_segments(self) -> "list[Segment]":
        """Safe from one other thread, while `read` takes no snapshots."""
        indexer = self._reading.last_consumer
        return indexer.unseen_segments() if indexer else []

    def snapshot(self, now: int = 0) -> "Snapshot | None":
        indexer = self._reading.consumer
        return indexer.snapshot(self._feed.phase, now, self._feed.enclosed) if indexer else None

    def _open(self) -> Feed:
        if self.path is None:
            if os.isatty(0):
                raise UserError(
                    "Standard input is a terminal. Try: perf record -o - … | perf-tui -"
                )
            file = File(os.dup(0))
        elif self.path.is_dir() or not self.path.exists():
            return FileFeed(self.options, self.path)
        else:
            file = File.open(self.path)
        if not stat.S_ISREG(file.stat().st_mode):
            return StreamFeed(self.options, Pipe(file))
        if is_wrapped(file.read_at(0, SNIFF_SIZE)):
            return StreamFeed(self.options, file)
        return FileFeed(self.options, self.path, file)

    def _explain(self, error: OSError | FormatError) -> UserError:
        if isinstance(error, ScratchError):
            return UserError(f"Loading stopped: {error}.")
        if isinstance(error, FormatError):
            return UserError(f"Cannot read {self.name}: {error}.")
        if isinstance(error, FileNotFoundError) and self.path and self.path.is_dir():
            return UserError(f"{self.name} is a folder, but not one from `perf record --threads`.")
        return cannot_open(self.path or Path(self.name), error)


def load(path: str, options: LoadOptions) -> "Snapshot":
    snapshot = Loader(path, options).run()
    assert snapshot
    return snapshot
