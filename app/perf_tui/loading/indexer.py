"""Folds one recording's events into its index, beside the thread that decodes them."""

from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from perf_parsers.batch import Batch
from perf_parsers.ordering import Stretch
from perf_parsers.recording import Ending, Recording
from perf_tui.loading.options import Detail, LoadOptions, Phase
from perf_tui.loading.pipeline import Pipeline

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from perf_tui.index.builder import IndexBuilder
    from perf_tui.index.snapshot import Snapshot

_BATCHES_IN_FLIGHT = 3


class Indexer:
    def __init__(self, options: LoadOptions) -> None:
        self._options = options
        self._folding: deque[Future[None]] = deque()

    @cached_property
    def builder(self) -> "IndexBuilder":
        """A process that only decodes does not wait for its import."""
        from perf_tui.index.builder import IndexBuilder

        options = self._options
        return IndexBuilder(
            options.switch_bit, options.window, options.time_range, options.detail > Detail.STATES
        )

    def add(self, stretch: Stretch, recording: Recording) -> None:
        """Returns before it is done, unless the folding thread is far behind."""
        frozen = recording.frozen()
        self._folding.append(self._folder.submit(lambda: self.fold(stretch.in_order(), frozen)))
        self._await_folding(_BATCHES_IN_FLIGHT)

    def finish(self, stretch: Stretch, recording: Recording) -> None:
        self._await_folding()
        if stretch.batches:
            self.fold(stretch.in_order(), recording)

    def fold(self, batch: Batch, recording: Recording) -> None:
        segments, prepare = self.builder.add(batch, recording), self._options.prepare
        if prepare:
            for segment in segments:
                prepare(segment)
            if self._options.drops_intervals:
                self.builder.hollow_out(prepare)

    def snapshot(self, pipeline: Pipeline, phase: Phase, now: int = 0) -> "Snapshot":
        """Until it has caught up with its input, only what is in its final order is shown."""
        self._await_folding()
        tail, reader, raw = None, pipeline.reader, pipeline.raw
        ending = Ending()
        if phase is not Phase.LOADING or self.builder.latest is None:
            reader.take_stock()
            tail = reader.order.peek()
            ending = pipeline.recording.ending(is_live=phase is Phase.LIVE)
            if phase is Phase.LOADING:
                ending = Ending(pipeline.recording.every_cpu_until, is_cut=True)
        recording = pipeline.recording.frozen()
        snapshot = self.builder.snapshot(tail, recording, reader.stacks, raw, now, ending)
        if self._options.window and snapshot.sealed and len(oldest := snapshot.segments[0].samples):
            stale = int(oldest.address.min()) - self._options.chunk_bytes * 16
            raw.forget_before(stale)
            if reader.stacks.copies.is_mostly_before(stale):
                in_use = np.concatenate([each.intervals.stack for each in snapshot.segments])
                reader.stacks.copies.forget_before(stale, in_use)
        return snapshot

    @cached_property
    def _folder(self) -> "Executor":
        """A small recording never needs it, nor the time that its import takes."""
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(1, "fold")

    def _await_folding(self, most_left: int = 0) -> None:
        while len(self._folding) > most_left:
            self._folding.popleft().result()
