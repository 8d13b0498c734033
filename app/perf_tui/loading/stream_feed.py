"""Recordings that arrive through a pipe or a decompressor."""

import time
from collections.abc import Generator

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import PIPE_HEADER_SIZE, SNIFF_SIZE, Header, pipe_header
from perf_tui.loading.feed import POLL_SECONDS, Feed, Step, Steps
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.options import Follow, LoadOptions, Phase
from perf_tui.loading.pipeline import Pipeline
from perf_tui.sources.files import File
from perf_tui.sources.streams import Stream

_COPY_BYTES = 1 << 18  # less than a pipe holds, so that its writer can go on meanwhile
_SETTLING_SECONDS = 0.5
_SHORT_READS = 8  # in a row; on a busy machine, even `cat` falls behind now and then
_HEAD_START_SECONDS = 2  # what perf may have buffered before we began to read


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
            size, began, short_reads = self.options.push_bytes, time.monotonic(), 0
            while (count := self._stream.read_into(records.space(size), POLL_SECONDS)) != 0:
                if count is None:
                    self.phase = Phase.LIVE
                    yield Step.WAITED
                else:
                    pipeline.wrote(0, count)
                    self.progress = self._stream.progress()
                    seconds = time.monotonic() - began
                    short_reads = short_reads + 1 if count < size else 0
                    is_drained = short_reads >= _SHORT_READS and seconds > _SETTLING_SECONDS
                    if self.progress is None and (is_drained or _keeps_pace(pipeline, seconds)):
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


def _keeps_pace(pipeline: Pipeline, seconds_read: float) -> bool:
    """A pipe may never pause. A stored recording soon outruns the clock, and a live one cannot."""
    first, last = pipeline.reader.times
    recorded = ((last or 0) - (first or 0)) / 1e9
    return seconds_read > _SETTLING_SECONDS and recorded < seconds_read + _HEAD_START_SECONDS
