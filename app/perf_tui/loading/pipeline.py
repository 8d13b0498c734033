"""One recording on its way from bytes to index. Decoding and folding run side by side."""

from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

from perf_parsers.abi import Sample
from perf_parsers.block import Block
from perf_parsers.ordering import Stretch
from perf_parsers.reader import Reader
from perf_parsers.recording import Recording
from perf_tui.index.builder import IndexBuilder
from perf_tui.index.capabilities import capabilities_of
from perf_tui.index.snapshot import Snapshot
from perf_tui.loading.options import Detail, LoadOptions
from perf_tui.loading.raw_store import RawStore
from perf_tui.sources.files import File

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_BATCHES_IN_FLIGHT = 3
_OVERDUE_NS = 1_000_000_000
_LIVE_BATCH_SHARE = 8  # all that is not sealed is folded again for every update


class Pipeline:
    def __init__(self, recording: Recording, options: LoadOptions, trust_rounds: bool) -> None:
        self.recording = recording
        self.reader = Reader(
            recording,
            with_samples=options.detail >= Detail.SAMPLES,
            with_causes=options.detail > Detail.STATES,
            keep_block=self._keep_block,
            formats=options.formats,
            trust_rounds=trust_rounds,
        )
        self.homes: dict[int, File] = {}  # the file that each stream is in, unless it is a pipe
        self.bytes_read = 0
        self._options = options
        self._raw = RawStore(forgets=options.window is not None)
        self._builder = IndexBuilder(
            options.switch_bit, options.window, options.time_range, options.detail > Detail.STATES
        )
        self._folding: deque[Future[None]] = deque()
        self._held_after_release = 0
        self._released_before = 0

    def wrote(self, stream: int, size: int, is_live: bool) -> None:
        self.bytes_read += size
        self.reader.wrote(stream, size)
        order = self.reader.order
        enough = self._builder.batch_size // (_LIVE_BATCH_SHARE if is_live else 1)
        # After a burst, what is held must not wait for as many events again.
        is_overdue = is_live and order.final_before > self._released_before + _OVERDUE_NS
        is_due = order.held - (0 if is_overdue else self._held_after_release) >= enough
        if is_due and order.final_before > self._released_before:
            self._released_before = order.final_before
            self._fold(self.reader.release())
            self._held_after_release = order.held

    def finish(self) -> None:
        self._await_folding()
        if (stretch := self.reader.finish()).batches:
            self._add(stretch, self.recording)

    def adopt(self, finished: Recording) -> bool:
        """Takes in a header that perf has now completed. False if it proves a guess wrong."""
        recording, switch_bit = self.recording, self._options.switch_bit
        before = capabilities_of(recording, switch_bit)
        formats_held = recording.adopt_header(finished)
        return formats_held and before == capabilities_of(recording, switch_bit)

    def snapshot(self, is_caught_up: bool, now: int = 0) -> Snapshot:
        """Until it has caught up with its input, only what is in its final order is shown."""
        self._await_folding()
        tail = None
        if is_caught_up or self._builder.latest is None:
            self.reader.settle()
            tail = self.reader.order.peek()
        snapshot = self._builder.snapshot(
            tail, self.recording.frozen(), self.reader.stacks, self._raw, now
        )
        if self._options.window and snapshot.sealed and len(oldest := snapshot.segments[0].samples):
            self._raw.forget_before(int(oldest.address.min()) - self._options.chunk_bytes * 16)
        return snapshot

    @cached_property
    def _folder(self) -> "Executor":
        """A small recording never needs it, nor the time that its import takes."""
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(1, "fold")

    def _fold(self, stretch: Stretch) -> None:
        if stretch.batches:
            self._folding.append(self._folder.submit(self._add, stretch, self.recording.frozen()))
        self._await_folding(_BATCHES_IN_FLIGHT)

    def _await_folding(self, most_left: int = 0) -> None:
        while len(self._folding) > most_left:
            self._folding.popleft().result()

    def _add(self, stretch: Stretch, recording: Recording) -> None:
        segments, prepare = self._builder.add(stretch.in_order(), recording), self._options.prepare
        if prepare:
            for segment in segments:
                prepare(segment)
            if self._options.drops_intervals:
                self._builder.hollow_out(prepare)

    def _keep_block(self, stream: int, block: Block) -> int | None:
        detail = self._options.detail
        if detail == Detail.RECORDS or (
            detail == Detail.SAMPLES
            and any(event.attr.has(Sample.STACK_USER) for event in self.recording.events)
        ):
            return self._raw.keep(block, self.homes.get(stream))
        return None
