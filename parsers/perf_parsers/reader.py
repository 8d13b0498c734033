"""The push parser: bytes of any chunking in, batches in time order out."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perf_parsers.abi import Record
from perf_parsers.block import SLACK, Block
from perf_parsers.columns import Column
from perf_parsers.decoder import Decoder
from perf_parsers.format_finder import FormatFinder
from perf_parsers.limits import MAX_CPUS, MAX_TIME
from perf_parsers.ordering import Reorderer, Stretch
from perf_parsers.recording import Recording
from perf_parsers.rounds import Rounds
from perf_parsers.stacks import StackTable
from perf_parsers.stream import RecordStream

_MOST_UNEXPLAINED_BYTES = 1 << 16
_RECORD_HEADER_BYTES = 8
_PLACE_BITS = 44  # for a stream's records; the bits above them number the stream

# Keeps a block's bytes for later, if they are wanted, and returns their address.
KeepBlock = Callable[[int, Block], int | None]


class _Waiting(NamedTuple):
    stream: int
    block: Block
    events: Column
    address: int | None


class Reader:
    """Reads the streams of one recording: a file or pipe has one, a directory several."""

    def __init__(
        self,
        recording: Recording,
        *,
        with_samples: bool = True,
        with_causes: bool = True,
        keep_block: KeepBlock | None = None,
        formats: Path | None = None,
        trust_rounds: bool = True,
    ) -> None:
        self.recording = recording
        self.stacks = StackTable()
        self.order = Reorderer()
        self.streams: dict[int, RecordStream] = {}
        self._latest: dict[int, int] = {}
        self._rounds: dict[int, Rounds] = {}
        self._open_buffers: set[int] = set()  # a directory's streams that are not read whole
        self._next_place: dict[int, int] = {}
        self._keep_block = keep_block
        self._trust_rounds = trust_rounds
        self._formats = FormatFinder(recording, formats)
        self._decoder = Decoder(recording, self.stacks if with_samples else None, with_causes)
        self._waiting: list[_Waiting] = []

    def open(self, stream: int, position: int, is_one_buffer: bool = False) -> None:
        """Starts a stream whose first record is at `position`, or its next rotated file."""
        self.streams.setdefault(stream, RecordStream(self.recording.order)).go_on_at(position)
        self._latest.setdefault(stream, 0)
        self._next_place.setdefault(stream, len(self._next_place) << _PLACE_BITS)
        self._rounds.setdefault(stream, Rounds())
        self.order.open(stream, is_one_buffer)
        if is_one_buffer:
            self._open_buffers.add(stream)
            self.recording.has_file_per_buffer = True

    def close(self, stream: int) -> None:
        """For a stream of a directory, which has nothing more."""
        self.order.close(stream)
        if self.recording.finished and not self.streams[stream].is_mid_record:
            self._open_buffers.discard(stream)

    def latest(self, stream: int) -> int:
        return self._latest[stream]

    def feed(self, stream: int, chunk: bytes) -> None:
        self.streams[stream].space(len(chunk))[:] = chunk
        self.wrote(stream, len(chunk))

    def wrote(self, stream: int, size: int) -> None:
        """Decodes what was written to the stream's `space()`. All before any damage is kept."""
        records = self.streams[stream]
        for block in records.wrote(size):
            if not len(block.starts) and not block.rounds:
                continue
            events = self._decoder.identify(block)
            records.keeps_every_round = self.recording.may_be_paused
            address = self._keep_block(stream, block) if self._keep_block else None
            explained = self._formats.inspect(block, events)
            if not explained:  # the stream reuses its buffer
                block = replace(block, data=block.data[: block.length + SLACK].copy())
            self._waiting.append(_Waiting(stream, block, events, address))
            if explained or sum(w.block.length for w in self._waiting) > _MOST_UNEXPLAINED_BYTES:
                self.settle()

    def settle(self) -> None:
        """Decodes the blocks that were waiting for their tracepoints to be recognised."""
        self._formats.settle()
        for stream, block, events, address in self._waiting:
            latest, place = self._latest[stream], self._next_place[stream]
            rounds = self._rounds[stream]
            batch = self._decoder.decode(block, events, rounds, latest, place, address)
            self._latest[stream], self._next_place[stream] = batch.latest, place + len(events)
            self.recording.late_events += self.order.push(stream, batch)
        self._waiting.clear()

    def take_stock(self) -> None:
        """Decodes all that has come, and tells the recording how far that can be trusted."""
        self.settle()
        recording, rounds = self.recording, self._rounds.get(0, Rounds())
        recording.is_mid_record = any(each.is_mid_record for each in self.streams.values())
        if len(self.streams) > 1:
            reached = (self._latest[stream] for stream in self._open_buffers)
            recording.every_cpu_until, recording.has_rounds = min(reached, default=MAX_TIME), True
            return
        # Other writers mark no rounds, and `perf inject` can drop them from a pipe.
        is_perfs_own = bool(recording.records[Record.THREAD_MAP]) and not recording.is_pipe
        recording.has_rounds = rounds.has_ended_one or is_perfs_own
        recording.is_mid_round = recording.has_rounds and rounds.has_open_runs
        cpus = {place.cpu for place in recording.placements.values()}
        is_known = all(0 <= cpu < MAX_CPUS for cpu in cpus)
        recording.every_cpu_until = rounds.complete_until(sorted(cpus) * is_known)
        if recording.written_backward:  # a dump is one round, and is whole or of no use
            is_whole = rounds.has_ended_one and not rounds.has_open_runs
            recording.every_cpu_until = MAX_TIME * is_whole

    def ends_in_text(self, stream: int) -> bool:
        """As when perf's messages went down the same pipe."""
        rest = self.streams[stream].unread()[:256]
        is_text = all(32 <= byte < 127 or byte in b"\t\n\r" for byte in rest)
        return self.recording.is_pipe and len(rest) >= _RECORD_HEADER_BYTES and is_text

    def cut_short(self, stream: int) -> str:
        """How a stream that has ended shows that more should have come; nothing if it does not."""
        recording, records = self.recording, self.streams[stream]
        self.take_stock()
        if self.ends_in_text(stream):
            return ""
        if recording.finished and records.is_mid_record:
            return f"a record is cut short at byte {records.position}"
        if recording.is_pipe and recording.is_mid_round:
            return f"it ends at byte {records.position}, before perf had copied every CPU's buffer"
        return ""

    def release(self) -> Stretch:
        """The events that no later byte can precede."""
        # With --overwrite each buffer is dumped newest first.
        is_safe = self._trust_rounds and not self.recording.written_backward
        return self.order.release(self.order.final_before if is_safe else 0)

    def finish(self) -> Stretch:
        """All the events that are left."""
        self.take_stock()
        return self.order.release(MAX_TIME)
