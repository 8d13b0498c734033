"""Each CPU over time: who ran, idle time, the depth of its queue, migrations and interrupts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, overlaps, split_by
from perf_parsers.model.events import NO_TASK
from perf_tui.analysis.sched.coverage import Coverage, merged
from perf_tui.analysis.sched.occupancy import Stretches, queued, runs_during
from perf_tui.analysis.spans.lookup import spans_during
from perf_tui.families import irq
from perf_tui.index.segment import Intervals, Moves
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State


class CpuCells(NamedTuple):
    """A value for each column."""

    thread: Column  # at its middle
    switches: Column
    busy: Column  # ns, like the next five
    idle: Column
    unused: Column
    queued: Column
    irq: Column
    softirq: Column
    arrivals: Column


@dataclass(frozen=True, eq=False)
class CpuTrack:
    cpu: int
    runs: Stretches
    busy: Coverage
    idle: Coverage
    unused: Coverage  # idle, while another CPU had a queue
    queue: Coverage
    irq: Coverage
    softirq: Coverage
    arrivals: Column  # the times at which threads migrated here
    changes: Column  # and those at which another took the CPU

    def cells(self, edges: Column) -> CpuCells:
        places = self.runs.start.searchsorted((edges[:-1] + edges[1:]) // 2, "right") - 1
        return CpuCells(
            thread=np.where(places >= 0, self.runs.thread[places], NO_TASK),
            switches=np.diff(self.changes.searchsorted(edges)),
            busy=self.busy.between(edges),
            idle=self.idle.between(edges),
            unused=self.unused.between(edges),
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
    hard, soft = (spans_during(snapshot, each, first, last) for each in (irq.HARD, [irq.SOFTIRQ]))
    crowded = _crowded_times(runs, waits)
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
        busy, idle, queue = (Coverage(part.start, part.length) for part in parts)
        in_irq, in_softirq = (Coverage(part.start, part.length) for part in fired)
        arrivals = np.sort(migrations.time[moves_to.get(cpu, none)])
        changes = own.start[own.thread != np.append(NO_TASK, own.thread[:-1])]
        _, starts, ends = overlaps(parts[1].start, parts[1].start + parts[1].length, *crowded)
        unused = Coverage(starts, ends - starts)
        tracks.append(
            CpuTrack(cpu, own, busy, idle, unused, queue, in_irq, in_softirq, arrivals, changes)
        )
    return tracks


def _crowded_times(runs: Stretches, waits: Stretches) -> tuple[Column, Column]:
    """When a thread was queued on any CPU that was running another."""
    busy, starts, ends = runs[runs.thread > IDLE], [runs.start[:0]], [runs.start[:0]]
    busy_on = dict(split_by(busy.cpu, np.arange(len(busy))))
    for cpu, rows in split_by(waits.cpu, np.arange(len(waits))):
        own, queue = busy[busy_on.get(cpu, rows[:0])], waits[rows]
        queues = merged(queue.start, queue.start + queue.length)
        _, cut_starts, cut_ends = overlaps(own.start, own.start + own.length, *queues)
        starts.append(cut_starts)
        ends.append(cut_ends)
    return merged(np.concatenate(starts), np.concatenate(ends))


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
