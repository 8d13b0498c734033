"""Recordings on disk: finished, growing, rotated or replaced."""

import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perf_parsers.errors import FormatError
from perf_parsers.header import Header, HeaderMissing, has_data_size, read_header
from perf_parsers.recording import Recording
from perf_tui.loading.feed import Feed, Step, Steps, note_end
from perf_tui.loading.options import Follow, LoadOptions, Phase
from perf_tui.loading.pipeline import Pipeline
from perf_tui.sources.files import File, rotated_pieces, thread_files

# A recorder that we cannot see, as on NFS, is taken for gone after so long a silence.
_PRESUMED_GONE_SECONDS = 10
# One ring buffer of a live directory does not hold the others back for longer than this.
_MOST_LAG_NS = 2_000_000_000
_RENAME_SECONDS = 0.5  # perf finishes a piece just before it renames it
_FIRST_CHUNK_BYTES = 1 << 18


@dataclass
class _Track:
    """One file of a recording, and how far it has been read."""

    file: File
    offset: int
    end: int | None
    is_drained: bool = False
    error: FormatError | None = None


@dataclass
class _Piece:
    """A perf.data file, or a directory of them."""

    file: File
    header: Header
    directory: Path | None = None
    was_searched: bool = False  # for its writer, which takes a walk through /proc


