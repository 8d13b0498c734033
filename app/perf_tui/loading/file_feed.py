"""Recordings on disk: which piece to read next, as they are rotated or replaced."""

import time
from collections.abc import Generator
from pathlib import Path

from perf_parsers.errors import FormatError
from perf_parsers.perf.header import HeaderMissing
from perf_tui.loading.feed import Feed, Step, Steps
from perf_tui.loading.options import Follow, LoadOptions, Phase
from perf_tui.loading.piece_reader import PieceReader
from perf_tui.loading.pieces import Piece, newest_piece, pieces_after, pieces_before
from perf_tui.sources.files import File, header_file

_RENAME_SECONDS = 0.5  # perf finishes a piece just before it renames it and starts the next
_OVERWRITE_SECONDS = 2
_RESTART_SECONDS = 10  # the next is empty until perf has something to write


class FileFeed(Feed):
    def __init__(
        self,
        options: LoadOptions,
        path: Path | None,
        file: File | None = None,
        thread_files: dict[str, File] | None = None,
    ) -> None:
        """The last two are for a recording that has no path of its own."""
        super().__init__(options)
        self.path = path
        self._file, self._thread_files = file, thread_files or {}

    def steps(self) -> Steps:
        follow = self.options.follow
        patient = follow in (Follow.UNTIL_FINISHED, Follow.ALWAYS)
        while True:
            piece = yield from self._await_piece(patient)
            was_unfinished = self._is_growing(piece)
            last = yield from self._read_run(piece)
            if self.path and follow is not Follow.NO and (yield from self._is_overwritten(last)):
                patient = True
                continue
            self.end()
            stays = follow is Follow.ALWAYS or (follow is Follow.IF_UNFINISHED and was_unfinished)
            if not stays or self.path is None:
                return
            yield Step.CHANGED
            while not last.is_replaced(self.path) or self._is_truncated(last):
                yield Step.IDLE
            patient = True

    def _is_overwritten(self, piece: Piece) -> Generator[Step, None, bool]:
        """That begins with a truncation, which is worth a wait if we would otherwise end."""
        deadline = time.monotonic() + _OVERWRITE_SECONDS
        is_last_look = self.options.follow is Follow.UNTIL_FINISHED
        while is_last_look and piece.is_truncated() and time.monotonic() < deadline:
            if piece.is_overwritten():
                break
            yield Step.IDLE
        return piece.is_overwritten()

    def _is_truncated(self, piece: Piece) -> bool:
        """The file at the path has less of the same recording than has been read."""
        assert self.path
        try:
            now = Piece.open(self.path)
        except (OSError, FormatError):
            return False
        is_cut = now.header.is_cut_short or not now.header.is_finished
        is_same = now.is_of_same_run(piece) and not piece.is_overwritten()
        return is_cut and is_same and now.file.size() < piece.read_until

    def _await_piece(self, patient: bool) -> Generator[Step, None, Piece]:
        if self.path is None:
            assert self._file
            piece = Piece.of(self._file)
            piece.thread_files = self._thread_files
            return piece
        while True:
            try:
                piece = Piece.open(self.path) if self.pipeline else newest_piece(self.path)
                if not (patient and piece.is_being_copied()):
                    return piece
            except FileNotFoundError:
                if not patient:
                    raise
            except HeaderMissing:
                patient = patient or self._is_being_started()
                if not patient:
                    raise
            except (OSError, FormatError):
                # On a screen, the recording before is better than none.
                if not self.pipeline or self.options.follow is Follow.UNTIL_FINISHED:
                    raise
            yield Step.IDLE

    def _is_being_started(self) -> bool:
        if self.options.follow is Follow.NO or self.path is None:
            return False
        try:
            return File.open(header_file(self.path)).has_writer()
        except FileNotFoundError:
            return False

    def _is_growing(self, piece: Piece) -> bool:
        return self.options.follow is not Follow.NO and bool(self.path) and piece.is_unfinished()

    def _read_run(self, first: Piece) -> Generator[Step, None, Piece]:
        """Reads all that one `perf record` wrote, and returns its last piece."""
        queue = [*(pieces_before(self.path, first) if self.path else []), first]
        pipeline = self.begin(queue[0].header)
        done: list[Piece] = []
        was_guessed_wrong = False
        while queue:
            piece = queue.pop(0)
            was_live = self._is_growing(piece)
            if done:
                pipeline.reader.adopt(piece.header)
            reader = PieceReader(self, pipeline, piece, was_live)
            yield from reader.steps()
            if piece.is_overwritten():
                return piece
            was_guessed_wrong |= reader.was_guessed_wrong
            # An open file keeps its disk space, even after perf has deleted it.
            done = [piece] if self.options.window else [*done, piece]
            if not queue and (was_live or self.phase is Phase.LIVE):
                queue = yield from self._await_rotation(piece)
        if (was_guessed_wrong or pipeline.reader.has_late_events) and not self.options.window:
            yield from self._read_again(done)
        return done[-1]

    def _await_rotation(self, piece: Piece) -> Generator[Step, None, list[Piece]]:
        assert self.path
        began = time.monotonic()
        while (following := pieces_after(self.path, piece)) is None:
            waited = time.monotonic() - began
            if waited > _RESTART_SECONDS or (waited > _RENAME_SECONDS and not self._is_blank()):
                return pieces_after(self.path, piece) or []
            yield Step.IDLE
        return following

    def _is_blank(self) -> bool:
        assert self.path
        try:
            Piece.open(self.path)
        except (OSError, FormatError) as error:
            return isinstance(error, HeaderMissing)
        return False

    def _read_again(self, pieces: list[Piece]) -> Steps:
        """With the finished header, and sorting the whole, as late events need."""
        try:
            fresh = [Piece.of(piece.file, piece.directory) for piece in pieces]
        except FormatError:  # it has been overwritten since
            return
        for piece, earlier in zip(fresh, pieces, strict=True):
            piece.thread_files = earlier.thread_files
        self.is_rereading = True
        pipeline = self.begin(fresh[0].header)
        for piece in fresh:
            if piece is not fresh[0]:
                pipeline.reader.adopt(piece.header)
            yield from PieceReader(self, pipeline, piece, is_growing=False).steps()
        self.is_rereading = False
