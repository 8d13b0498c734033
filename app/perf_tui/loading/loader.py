"""The loop: it steps a feed, and tells a listener how things stand."""

import math
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from perf_parsers.errors import FormatError
from perf_tui.errors import UserError
from perf_tui.loading.feed import POLL_SECONDS, Feed, Step
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.indexer import Indexer
from perf_tui.loading.memory import default_limit, resident_bytes
from perf_tui.loading.options import Detail, Listener, LoadOptions, Phase, Status
from perf_tui.loading.pipeline import Pipeline
from perf_tui.loading.stream_feed import StreamFeed
from perf_tui.loading.two_processes import DecodingChild, Outbox, can_fork
from perf_tui.sources.files import File, ScratchError, cannot_open
from perf_tui.sources.streams import Pipe, unpacked

if TYPE_CHECKING:
    from perf_tui.index.snapshot import Snapshot

_UPDATE_SECONDS = 0.15
_UPDATE_COST_FACTOR = 3  # reading gets at least so many times the time that snapshots take
_FLOOD_EVENTS_PER_SECOND, _FLOOD_UPDATE_SECONDS = 100_000, 0.25  # reading needs the time
_LOADING_LOOK_FACTOR = 3
_STATUS_SECONDS = 3.0  # each costs a frame, which is most of what an idle tail does
_HORIZON_SECONDS = 0.5  # between the updates in which open intervals only grow
_DOZE_AFTER_SECONDS = 2  # of silence, after which looking less often keeps an idle tail cheap
_DOZE_FACTOR = 2
_PROGRESS_SECONDS = 1.0
_RATE_SECONDS = 3.0
_WEIGHING_SECONDS = 0.02
_SMALL_PROGRESS = 0.02
_SMALL_BYTES = 8 << 20


