"""Recordings that arrive through a pipe, compressed, or in an archive."""

import time
from collections.abc import Generator
from itertools import chain

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import (
    MAGICS,
    PIPE_HEADER_SIZE,
    SNIFF_SIZE,
    Header,
    HeaderMissing,
    pipe_header,
)
from perf_tui.loading.feed import POLL_SECONDS, Feed, Step, Steps
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.options import Follow, LoadOptions, Phase
from perf_tui.loading.unpacking import recording_among
from perf_tui.sources.archives import Unpacker, is_wrapped
from perf_tui.sources.files import File
from perf_tui.sources.streams import COPY_BYTES, Stream

_SETTLING_SECONDS = 0.5
_SHORT_READS = 8  # in a row; on a busy machine, even `cat` falls behind now and then
_HEAD_START_SECONDS = 2  # what perf may have buffered before we began to read
_LIVE_PACE = 1.5  # perf writes in bursts, so over a short time it can seem faster than the clock


class StreamFeed(Feed):
    def __init__(self, options: LoadOptions, source: Stream | File) -> None:
        """A file is one that has to be unpacked."""
        super().__init__(options)
        self._source = source

    def steps(self) -> Steps:
        source = self._source
        yield from self._unpack(source) if isinstance(source, File) else self._read(source)
        self.end()

    def _read(self, stream: Stream) -> Steps:
        start = yield from self._read_start(stream)
        if is_wrapped(start) and stream is self._source:
            yield from self._unpack((yield from self._copy(stream, start))[0])
        elif header := pipe_header(start):
            yield from self._read_records(stream, header, start[header.data_start :])
        else:  # the file format keeps its formats at the end, so all of it has to arrive first
            copy, damage = yield from self._copy(stream, start)
            yield from self._read_copy(copy, {}, damage)

    def _unpack(self, file: File) -> Steps:
        members = (unpacker := Unpacker(file)).members()
        first = next(members, None)
        if first and not first.name:
            yield from self._read(first)
            return
        self.phase = Phase.LOADING
        found = yield from recording_among(chain([first] if first else [], members), unpacker)
        self.enclosed = found.enclosed
        yield from self._read_copy(found.file, found.thread_files, found.damage)
        if found.warning and self.pipeline:
            self.pipeline.reader.warn(found.warning)

    def _read_start(self, stream: Stream) -> Generator[Step, None, bytes]:
        """Enough to tell what it is."""
        buffer, filled = memoryview(bytearray(SNIFF_SIZE)), 0
        while filled < (PIPE_HEADER_SIZE if bytes(buffer[:8]) in MAGICS else SNIFF_SIZE):
            count = stream.read_into(buffer[filled:], POLL_SECONDS)
            if count == 0 or (count is None and filled >= PIPE_HEADER_SIZE):
                break
            filled += count or 0
            yield Step.WAITED
        return bytes(buffer[:filled])

    def _read_records(self, stream: Stream, header: Header, first: bytes) -> Steps:
        pipeline = self.begin(header)
        pipeline.reader.open(0, header.data_start)
        records, damage = pipeline.reader.streams[0], None
        try:
            records.space(len(first))[:] = first
            pipeline.wrote(0, len(first))
            size, pace, short_reads = self.options.push_bytes, _Pace(), 0
            while (count := stream.read_into(records.space(size), POLL_SECONDS)) != 0:
                if count is None:
                    self.phase = Phase.LIVE
                    yield Step.WAITED
                else:
                    pipeline.wrote(0, count)
                    self.progress = stream.progress()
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

    def _copy(self, stream: Stream, start: bytes) -> Generator[Step, None, tuple[File, str]]:
        """Also returns why it stopped early."""
        copy, buffer = File.scratch(), memoryview(bytearray(COPY_BYTES))
        copy.append(memoryview(start))
        self.phase = Phase.LOADING
        try:
            while (count := stream.read_into(buffer, POLL_SECONDS)) != 0:
                copy.append(buffer[: count or 0])
                self.progress = stream.progress()
                yield Step.WAITED
        except FormatError as error:
            return copy, str(error)
        return copy, ""

    def _read_copy(self, copy: File, thread_files: dict[str, File], damage: str) -> Steps:
        feed = FileFeed(self.options._replace(follow=Follow.NO), None, copy, thread_files)
        try:
            for step in feed.steps():
                self.pipeline, self.progress = feed.pipeline, feed.progress
                self.is_rereading = feed.is_rereading
                yield step
        except HeaderMissing as error:
            raise FormatError(damage or str(error)) from error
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
