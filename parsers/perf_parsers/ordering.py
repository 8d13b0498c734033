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
from typing import NamedTuple, TypeVar

import numpy as np

from perf_parsers.batch import Batch, Samples, SchedEvents
from perf_parsers.columns import Column, pick, stable_order
from perf_parsers.limits import MAX_TIME

# An event is stamped before it is written, and its CPU can be held up in between.
GRACE_NS = 100_000_000
_MOST_RUNS_TO_MERGE = 64

_Timed = TypeVar("_Timed", SchedEvents, Samples)


class Stretch(NamedTuple):
    """The events of these batches from `start` to before `end`. Another thread can sort them."""

    batches: list[Batch]
    start: int
    end: int = MAX_TIME

    def in_order(self, with_places: bool = False) -> Batch:
        batches, start, end = self
        sched = self._sort([(b.sched, b.sched_places) for b in batches], SchedEvents, with_places)
        samples = self._sort([(b.samples, b.sample_places) for b in batches], Samples, with_places)
        rare = [record for batch in batches for record in batch.rare if start <= record.time < end]
        rare.sort(key=attrgetter("time"))
        latest = max((batch.latest for batch in batches), default=0)
        return Batch(sched[0], samples[0], rare, [], latest, sched[1], samples[1])

    def _sort(
        self, parts: list[tuple[_Timed, Column]], kind: type[_Timed], with_places: bool
    ) -> tuple[_Timed, Column]:
        table, places = kind.concat([part[0] for part in parts]), np.zeros(0, np.int64)
        if not len(table):
            return table, places
        order = _time_order(table.time)
        times = table.time.take(order)
        first, stop = times.searchsorted([self.start, self.end]).tolist()
        order, times = order[first:stop], times[first:stop]
        ties = times[1:] == times[:-1]
        if with_places or ties.any():
            places = np.concatenate([part[1] for part in parts])
            tied = (np.append(ties, False) | np.append(False, ties)).nonzero()[0]
            rows = order[tied]
            order[tied] = rows[np.lexsort((places[rows], times[tied]))]
        _, *others = vars(table).values()
        table = kind(times, *(pick(values, order) for values in others))
        return table, places[order] if with_places else places[:0]


@dataclass(eq=False, repr=False)
class _Stream:
    """What is held of one file or pipe."""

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

    def release(self, before: int) -> Stretch:
        """Hands over all that happened before this time."""
        if before <= self._released:
            return Stretch([], before, before)
        ready = [batch for batch in self._batches() if batch.earliest < before]
        for stream in self._streams.values():
            stream.batches = [batch for batch in stream.batches if batch.latest >= before]
        self.held = sum(batch.cost for batch in self._batches())
        start, self._released = self._released, before
        return Stretch(ready, start, before)

    def peek(self) -> Batch:
        """All that is held, in order, although earlier events may still arrive."""
        for stream in self._streams.values():
            if len(stream.batches) > 8:  # a live recording arrives in crumbs
                stream.batches = [Stretch(stream.batches, self._released).in_order(True)]
        return Stretch(self._batches(), self._released).in_order()

    def _batches(self) -> list[Batch]:
        return [batch for stream in self._streams.values() for batch in stream.batches]


def _time_order(times: Column) -> Column:
    """A stable order. Each CPU's events are sorted already, and a few such runs are best merged."""
    if np.count_nonzero(times[1:] < times[:-1]) <= _MOST_RUNS_TO_MERGE:
        return times.argsort(kind="stable")
    since_first = times - times.min()
    return stable_order(since_first, int(since_first.max()) + 1)


def _without_late(batch: Batch, floor: int) -> tuple[Batch, int]:
    """A late switch is dropped, as the states around it have been settled. Others are moved up."""
    late_sched, late_samples = batch.sched.time < floor, batch.samples.time < floor
    late_rare = sum(record.time < floor for record in batch.rare)
    samples = replace(batch.samples, time=np.maximum(batch.samples.time, floor))
    rare = [record._replace(time=max(record.time, floor)) for record in batch.rare]
    count = max(int(late_sched.sum()), int(late_samples.sum()), late_rare)
    sched, places = batch.sched[~late_sched], batch.sched_places[~late_sched]
    latest = max(batch.latest, floor)
    moved = replace(
        batch, sched=sched, sched_places=places, samples=samples, rare=rare, latest=latest
    )
    return moved, count
