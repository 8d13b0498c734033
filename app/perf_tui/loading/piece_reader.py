"""Reads one file or directory of a recording, which may still be growing."""

import time
from contextlib import suppress

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import has_data_size, read_header
from perf_tui.loading.feed import PROBE_BYTES, Feed, Step, Steps
from perf_tui.loading.options import Follow, Phase
from perf_tui.loading.pieces import Piece
from perf_tui.loading.pipeline import Pipeline
from perf_tui.sources.files import File

# A recorder that we cannot see, as on NFS, is taken for gone after so long a silence.
_PRESUMED_GONE_SECONDS = 10
_SEEN_GONE_SECONDS = 1
# One ring buffer of a live directory does not hold the others back for longer than this.
_MOST_LAG_NS = 2_000_000_000
_OVERWRITTEN = "the file was overwritten while it was being read"
_TRUNCATED = "The file was truncated. The figures stand, but its records can no longer be shown."


class _Track:
    """One file of a recording, and how far it has been read."""

    def __init__(self, file: File, offset: int, end: int | None) -> None:
        self.file = file
        self.offset = offset
        self.end = end  # of its records, where the header says
        self.goal = 0  # where this pass ends
        self.is_open = False
        self.error: FormatError | None = None
        self.is_ruined = False  # reading the same bytes again cannot help


class PieceReader:
    """Reads in passes, each up to the size that the files had when it began."""

    def __init__(self, feed: Feed, pipeline: Pipeline, piece: Piece, is_growing: bool) -> None:
        self.was_guessed_wrong = False
        self._feed, self._pipeline, self._piece = feed, pipeline, piece
        self._is_growing = is_growing
        self._tracks = {0: _Track(piece.file, piece.header.data_start, piece.header.data_end)}
        self._has_seen_writer = is_growing and piece.file.has_writer()

    def steps(self) -> Steps:
        feed, pipeline = self._feed, self._pipeline
        self._guess_time_of_day()
        while True:
            promised, read_before = feed.horizon(), pipeline.bytes_read
            self._begin_pass()
            yield from self._read_pass()
            if self._piece.is_overwritten():
                pipeline.reader.damage = _OVERWRITTEN
                break
            if not self._is_growing:
                break
            # A rotating perf finishes a piece before it starts the next, so ask in this order.
            is_replaced = feed.path is not None and self._piece.is_replaced(feed.path)
            if self._has_finished():
                self._is_growing = False
                continue
            if is_replaced:
                if self._piece.is_truncated():
                    pipeline.reader.warn(_TRUNCATED)
                break
            if pipeline.reader.clock == time.CLOCK_MONOTONIC:
                feed.complete_until = promised
            feed.phase = Phase.LIVE if self._is_recorder_there() else Phase.ENDED
            if feed.phase is Phase.ENDED and feed.options.follow is Follow.UNTIL_FINISHED:
                self._is_growing = False
            if pipeline.bytes_read - read_before < feed.options.push_bytes:
                yield Step.IDLE
        for stream, track in self._tracks.items():
            pipeline.reader.end(stream, track.error)

    def _begin_pass(self) -> None:
        pipeline = self._pipeline
        self._piece.open_new_thread_files()
        numbered = {int(n.partition(".")[2]) + 1: f for n, f in self._piece.thread_files.items()}
        for stream in sorted(numbered.keys() - self._tracks.keys()):
            self._tracks[stream] = _Track(numbered[stream], 0, None)
        for stream, track in self._tracks.items():
            if not track.is_open:
                track.is_open, pipeline.homes[stream] = True, track.file
                pipeline.reader.open(stream, track.offset, is_one_buffer=stream > 0)
            elif track.error and not track.is_ruined:
                # It may be perf's closing tables, or a write in progress.
                track.offset = pipeline.reader.streams[stream].forget_unread()
            track.goal = track.file.size() if track.end is None else track.end

    def _read_pass(self) -> Steps:
        reader, waiting = self._pipeline.reader, list(self._tracks)
        is_folder = bool(self._piece.directory or self._piece.thread_files)
        while waiting and not self._piece.is_overwritten():
            stream = min(waiting, key=reader.latest)
            track = self._tracks[stream]
            if has_read := self._read_chunk(stream, track):
                self._piece.mark_read(reader.streams[0].position)
                tracks = self._tracks.values()
                total = sum(each.goal for each in tracks)
                self._feed.progress = min(sum(each.offset for each in tracks) / max(total, 1), 1)
                yield Step.READ
            if has_read and not track.error:
                continue
            waiting.remove(stream)
            if is_folder and self._is_growing:
                reader.promise(stream, max(map(reader.latest, self._tracks)) - _MOST_LAG_NS)
            elif is_folder:
                reader.close(stream)
        self._piece.read_until = self._tracks[0].offset

    def _read_chunk(self, stream: int, track: _Track) -> bool:
        if track.is_ruined:
            return False
        pipeline = self._pipeline
        size = min(track.goal - track.offset, self._feed.options.push_bytes)
        if track.error or not pipeline.bytes_read:
            size = min(size, PROBE_BYTES)
        records = pipeline.reader.streams[stream]
        position = records.position
        if size > 0 and not track.error and self._pull(stream, track):
            return True
        count = track.file.read_into(records.space(size), track.offset) if size > 0 else 0
        track.offset += count
        track.error = None
        try:
            if count:
                pipeline.wrote(stream, count)
        except FormatError as error:
            track.error, track.is_ruined = error, error.offset != records.position
            pipeline.bytes_read -= max(track.offset - records.position, 0)
        return bool(count) and (not track.error or records.position > position)

    def _pull(self, stream: int, track: _Track) -> bool:
        """The stretches grow, so that a screen has its first look early."""
        pipeline, options = self._pipeline, self._feed.options
        size = min(pipeline.bytes_read, options.chunk_bytes // len(self._tracks))
        stop = min(track.goal, track.offset + max(size, options.push_bytes))
        if has_read := pipeline.pull(stream, stop):
            position = pipeline.reader.streams[stream].position
            pipeline.bytes_read += position - track.offset
            track.offset = position
        return has_read

    def _has_finished(self) -> bool:
        piece, track = self._piece, self._tracks[0]
        if piece.header.is_pipe:
            return not piece.file.has_writer(search=False)
        if not has_data_size(piece.file.read_at) or piece.is_overwritten():
            return False
        try:
            header = read_header(piece.file.read_at, piece.file.size())
        except FormatError:  # it is being overwritten
            return False
        if not piece.is_of_same_run(Piece(piece.file, header)):
            return False
        piece.header = header
        self.was_guessed_wrong = not self._pipeline.reader.adopt(header)
        track.end = header.data_end
        track.offset = self._pipeline.reader.streams[0].forget_unread()
        return True

    def _is_recorder_there(self) -> bool:
        if self._piece.file.has_writer(search=False):
            return True
        silence = time.time() - max(track.file.stat().st_mtime for track in self._tracks.values())
        return silence < (_SEEN_GONE_SECONDS if self._has_seen_writer else _PRESUMED_GONE_SECONDS)

    def _guess_time_of_day(self) -> None:
        """perf writes its clock data last. While it runs here, our clocks are its clocks."""
        reader = self._pipeline.reader
        is_local = self._piece.file.writer_name().startswith("perf")
        if is_local and reader.clock is not None:
            with suppress(OSError):
                reader.tie_to_time_of_day(time.time_ns() - time.clock_gettime_ns(reader.clock))
