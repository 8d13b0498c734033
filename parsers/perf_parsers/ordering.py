"""Puts batches in time order while holding as little as is safe.

perf drains one CPU's buffer after another and then marks the end of a round. A buffer that was
drained early in a round goes on filling, so the next round overlaps this one, but the one after
that does not:

    round 1   |------------|
    round 2           |------------|
    round 3                   |------------|
                           ^ all before this is final once round 2 has ended
"""

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TypeVar

import numpy as np

from perf_parsers.batch import Batch, Samples, SchedEvents
from perf_parsers.limits import MAX_TIME

# An event is stamped before it is written, and its CPU can be held up in between.
GRACE_NS = 100_000_000

_Timed = TypeVar("_Timed", SchedEvents, Samples)


@dataclass
class _Stream:
    is_one_buffer: bool  # so it is in order by itself, and has no rounds
    batches: list[Batch] = field(default_factory=list)
    last_round: int = 0
    final_before: int = 0


class Reorderer:
    def __init__(self) -> None:
        self._streams: dict[int, _Stream] = {}
        self._released = 0
        self.held = 0

    def open(self, stream: int, is_one_buffer: bool) -> None:
        self._streams.setdefault(stream, _Stream(is_one_buffer)).final_before = 0

    def close(self, stream: int) -> None:
        self._streams[stream].final_before = MAX_TIME

    def promise(self, stream: int, time: int) -> None:
        """Says that a silent stream has nothing more from before this time."""
        state = self._streams[stream]
        state.final_before = max(state.final_before, time)

    def push(self, stream: int, batch: Batch) -> int:
        """Returns how many of the events come too late for their place."""
        state, late = self._streams[stream], 0
        if batch.earliest < self._released:
            batch, late = _without_late(batch, self._released)
        if len(batch):
            state.batches.append(batch)
            self.held += batch.cost
        for time in batch.round_times:
            self.promise(stream, state.last_round - GRACE_NS)
            state.last_round = time
        if state.is_one_buffer:
            self.promise(stream, batch.latest - GRACE_NS)
        return late

    @property
    def final_before(self) -> int:
        return min((stream.final_before for stream in self._streams.values()), default=0)

    def release(self, before: int) -> list[Batch]:
        """Hands over all that happened before this time."""
        ready = []
        for stream in self._streams.values():
            batches, stream.batches = stream.batches, []
            for batch in batches:
                early, late = _split(batch, before)
                ready += early
                stream.batches += late
        self.held = sum(batch.cost for batch in self._batches())
        self._released = max(self._released, before)
        return ready

    def peek(self) -> Batch:
        """All that is held, in order, although earlier events may still arrive."""
        for stream in self._streams.values():
            if len(stream.batches) > 8:  # a live recording arrives in crumbs
                stream.batches = [in_time_order(stream.batches)]
        return in_time_order(self._batches())

    def _batches(self) -> list[Batch]:
        return [batch for stream in self._streams.values() for batch in stream.batches]


def _without_late(batch: Batch, floor: int) -> tuple[Batch, int]:
    """A late switch is dropped, as the states around it have been settled. Others are moved up."""
    late_sched, late_samples = batch.sched.time < floor, batch.samples.time < floor
    late_rare = sum(record.time < floor for record in batch.rare)
    samples = replace(batch.samples, time=np.maximum(batch.samples.time, floor))
    rare = [record._replace(time=max(record.time, floor)) for record in batch.rare]
    count = max(int(late_sched.sum()), int(late_samples.sum()), late_rare)
    return replace(batch, sched=batch.sched[~late_sched], samples=samples, rare=rare), count


def _split(batch: Batch, time: int) -> tuple[list[Batch], list[Batch]]:
    if batch.latest < time:
        return [batch], []
    if batch.earliest >= time:
        return [], [batch]
    rare = [record for record in batch.rare if record.time < time]
    later = [record for record in batch.rare if record.time >= time]
    quarters = zip(
        _quarters(batch.sched, time),
        _quarters(batch.samples, time),
        (rare, [], [], later),
        strict=True,
    )
    parts = [Batch(*quarter, latest=batch.latest) for quarter in quarters]
    return list(filter(len, parts[:2])), list(filter(len, parts[2:]))


def _quarters(table: _Timed, time: int) -> list[_Timed]:
    """Two parts from before this time, and two from after. Only the middle two are copies."""
    if not len(table):
        return [table] * 4
    is_early = table.time < time
    if is_early.all() or not is_early.any():
        first = stop = len(table) if is_early[0] else 0
    else:
        first, stop = int(is_early.argmin()), len(table) - int(is_early[::-1].argmax())
    mixed, is_early = table[first:stop], is_early[first:stop]
    return [table[:first], mixed[is_early], mixed[~is_early], table[stop:]]


def in_time_order(batches: list[Batch]) -> Batch:
    return Batch(
        _by_time(SchedEvents.concat([batch.sched for batch in batches])),
        _by_time(Samples.concat([batch.samples for batch in batches])),
        sorted((record for batch in batches for record in batch.rare), key=attrgetter("time")),
        latest=max((batch.latest for batch in batches), default=0),
    )


def _by_time(table: _Timed) -> _Timed:
    if (table.time[1:] >= table.time[:-1]).all():
        return table
    return table[np.argsort(table.time, kind="stable")]
