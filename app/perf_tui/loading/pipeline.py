"""One recording on its way from bytes to stretches of events that are ready to index."""

from perf_parsers.abi import Sample
from perf_parsers.block import Block
from perf_parsers.ordering import Stretch
from perf_parsers.reader import Reader
from perf_parsers.recording import Recording
from perf_tui.index.capabilities import capabilities_of
from perf_tui.loading.options import Detail, LoadOptions
from perf_tui.loading.raw_store import RawStore
from perf_tui.sources.files import File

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
        self.raw = RawStore(forgets=options.window is not None)
        self.homes: dict[int, File] = {}  # the file that each stream is in, unless it is a pipe
        self.bytes_read = 0
        self._options = options
        self._held_after_release = 0
        self._released_before = 0

    def wrote(self, stream: int, size: int) -> None:
        self.bytes_read += size
        self.reader.wrote(stream, size)

    def release(self, batch_size: int, is_live: bool) -> Stretch | None:
        """The events whose order is final, once there are enough of them."""
        order = self.reader.order
        enough = batch_size // (_LIVE_BATCH_SHARE if is_live else 1)
        # After a burst, what is held must not wait for as many events again.
        is_overdue = is_live and order.final_before > self._released_before + _OVERDUE_NS
        is_due = order.held - (0 if is_overdue else self._held_after_release) >= enough
        if not is_due or order.final_before <= self._released_before:
            return None
        self._released_before = order.final_before
        stretch = self.reader.release()
        self._held_after_release = order.held
        return stretch if stretch.batches else None

    def adopt(self, finished: Recording) -> bool:
        """Takes in a header that perf has now completed. False if it proves a guess wrong."""
        recording, switch_bit = self.recording, self._options.switch_bit
        before = capabilities_of(recording, switch_bit)
        formats_held = recording.adopt_header(finished)
        return formats_held and before == capabilities_of(recording, switch_bit)

    def _keep_block(self, stream: int, block: Block) -> int | None:
        detail, recording = self._options.detail, self.recording
        # Copies of stacks and the targets of signals are read only when an answer needs them.
        is_needed = any(event.attr.has(Sample.STACK_USER) for event in recording.events)
        is_needed |= recording.tracepoint("signal:signal_generate") is not None
        if detail == Detail.RECORDS or (detail == Detail.SAMPLES and is_needed):
            return self.raw.keep(block, self.homes.get(stream))
        return None
