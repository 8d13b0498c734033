"""How to load a recording, and how a load is going."""

from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perf_parsers.model.events import Sampling
from perf_parsers.native.hash_table import IS_COMPILED
from perf_tui.families.custom import SpanRule

if TYPE_CHECKING:
    from perf_tui.index.snapshot import Snapshot

UNCOMPILED = (
    "perf-tui runs uncompiled, which is over 100 times slower. Install a C compiler and Python's "
    "headers (apt install gcc python3-dev), and then perf-tui again."
)
_LARGE_BYTES = 8 << 20
_MOST_PUSHED_BYTES = 4 << 20


class Detail(Enum):
    """How much is kept. Each costs more time and memory than the one before."""

    STATES = "enough for the latency table"
    SCHEDULE = "also who woke whom, and who held each CPU"
    STACKS = "also spans, samples and their stacks, but few stackless samples of tracepoints"
    SAMPLES = "also those"
    RECORDS = "also where each raw record lies; pipes and zstd are spooled to a temporary file"

    @property
    def has_causes(self) -> bool:
        return self is not Detail.STATES

    @property
    def has_samples(self) -> bool:
        return self not in (Detail.STATES, Detail.SCHEDULE)

    @property
    def sampling(self) -> Sampling:
        if self is Detail.STACKS:
            return Sampling.THINNED
        return Sampling.ALL if self.has_samples else Sampling.NONE

    @property
    def has_records(self) -> bool:
        return self is Detail.RECORDS


class Follow(Enum):
    NO = "read what is there"
    IF_UNFINISHED = "follow an unfinished recording, and whatever takes its place"
    UNTIL_FINISHED = "wait for the file, and for perf to finish it"
    ALWAYS = "wait for the file, and for whatever takes its place"


class LoadOptions(NamedTuple):
    detail: Detail = Detail.RECORDS
    follow: Follow = Follow.NO
    formats: Path | None = None
    switch_bit: str | None = None
    window: int | None = None
    time_range: tuple[int, int] | None = None
    max_memory: int | None = None
    spans: tuple[SpanRule, ...] = ()  # the user's own
    chunk_bytes: int = 32 << 20  # the most that one step reads
    stops_after_range: bool = True  # once nothing later can change the figures of `time_range`

    @property
    def push_bytes(self) -> int:
        """The same for a step that holds all that it reads."""
        return min(self.chunk_bytes, _MOST_PUSHED_BYTES)


class Phase(Enum):
    WAITING = "waiting"  # for the file or its header
    LOADING = "loading"
    LIVE = "live"
    ENDED = "ended"  # it was live
    LOADED = "loaded"


class Status(NamedTuple):
    phase: Phase
    progress: float | None = None
    bytes_read: int = 0
    events_per_second: float = 0
    silent_seconds: float = 0
    generation: int = 0  # counts the recordings that this path has held

    @property
    def advice(self) -> str:
        return UNCOMPILED if not IS_COMPILED and self.bytes_read >= _LARGE_BYTES else ""


# A snapshot is None when only the status has changed.
Listener = Callable[[Status, "Snapshot | None"], object]
