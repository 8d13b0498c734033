"""What the feeds for files and for pipes have in common."""

from collections.abc import Callable, Generator
from enum import Enum
from pathlib import Path

from perf_parsers.errors import FormatError
from perf_parsers.reader import Reader
from perf_parsers.recording import Recording
from perf_tui.loading.options import LoadOptions, Phase
from perf_tui.loading.pipeline import Pipeline

POLL_SECONDS = 0.05
PROBE_BYTES = 1 << 18


class Step(Enum):
    READ = "it read something"
    IDLE = "there is nothing to read; wait before asking again"
    WAITED = "it has waited, and nothing came"
    CHANGED = "it read nothing, but the recording's description changed"


Steps = Generator[Step, None, None]


class Feed:
    """Feeds a pipeline a chunk at a time, and says after each how things stand."""

    def __init__(self, options: LoadOptions) -> None:
        self.options = options
        self.pipeline: Pipeline | None = None
        self.phase = Phase.WAITING
        self.progress: float | None = None
        self.generation = 0
        self.first_chunk_bytes = PROBE_BYTES  # few, so that a screen has something to show soon
        self.is_rereading = False
        self.path: Path | None = None
        # Returns the time, on CLOCK_MONOTONIC, up to which the recorder has written all; or 0.
        self.horizon: Callable[[], int] = lambda: 0
        self.complete_until = 0  # the latest horizon that reading has reached

    def steps(self) -> Steps:
        raise NotImplementedError

    def begin(self, recording: Recording) -> Pipeline:
        self.pipeline = Pipeline(recording, self.options, trust_rounds=not self.is_rereading)
        if not self.is_rereading:
            self.phase, self.complete_until = Phase.LOADING, 0
            self.generation += 1
        return self.pipeline

    def end(self) -> None:
        self.phase = Phase.ENDED if self.phase in (Phase.LIVE, Phase.ENDED) else Phase.LOADED


def note_end(reader: Reader, stream: int, error: FormatError | None) -> None:
    """Records why a stream stopped, unless it stopped where it should."""
    recording = reader.recording
    if reader.ends_in_text(stream):
        recording.warn("The text at the end of the recording, from perf itself, was skipped.")
    else:
        recording.damage = recording.damage or (str(error) if error else reader.cut_short(stream))
