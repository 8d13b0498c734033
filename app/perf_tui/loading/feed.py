"""What the feeds for files and for pipes have in common."""

from collections.abc import Callable, Generator
from enum import Enum
from pathlib import Path

from perf_parsers.perf.header import Header
from perf_tui.loading.options import LoadOptions, Phase
from perf_tui.loading.pipeline import Pipeline
from perf_tui.sources.archives import Enclosed

POLL_SECONDS = 0.05
PROBE_BYTES = 1 << 18  # few, so that a screen has something to show soon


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
        self.is_rereading = False
        self.path: Path | None = None
        self.enclosed: Enclosed | None = None
        # Returns the time, on CLOCK_MONOTONIC, up to which the recorder has written all; or 0.
        self.horizon: Callable[[], int] = lambda: 0
        self.complete_until = 0  # the latest horizon that reading has reached

    def steps(self) -> Steps:
        raise NotImplementedError

    def begin(self, header: Header) -> Pipeline:
        self.pipeline = Pipeline(header, self.options, trusts_rounds=not self.is_rereading)
        if not self.is_rereading:
            self.phase, self.complete_until = Phase.LOADING, 0
            self.generation += 1
        return self.pipeline

    def end(self) -> None:
        self.phase = Phase.ENDED if self.phase in (Phase.LIVE, Phase.ENDED) else Phase.LOADED