class Loader:
    """Opening fails at once, so that a bad path is reported before any screen is drawn."""

    def __init__(
        self,
        path: str,
        options: LoadOptions,
        horizon: Callable[[], int] = lambda: 0,
        may_fork: bool = False,
    ) -> None:
        """`horizon` returns the time, on CLOCK_MONOTONIC, up to which all has been written.

        With `may_fork`, a second process may start decoding now. `run` then tells of errors, and
        shows no snapshot but the last.
        """
        self.name = "standard input" if path == "-" else path
        self.path = None if path == "-" else Path(path)
        self.options = options
        self._cancelled = threading.Event()
        self._counts: deque[tuple[float, int]] = deque()
        self._last_read = time.monotonic()
        self._pipeline: Pipeline | None = None  # whose events the indexer has
        self._indexer = Indexer(options)
        self._child: DecodingChild | None = None
        self._outbox: Outbox | None = None  # in that child
        try:
            self._feed = self._open()
            self._feed.horizon = horizon
            if may_fork and self._is_worth_a_process():
                with suppress(OSError):  # a machine in trouble may allow no more processes
                    self._child = DecodingChild(self._decode_for_parent)
            if not self._child:
                self._begin()
        except (OSError, FormatError) as error:
            raise self._explain(error) from error

    @property
    def complete_until(self) -> int:
        """The time up to which silence means that nothing happened, or 0 if nobody knows."""
        return self._feed.complete_until if self._feed.phase is Phase.LIVE else 0

    def cancel(self) -> None:
        """Safe from any thread. `run` then returns what it has."""
        self._cancelled.set()

    def run(self, listener: Listener | None = None, snapshots: bool = True) -> "Snapshot | None":
        """Returns None only if it was cancelled before there was a recording."""
        if self._child:
            return self._child.fold_all(self.options, listener)
        self._read(listener, snapshots)
        snapshot = self._snapshot()
        if listener and snapshot:
            listener(self._status(), snapshot)
        return snapshot

    def _begin(self) -> None:
        self._steps = self._feed.steps()
        self._first_step = next(self._steps, None)

    def _is_worth_a_process(self) -> bool:
        """Stacks and raw records would stay behind in it."""
        path = self.path
        is_small = path and path.is_file() and path.stat().st_size < _SMALL_BYTES
        return not is_small and self.options.detail < Detail.SAMPLES and can_fork()

    def _decode_for_parent(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._feed.first_chunk_bytes = self.options.chunk_bytes
        try:
            self._begin()
        except (OSError, FormatError) as error:
            raise self._explain(error) from error
        self._read(lambda status, _: outbox.send(status), snapshots=False)

    def _read(self, listener: Listener | None, snapshots: bool) -> None:
        feed = self._feed
        try:
            self._loop(listener, snapshots)
        except (OSError, FormatError) as error:
            if feed.pipeline is None or (
                isinstance(error, ScratchError) and not feed.pipeline.recording.first_time
            ):
                raise self._explain(error) from error
            feed.pipeline.recording.damage = str(error)
        feed.end()
        if pipeline := feed.pipeline:
            if not pipeline.recording.events and not self._cancelled.is_set():
                problem = pipeline.recording.damage or "it ends before its first event"
                raise UserError(f"Cannot read {self.name}: {problem}.")
            self._sink(pipeline).finish(pipeline.reader.finish(), pipeline.recording)

    def _sink(self, pipeline: Pipeline) -> Indexer | Outbox:
        """A feed starts a new pipeline for another recording, or to read the same one again."""
        if pipeline is not self._pipeline:
            self._pipeline, self._indexer = pipeline, Indexer(self.options)
            if self._outbox:
                self._outbox.start_again()
        return self._outbox or self._indexer

    def _pass_on(self, pipeline: Pipeline) -> None:
        sink, feed = self._sink(pipeline), self._feed
        if isinstance(sink, Outbox):
            size = sink.batch_size(pipeline.recording, feed.progress)
        else:
            size = sink.builder.batch_size
        if stretch := pipeline.release(size, feed.phase is Phase.LIVE):
            sink.add(stretch, pipeline.recording)

    def _snapshot(self, now: int = 0) -> "Snapshot | None":
        if (pipeline := self._feed.pipeline) is None:
            return None
        self._sink(pipeline)
        return self._indexer.snapshot(pipeline, self._feed.phase, now)

    def _loop(self, listener: Listener | None, snapshots: bool) -> None:
        feed, step = self._feed, self._first_step
        limit = self.options.max_memory or default_limit()
        weigh = self._outbox.resident_bytes if self._outbox else resident_bytes
        began = next_look = next_weighing = time.monotonic()
        due = began + _UPDATE_SECONDS
        told, told_phase, is_stale = 0.0, None, False
        while step and not self._cancelled.is_set():
            now = time.monotonic()
            is_stale |= step in (Step.READ, Step.CHANGED)
            if step is Step.READ and feed.pipeline:
                self._pass_on(feed.pipeline)
                self._last_read = now = time.monotonic()
                if limit and now >= next_weighing:
                    next_weighing = now + _WEIGHING_SECONDS
                    if weigh() > limit:
                        feed.pipeline.recording.memory_limit = limit
                        return
            # Catching up brings held-back events into view.
            is_stale |= feed.phase is not told_phase
            has_news = is_stale or now - told > self._tick_seconds()
            if listener and has_news and (now >= due or (not told and self._is_first_of_much())):
                snapshot, horizon = None, self.complete_until
                is_loading = feed.phase is Phase.LOADING
                is_put_off = feed.is_rereading or (is_loading and now < next_look)
                began = began if told_phase is feed.phase else now - _UPDATE_SECONDS
                if snapshots and (is_stale or horizon) and feed.pipeline and not is_put_off:
                    snapshot = self._snapshot(horizon)
                    # Each look redraws all that has been loaded, so they come ever more rarely.
                    next_look = now + (now - began) * _LOADING_LOOK_FACTOR
                listener(status := self._status(), snapshot)
                cost = time.monotonic() - now
                told, told_phase, is_stale = now, feed.phase, is_stale and is_put_off
                is_flood = status.events_per_second > _FLOOD_EVENTS_PER_SECOND
                pause = _FLOOD_UPDATE_SECONDS if is_flood else _UPDATE_SECONDS
                due = now + max(pause, cost * _UPDATE_COST_FACTOR)
            if step is Step.IDLE:
                is_dozing = now - self._last_read > _DOZE_AFTER_SECONDS
                pause = POLL_SECONDS * (_DOZE_FACTOR if is_dozing else 1)
                self._cancelled.wait(min(pause, due - now) if is_stale and due > now else pause)
            step = next(self._steps, None)

    def _is_first_of_much(self) -> bool:
        """A small file is not worth showing in part, but a large one is, from its first events."""
        pipeline, progress = self._feed.pipeline, self._feed.progress or 1
        return bool(pipeline and pipeline.recording.first_time) and progress < _SMALL_PROGRESS

    def _tick_seconds(self) -> float:
        """How often there is something to tell although no record has come."""
        if self._feed.phase is Phase.LIVE:
            return _HORIZON_SECONDS if self.complete_until else _STATUS_SECONDS
        return math.inf if self._feed.phase in (Phase.ENDED, Phase.LOADED) else _PROGRESS_SECONDS

    def _status(self) -> Status:
        feed, now, counts = self._feed, time.monotonic(), self._counts
        rate = 0.0
        if feed.pipeline and feed.phase is Phase.LIVE:
            counts.append((now, feed.pipeline.recording.records.total()))
            while len(counts) > 2 and now - counts[0][0] > _RATE_SECONDS:
                counts.popleft()
            rate = (counts[-1][1] - counts[0][1]) / max(now - counts[0][0], _UPDATE_SECONDS)
        else:
            counts.clear()
        bytes_read = feed.pipeline.bytes_read if feed.pipeline else 0
        silence = now - self._last_read
        return Status(feed.phase, feed.progress, bytes_read, rate, silence, feed.generation)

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
        if stream := unpacked(file):
            return StreamFeed(self.options, stream)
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
