"""The public face of the parsers."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perf_parsers.batch import Batch, Flag, Kind
from perf_parsers.columns import Column
from perf_parsers.errors import FormatError
from perf_parsers.header import read_header
from perf_parsers.reader import Reader
from perf_parsers.stream import BLOCK_BYTES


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


class PerfFile:
    """A perf.data in file or pipe format. Raises `FormatError` for anything else."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self._events: list[str] = []
        for _ in self._batches():  # a pipe describes its events in its first records
            break

    @property
    def event_names(self) -> list[str]:
        return list(self._events)

    def samples(self) -> Iterator[SampleBatch]:
        """In time order. For a damaged file, all before the damage and then `FormatError`."""
        for batch in self._batches():
            if len(rows := batch.samples):
                time = np.where(rows.flags & Flag.UNTIMED, -1, rows.time)
                yield SampleBatch(time, rows.event, rows.tid, rows.cpu, rows.period)

    def switches(self) -> Iterator[SwitchBatch]:
        """In time order, like `samples`."""
        for batch in self._batches():
            if len(rows := batch.sched[batch.sched.kind <= Kind.SWITCH_DEAD]):
                is_preempt = rows.kind == Kind.SWITCH_RUNNABLE
                yield SwitchBatch(rows.time, rows.cpu, rows.tid, rows.other, is_preempt)

    def _batches(self) -> Iterator[Batch]:
        with self._path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            recording, start, end = read_header(lambda at, n: os.pread(file.fileno(), n, at), size)
            reader, end = Reader(recording), end or size
            reader.open(0, start)
            try:
                for at in range(start, end, BLOCK_BYTES):
                    reader.feed(0, os.pread(file.fileno(), min(BLOCK_BYTES, end - at), at))
                    self._events = [event.name for event in recording.events]
                    yield reader.release().in_order()
            except FormatError as error:
                recording.damage = str(error)
            self._events = [event.name for event in recording.events]
            yield reader.finish().in_order()
            if recording.damage:
                raise FormatError(recording.damage)
