"""Recordings that arrive through a pipe or a decompressor."""

import time
from collections.abc import Generator

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import PIPE_HEADER_SIZE, SNIFF_SIZE, Header, pipe_header
from perf_tui.loading.feed import POLL_SECONDS, Feed, Step, Steps
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.options import Follow, LoadOptions, Phase
from perf_tui.sources.files import File
from perf_tui.sources.streams import Stream

_COPY_BYTES = 1 << 18  # less than a pipe holds, so that its writer can go on meanwhile
_SETTLING_SECONDS = 0.5
_SHORT_READS = 8  # in a row; on a busy machine, even `cat` falls behind now and then
_HEAD_START_SECONDS = 2  # what perf may have buffered before we began to read
_LIVE_PACE = 1.5  # perf writes in bursts, so over a short time it can seem faster than the clock


class StreamFeed(Feed):
    def __init__(self, options: LoadOptions, stream: Stream) -> None:
        super().__init__(options)
        self._stream = stream

    def steps(self) -> Steps:
        start = yield from self._read_start()
        if header := pipe_header(start):
            yield from self._read_records(header, start[header.data_start :])
        else:
            yield from self._read_as_file(start)
        self.end()

    def _read_start(self) -> Generator[Step, None, bytes]:
        buffer, filled = memoryview(bytearray(SNIFF_SIZE)), 0
        while filled < PIPE_HEADER_SIZE:
            count = self._stream.read_into(buffer[filled:], POLL_SECONDS)
            if count == 0:
                break
            filled += count or 0
            yield Step.WAITED
        return bytes(buffer[:filled])

    def _read_records(self, header: Header, first: bytes) -> Steps:
        pipeline = self.begin(header)
        pipeline.reader.open(0, header.data_start)
        records, damage = pipeline.reader.streams[0], None
        try:
            records.space(len(first))[:] = first
            pipeline.wrote(0, len(first))
            size, pace, short_reads = self.options.push_bytes, _Pace(), 0
            while (count := self._stream.read_into(records.space(size), POLL_SECONDS)) != 0:
                if count is None:
                    self.phase = Phase.LIVE
                    yield Step.WAITED
                else:
                    pipeline.wrote(0, count)
                    self.progress = self._stream.progress()
                    short_reads = short_reads + 1 if count < size else 0
                    is_drained = short_reads >= _SHORT_READS and pace.has_settled
                    if self.progress is None and (
                        is_drained or pace.is_live(*pipeline.reader.times)
                    ):
                        self.phase = Phase.LIVE
                    yield Step.READ
        except FormatError as error:
            damage = error
        pipeline.reader.end(0, damage)

    def _read_as_file(self, start: bytes) -> Steps:
        """The file format keeps its formats at the end, so all of it has to arrive first."""
        copy, buffer, damage = File.scratch(), memoryview(bytearray(_COPY_BYTES)), ""
        copy.append(memoryview(start))
        self.phase = Phase.LOADING
        try:
            while (count := self._stream.read_into(buffer, POLL_SECONDS)) != 0:
                copy.append(buffer[: count or 0])
                self.progress = self._stream.progress()
                yield Step.WAITED
        except FormatError as error:
            damage = str(error)
        feed = FileFeed(self.options._replace(follow=Follow.NO), None, copy)
        for step in feed.steps():
            self.pipeline, self.progress = feed.pipeline, feed.progress
            self.is_rereading = feed.is_rereading
            yield step
        self.pipeline, self.is_rereading = feed.pipeline, False
        if damage and self.pipeline:
            self.pipeline.reader.damage = damage


class _Pace:
    """A pipe may never pause. A stored recording outruns the clock, and a live one cannot."""

    def __init__(self) -> None:
        self._began = self._looked_at = time.monotonic()
        self._recorded = 0.0

    @property
    def has_settled(self) -> bool:
        return time.monotonic() - self._began > _SETTLING_SECONDS

    def is_live(self, first: int | None, last: int | None) -> bool:
        """It is judged both since the start, and since the last look."""
        now, recorded = time.monotonic(), ((last or 0) - (first or 0)) / 1e9
        if (waited := now - self._looked_at) <= _SETTLING_SECONDS:
            return False
        gained, self._recorded, self._looked_at = recorded - self._recorded, recorded, now
        return gained < waited * _LIVE_PACE and recorded < now - self._began + _HEAD_START_SECONDS
