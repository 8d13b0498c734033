"""Each CPU over time: who ran, idle time, the depth of its queue, migrations and interrupts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, bounds_of, split_by
from perf_parsers.model.events import NO_TASK
from perf_tui.analysis.sched.occupancy import Stretches, queued, runs_during
from perf_tui.families import irq
from perf_tui.index.segment import Intervals, Moves
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State


class _Coverage:
    """The time that some stretches, which may overlap, have covered up to any moment."""

    def __init__(self, starts: Column, lengths: Column) -> None:
        self._origin = int(starts[0]) if len(starts) else 0
        # Sums of many times can wrap, which cancels out in their differences.
        self._sides = [
            np.sort(times - self._origin, kind="stable") for times in (starts, starts + lengths)
        ]
        self._sums = [bounds_of(times) for times in self._sides]

    def between(self, edges: Column) -> Column:
        times = edges - self._origin
        begun, ended = (side.searchsorted(times) for side in self._sides)
        covered: Column = (begun - ended) * times - self._sums[0][begun] + self._sums[1][ended]
        return np.diff(covered)

    def depth_at(self, time: int) -> int:
        begun, ended = (side.searchsorted(time - self._origin, "right") for side in self._sides)
        return int(begun - ended)


class CpuCells(NamedTuple):
    """A value for each column."""

    thread: Column  # at its middle
    switches: Column
    busy: Column  # ns, like the next four
    idle: Column
    queued: Column
    irq: Column
    softirq: Column
    arrivals: Column


@dataclass(frozen=True, eq=False)
class CpuTrack:
    cpu: int
    runs: Stretches
    busy: _Coverage
    idle: _Coverage
    queue: _Coverage
    irq: _Coverage
    softirq: _Coverage
    arrivals: Column  # the times at which threads migrated here
    changes: Column  # and those at which another took the CPU

    def cells(self, edges: Column) -> CpuCells:
        places = self.runs.start.searchsorted((edges[:-1] + edges[1:]) // 2, "right") - 1
        return CpuCells(
            thread=np.where(places >= 0, self.runs.thread[places], NO_TASK),
            switches=np.diff(self.changes.searchsorted(edges)),
            busy=self.busy.between(edges),
            idle=self.idle.between(edges),
            queued=self.queue.between(edges),
            irq=self.irq.between(edges),
            softirq=self.softirq.between(edges),
            arrivals=np.diff(self.arrivals.searchsorted(edges)),
        )

    def holder_at(self, time: int) -> int:
        place = int(self.runs.start.searchsorted(time, "right")) - 1
        return int(self.runs.thread[place]) if place >= 0 else NO_TASK

    def switch_after(self, time: int) -> int | None:
        later = self.changes[self.changes.searchsorted(time, "right") :]
        return int(later[0]) if len(later) else None

    def switch_before(self, time: int) -> int | None:
        earlier = self.changes[: self.changes.searchsorted(time)]
        return int(earlier[-1]) if len(earlier) else None


def cpu_tracks(snapshot: Snapshot, first: int, last: int) -> list[CpuTrack]:
    """They cover at least this time."""
    runs = Stretches.concat(list(runs_during(snapshot, first, last)))
    waits, migrations = _waits_and_migrations(snapshot, first, last)
    handlers = irq.spans(snapshot, first, last)
    hard, soft = handlers["irq"], handlers["softirq"]
    waits_on, moves_to, hard_on, soft_on = (
        dict(split_by(table.cpu, np.arange(len(table))))
        for table in (waits, migrations, hard, soft)
    )
    tracks, none = [], np.zeros(0, np.int64)
    for cpu, rows in split_by(runs.cpu, np.arange(len(runs))):
        if cpu not in snapshot.cpus:
            continue
        own = runs[rows]
        fired = hard[hard_on.get(cpu, none)], soft[soft_on.get(cpu, none)]
        parts = own[own.thread > IDLE], own[own.thread == IDLE], waits[waits_on.get(cpu, none)]
        busy, idle, queue = (_Coverage(part.start, part.length) for part in parts)
        in_irq, in_softirq = (_Coverage(part.start, part.length) for part in fired)
        arrivals = np.sort(migrations.time[moves_to.get(cpu, none)])
        changes = own.start[own.thread != np.append(NO_TASK, own.thread[:-1])]
        tracks.append(CpuTrack(cpu, own, busy, idle, queue, in_irq, in_softirq, arrivals, changes))
    return tracks


def _waits_and_migrations(snapshot: Snapshot, first: int, last: int) -> tuple[Stretches, Moves]:
    waits, moves = [], []
    for segment in snapshot.segments[snapshot.first_segment_from(first) :]:
        spans: Intervals = segment.intervals
        if segment.begin > last and not (spans.start <= last).any():
            continue
        rows = np.flatnonzero(State.is_runnable(spans.state) & (spans.start <= last))
        is_open = np.full(len(rows), segment.is_open)
        waits.append(queued(snapshot, segment.owners()[rows], spans[rows], is_open))
        arrived = spans[spans.edge == Edge.MIGRATED_IN]
        moves.append(Moves.build(len(arrived), time=arrived.start, cpu=arrived.cpu))
    return Stretches.concat(waits), Moves.concat(moves)
