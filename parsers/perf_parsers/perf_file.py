"""The public face of the parsers."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perf_parsers.batch import Batch, Flag, Kind, SameTask
from perf_parsers.columns import Column
from perf_parsers.errors import FormatError
from perf_parsers.header import read_header
from perf_parsers.ordering import Stretch
from perf_parsers.reader import Reader
from perf_parsers.recording import Recording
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


class _Survey(NamedTuple):
    has_late_events: bool  # so the whole has to be sorted at once
    local_tids: dict[int, int] | None  # in a pid namespace: the first that each global tid had


class PerfFile:
    """A perf.data in file or pipe format. Raises `FormatError` for anything else."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self._events: list[str] = []
        for _ in self._read():  # a pipe names its events in its first records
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
        """In time order, like `samples`, and with the same tids."""
        local_tids = None if self._survey.local_tids is None else dict(self._survey.local_tids)
        for batch in self._batches():
            if len(rows := batch.sched[batch.sched.kind <= Kind.SWITCH_DEAD]):
                tids = rows.tid, rows.other
                if local_tids is not None:
                    local_tids.update(_same_tasks(batch))
                    tids = _renumbered(rows.tid, local_tids), _renumbered(rows.other, local_tids)
                yield SwitchBatch(rows.time, rows.cpu, *tids, rows.kind == Kind.SWITCH_RUNNABLE)

    @cached_property
    def _survey(self) -> _Survey:
        """A first pass, for what has to be known before the first batch."""
        local_tids: dict[int, int] = {}
        recording = Recording()
        with suppress(FormatError):  # the second pass raises it in its place
            for stretch, recording in self._read():
                for batch in stretch.batches if recording.in_pid_namespace else ():
                    local_tids = _same_tasks(batch) | local_tids
        return _Survey(
            bool(recording.late_events), local_tids if recording.in_pid_namespace else None
        )

    def _batches(self) -> Iterator[Batch]:
        for stretch, _ in self._read(trust_rounds=not self._survey.has_late_events):
            yield stretch.in_order()

    def _read(self, trust_rounds: bool = True) -> Iterator[tuple[Stretch, Recording]]:
        with self._path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            recording, start, end = read_header(lambda at, n: os.pread(file.fileno(), n, at), size)
            reader = Reader(recording, trust_rounds=trust_rounds)
            reader.open(0, start)
            try:
                for at in range(start, end := end or size, BLOCK_BYTES):
                    reader.feed(0, os.pread(file.fileno(), min(BLOCK_BYTES, end - at), at))
                    self._events = [event.name for event in recording.events]
                    yield reader.release(), recording
                recording.damage = recording.damage or reader.cut_short(0)
            except FormatError as error:
                recording.damage = str(error)
            self._events = [event.name for event in recording.events]
            yield reader.finish(), recording
            if recording.damage:
                raise FormatError(recording.damage)


def _same_tasks(batch: Batch) -> dict[int, int]:
    return {each.global_tid: each.tid for each in batch.rare if isinstance(each, SameTask)}


def _renumbered(global_tids: Column, local_tids: dict[int, int]) -> Column:
    used, places = np.unique(global_tids, return_inverse=True)
    return np.array([local_tids.get(tid, -1) if tid else 0 for tid in used.tolist()], "i4")[places]
