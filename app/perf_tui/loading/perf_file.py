"""`perf_parsers.PerfFile`: the one loader, with a sink that only keeps samples and switches."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, arrays_of
from perf_parsers.errors import FormatError
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import Flag, Kind, Remark
from perf_tui.index.builder import BATCH_EVENTS
from perf_tui.loading.feed import Step
from perf_tui.loading.file_feed import FileFeed
from perf_tui.loading.loader import Reading
from perf_tui.loading.options import Detail, LoadOptions
from perf_tui.loading.pipeline import Pipeline
from perf_tui.sources.files import File

_OPTIONS = LoadOptions(Detail.SAMPLES)


class SampleBatch(NamedTuple):
    """A numpy array for each field. -1 stands for what a sample does not carry."""

    time: Column  # ns
    event: Column  # a place in `PerfFile.event_names`
    tid: Column
    cpu: Column
    period: Column


class SwitchBatch(NamedTuple):
    """A numpy array for each field of `sched:sched_switch`."""

    time: Column
    cpu: Column
    prev_tid: Column
    next_tid: Column
    preempted: Column  # whether `prev_tid` stayed runnable


class _Collector:
    """A late event makes the reading start over, so nothing is handed out before its end."""

    batch_size = BATCH_EVENTS

    def __init__(self, pipeline: Pipeline) -> None:
        self.reader = pipeline.reader
        self.samples: list[SampleBatch] = []
        self.switches: list[tuple[SwitchBatch, dict[int, int]]] = []  # with local tids, by global
        self._store = pipeline.store

    def wants_more(self) -> bool:
        return True

    def add(self, batch: EventBatch) -> None:
        every = arrays_of(batch)
        if len(rows := np.flatnonzero(every["has_extra"] & (every["event"] >= 0))):
            times = np.where(every["flags"] & Flag.UNTIMED, -1, every["time"])
            columns = (times, *(every[n] for n in ("event", "sampled_tid", "sampled_cpu", "value")))
            self.samples.append(SampleBatch(*self._kept(rows, *columns)))
        same, rows = every["kind"] == Kind.SAME_TASK, np.flatnonzero(every["kind"] == Kind.SWITCH)
        columns = (
            *(every[n] for n in ("time", "cpu", "tid", "other")),
            every["remark"] == Remark.NONE,
        )
        local_tids = dict(
            zip(every["other"][same].tolist(), every["tid"][same].tolist(), strict=True)
        )
        self.switches.append((SwitchBatch(*self._kept(rows, *columns)), local_tids))

    def _kept(self, rows: Column, *columns: Column) -> Iterator[Column]:
        for values in columns:
            room = self._store.allocate(len(rows) * values.itemsize)
            yield values.take(rows, out=np.frombuffer(room, values.dtype))


class PerfFile:
    """A perf.data in file or pipe format. Raises `FormatError` for anything else."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        reading = self._start()
        # A pipe names its events in its first records.
        reading.run(lambda step: reading.cancelled.set() if step is Step.READ else None)
        assert reading.consumer
        self._begun = reading.consumer

    @property
    def event_names(self) -> list[str]:
        collector = vars(self).get("_whole", self._begun)
        return [event.name for event in collector.reader.info().events]

    def samples(self) -> Iterator[SampleBatch]:
        """In time order. For a damaged file, all before the damage and then `FormatError`."""
        for batch in self._whole.samples:
            yield SampleBatch(*map(np.copy, batch))
        self._raise_damage()

    def switches(self) -> Iterator[SwitchBatch]:
        """In time order, like `samples`, and with the same tids."""
        local_tids: dict[int, int] = {}
        for _, learned in reversed(self._whole.switches):  # a tid's first holds from the start
            local_tids.update(learned)
        in_namespace = self._whole.reader.info().in_pid_namespace
        for kept, learned in self._whole.switches:
            local_tids.update(learned)
            batch = SwitchBatch(*map(np.copy, kept))
            for tids in (batch.prev_tid, batch.next_tid) if in_namespace else ():
                used, places = np.unique(tids, return_inverse=True)
                tids[:] = np.array([local_tids.get(n, -1) if n else 0 for n in used.tolist()])[
                    places
                ]
            if len(batch.time):
                yield batch
        self._raise_damage()

    def _start(self) -> Reading[_Collector]:
        with self._path.open("rb") as file:
            return Reading(FileFeed(_OPTIONS, None, File(os.dup(file.fileno()))), _Collector)

    @cached_property
    def _whole(self) -> _Collector:
        (reading := self._start()).run()
        assert reading.consumer
        return reading.consumer

    def _raise_damage(self) -> None:
        if damage := self._whole.reader.damage:
            raise FormatError(damage)