class FileFeed(Feed):
    def __init__(self, options: LoadOptions, path: Path | None, file: File | None = None) -> None:
        """`file` is for a recording that has no path of its own."""
        super().__init__(options)
        self._path = path
        self._file = file
        self._was_guessed_wrong = False
        self._has_seen_writer = False

    def steps(self) -> Steps:
        follow = self.options.follow
        patient = follow in (Follow.UNTIL_FINISHED, Follow.ALWAYS)
        while True:
            piece = yield from self._await_piece(patient)
            was_unfinished = self._is_growing(piece)
            last = yield from self._read_run(piece)
            self.end()
            if not (follow is Follow.ALWAYS or (follow is Follow.IF_UNFINISHED and was_unfinished)):
                return
            yield Step.CHANGED
            while not self._is_replaced(last):
                yield Step.IDLE
            patient = True

    def _await_piece(self, patient: bool) -> Generator[Step, None, _Piece]:
        while True:
            try:
                return self._open_current()
            except FileNotFoundError:
                if not patient:
                    raise
            except HeaderMissing:
                if not (patient or self._is_being_started()):
                    raise
            yield Step.IDLE

    def _open_current(self) -> _Piece:
        if self._path is None:
            assert self._file
            return _Piece(self._file, read_header(self._file.read_at, self._file.size()))
        # When a rotating perf ends, it moves the last piece aside too.
        is_first = self.pipeline is None
        if is_first and not self._path.exists() and (pieces := rotated_pieces(self._path)):
            return _open_piece(pieces[-1])
        return _open_piece(self._path)

    def _is_being_started(self) -> bool:
        if self.options.follow is Follow.NO or self._path is None or not self._path.is_file():
            return False
        return File.open(self._path).has_writer()

    def _is_growing(self, piece: _Piece) -> bool:
        if self.options.follow is Follow.NO or self._path is None:
            return False
        recording = piece.header.recording
        return piece.file.has_writer() if recording.is_pipe else not recording.finished

    def _is_replaced(self, piece: _Piece, read_so_far: int = 0) -> bool:
        if self._path is None or not self._path.exists():
            return False
        path = self._path / "data" if piece.directory else self._path
        return not piece.file.is_at(path) or piece.file.size() < read_so_far

    def _read_run(self, first: _Piece) -> Generator[Step, None, _Piece]:
        """Reads all that one `perf record` wrote, and returns its last piece."""
        self._was_guessed_wrong, self._has_seen_writer = False, False
        queue = [*self._rotated_before(first), first]
        pipeline = self.begin(queue[0].header.recording)
        done: list[_Piece] = []
        while queue:
            piece = queue.pop(0)
            was_live = self._is_growing(piece)
            if done:
                pipeline.adopt(piece.header.recording)
            yield from self._read_piece(pipeline, piece)
            done = [piece] if self.options.window else [*done, piece]
            if not queue and (was_live or self.phase is Phase.LIVE):
                queue = yield from self._rotated_after(piece)
        is_wrong = self._was_guessed_wrong or pipeline.recording.late_events
        if is_wrong and not self.options.window:
            yield from self._read_again(done)
        return done[-1]

    def _read_again(self, pieces: list[_Piece]) -> Steps:
        """With the finished header, and sorting the whole, as late events need."""
        self.is_rereading = True
        for place, old in enumerate(pieces):
            piece = _Piece(old.file, read_header(old.file.read_at, old.file.size()), old.directory)
            if not place:
                pipeline = self.begin(piece.header.recording)
            yield from self._read_piece(pipeline, piece)
        self.is_rereading = False

    def _siblings(self, piece: _Piece) -> list[_Piece]:
        """The rotated pieces of the same `perf record`, oldest first."""
        recording, found = piece.header.recording, []
        if self._path and not recording.written_backward:  # dumps have gaps between them
            for path in rotated_pieces(self._path):
                with suppress(OSError, FormatError):  # perf may be deleting old ones
                    if _is_same_run(recording, (other := _open_piece(path)).header.recording):
                        found.append(other)
        return found

    def _rotated_before(self, piece: _Piece) -> list[_Piece]:
        siblings = self._siblings(piece)
        return siblings[: _place_among(siblings, piece)]

    def _rotated_after(self, piece: _Piece) -> Generator[Step, None, list[_Piece]]:
        assert self._path
        recording = piece.header.recording
        rotates = any("--switch-output" in word for word in recording.command)
        if recording.written_backward or not (rotates or rotated_pieces(self._path)):
            return []
        deadline = time.monotonic() + _RENAME_SECONDS
        while True:
            current = None
            with suppress(OSError, FormatError):
                current = _open_piece(self._path)
            siblings = self._siblings(piece)
            place = _place_among(siblings, piece)
            if place is not None and siblings[place + 1 :]:
                return siblings[place + 1 :]
            if current and _place_among([current], piece) is None:
                return [current] if _is_same_run(recording, current.header.recording) else []
            if time.monotonic() > deadline:
                return []
            yield Step.IDLE

    def _read_piece(self, pipeline: Pipeline, piece: _Piece) -> Steps:
        header = piece.header
        tracks = {0: _Track(piece.file, header.data_start, header.data_end)}
        self._open_tracks(pipeline, piece, tracks)
        is_growing = self._is_growing(piece) and not self.is_rereading
        while True:
            while waiting := [stream for stream, track in tracks.items() if not track.is_drained]:
                stream = min(waiting, key=pipeline.reader.latest)
                if self._read_chunk(pipeline, stream, tracks[stream]):
                    self.progress = _share_read(tracks)
                    yield Step.READ
                elif piece.directory and is_growing:
                    newest = max(map(pipeline.reader.latest, tracks))
                    pipeline.reader.order.promise(stream, newest - _MOST_LAG_NS)
                elif piece.directory:
                    pipeline.reader.order.close(stream)
            if not is_growing:
                break
            if self._has_finished(pipeline, piece, tracks[0]):
                is_growing = False
            elif self._is_replaced(piece, tracks[0].offset) and not has_data_size(
                piece.file.read_at
            ):
                break
            else:
                self.phase = Phase.LIVE if self._is_recorder_there(piece, tracks) else Phase.ENDED
                is_growing = (
                    self.phase is Phase.LIVE or self.options.follow is not Follow.UNTIL_FINISHED
                )
                yield Step.IDLE
            self._open_tracks(pipeline, piece, tracks)
            for stream, track in tracks.items():
                if track.error:  # it may be perf's closing tables, or a write in progress
                    track.offset = pipeline.reader.streams[stream].forget_unread()
                track.is_drained = False
        for stream, track in tracks.items():
            note_end(pipeline.recording, pipeline.reader.streams[stream], track.error)

    def _open_tracks(self, pipeline: Pipeline, piece: _Piece, tracks: dict[int, _Track]) -> None:
        with suppress(FileNotFoundError):
            for path in thread_files(piece.directory) if piece.directory else ():
                if (stream := int(path.suffix[1:]) + 1) not in tracks:
                    tracks[stream] = _Track(File.open(path), 0, None)
        for stream, track in tracks.items():
            if pipeline.homes.get(stream) is not track.file:
                pipeline.homes[stream] = track.file
                pipeline.reader.open(stream, track.offset, is_one_buffer=stream > 0)

    def _read_chunk(self, pipeline: Pipeline, stream: int, track: _Track) -> bool:
        end = track.file.size() if track.end is None else track.end
        most = _FIRST_CHUNK_BYTES if track.error or not pipeline.bytes_read else end
        size = min(end - track.offset, self.options.chunk_bytes, most)
        records = pipeline.reader.streams[stream]
        position = records.position
        count = track.file.read_into(records.space(size), track.offset) if size > 0 else 0
        track.offset += count
        track.error = None
        try:
            if count:
                pipeline.wrote(stream, count, self.phase is Phase.LIVE)
        except FormatError as error:
            track.error = error
        track.is_drained = not count or track.error is not None
        return bool(count) and (not track.error or records.position > position)

    def _has_finished(self, pipeline: Pipeline, piece: _Piece, track: _Track) -> bool:
        if piece.header.recording.is_pipe:
            return not piece.file.has_writer(search=False)
        if not has_data_size(piece.file.read_at):
            return False
        try:
            piece.header = read_header(piece.file.read_at, piece.file.size())
        except FormatError:  # it is being overwritten
            return False
        self._was_guessed_wrong |= not pipeline.adopt(piece.header.recording)
        track.end = piece.header.data_end
        track.offset = pipeline.reader.streams[0].forget_unread()
        return True

    def _is_recorder_there(self, piece: _Piece, tracks: dict[int, _Track]) -> bool:
        search, piece.was_searched = not piece.was_searched, True
        if piece.file.has_writer(search):
            self._has_seen_writer = True
            return True
        silence = time.time() - max(track.file.stat().st_mtime for track in tracks.values())
        return silence < (_RENAME_SECONDS * 2 if self._has_seen_writer else _PRESUMED_GONE_SECONDS)


def _open_piece(path: Path) -> _Piece:
    directory = path if path.is_dir() else None
    file = File.open(path / "data" if directory else path)
    return _Piece(file, read_header(file.read_at, file.size()), directory)


def _is_same_run(one: Recording, other: Recording) -> bool:
    """The kernel never gives an id twice in one boot."""
    return [(e.attr, e.ids) for e in one.events] == [(e.attr, e.ids) for e in other.events]


def _place_among(pieces: list[_Piece], wanted: _Piece) -> int | None:
    inode = wanted.file.stat().st_ino
    return next((n for n, piece in enumerate(pieces) if piece.file.stat().st_ino == inode), None)


def _share_read(tracks: dict[int, _Track]) -> float:
    total = sum(track.end or track.file.size() for track in tracks.values())
    return min(sum(track.offset for track in tracks.values()) / max(total, 1), 1)
