"""Each CPU over time: who ran, idle time, the depth of its queue, migrations and interrupts.

It is summed a segment at a time, so its memory follows the cells and not the events.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from perf_parsers.columns import Column, overlaps, run_starts
from perf_parsers.limits import MAX_CPUS
from perf_parsers.model.events import NO_TASK
from perf_tui.analysis.sched.coverage import Coverage, merged
from perf_tui.analysis.sched.occupancy import Stretches, covering, queued, runs_during, runs_in
from perf_tui.analysis.spans.lookup import reaching, sound_rows
from perf_tui.families import irq
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State

_LONGEST_SPAN = (1 << 62) // MAX_CPUS


@dataclass(frozen=True, eq=False)
class CpuLoad:
    """Each table has a row for each CPU number, and a column for each stretch between `edges`."""

    edges: Column
    thread: Column  # at the middle of the stretch
    switches: Column
    arrivals: Column  # of threads that migrated here
    busy: Column  # ns, like the rest
    idle: Column
    unused: Column  # idle, while another CPU had a queue
    preempted: Column  # these two are the time of all that were in its queue
    woken: Column
    irq: Column
    softirq: Column

    @property
    def queued(self) -> Column:
        return np.asarray(self.preempted + self.woken)

    @property
    def widths(self) -> Column:
        return np.diff(self.edges).clip(1)

    @property
    def span(self) -> int:
        return max(int(self.edges[-1] - self.edges[0]), 1)


def cpu_load(snapshot: Snapshot, edges: Column) -> CpuLoad:
    shape = int(snapshot.cpus.max(initial=-1)) + 1, len(edges) - 1
    load = CpuLoad(edges, *(np.zeros(shape, np.int64) for _ in fields(CpuLoad)[1:]))
    load.thread[:] = NO_TASK
    first, last = int(edges[0]), int(edges[-1])
    ends, waits = dict(covering(snapshot, first, last)), Stretches.build()
    # Backwards, as a wait lies in the segment in which it ended.
    for segment in reversed(snapshot.segments[max(snapshot.first_segment_from(first) - 1, 0) :]):
        if segment.begin <= last or segment.earliest_wait <= last:
            waits = Stretches.concat([waits, *_add_waits(load, snapshot, segment)])
        if segment in ends:
            _add_runs(load, runs_in(snapshot, segment, ends[segment]), waits)
            waits = waits[waits.start < segment.begin]
    for table, series in ((load.irq, irq.HARD), (load.softirq, [irq.SOFTIRQ])):
        numbers = snapshot.series_numbers(*series)
        for segment in reaching(snapshot, first, last) if numbers else ():
            spans = segment.spans[sound_rows(snapshot, segment.spans, numbers)]
            _add_time(
                table,
                edges,
                Stretches.build(len(spans), cpu=spans.cpu, start=spans.start, length=spans.length),
            )
    return load


def _add_waits(load: CpuLoad, snapshot: Snapshot, segment: Segment) -> list[Stretches]:
    """Returns them too."""
    every, (first, last), found = segment.intervals, load.edges[[0, -1]].tolist(), []
    for table, state in ((load.preempted, State.PREEMPTED), (load.woken, State.WOKEN)):
        rows = np.flatnonzero((every.state == state) & (every.start <= last))
        is_open = np.full(len(rows), segment.is_open)
        waits = queued(snapshot, segment.owners(rows), every[rows], is_open).clipped(first, last)
        found.append(waits[waits.cpu >= 0])
        _add_time(table, load.edges, found[-1])
    arrived = every[every.edge == Edge.MIGRATED_IN]
    _add_count(load.arrivals, load.edges, arrived.cpu, arrived.start)
    return found


def _add_runs(load: CpuLoad, runs: Stretches, waits: Stretches) -> None:
    edges, (first, last) = load.edges, load.edges[[0, -1]].tolist()
    # Each CPU's first run in a segment only goes on from the one before.
    changes = runs[run_starts(runs.thread) & ~run_starts(runs.cpu)]
    _add_count(load.switches, edges, changes.cpu, changes.start)
    runs = runs[runs.cpu < len(load.busy)].clipped(first, last)
    busy, idle = runs[runs.thread > IDLE], runs[runs.thread == IDLE]
    _add_time(load.busy, edges, busy)
    _add_time(load.idle, edges, idle)
    if len(idle):
        _add_time(load.unused, edges, idle, _crowded_time(busy, waits, first, last).until)
    middles = (edges[:-1] + edges[1:]) // 2
    begin, stop = middles.searchsorted(runs.start), middles.searchsorted(runs.start + runs.length)
    for row in np.flatnonzero(stop > begin).tolist():
        load.thread[runs.cpu[row], begin[row] : stop[row]] = runs.thread[row]


def _crowded_time(busy: Stretches, waits: Stretches, first: int, last: int) -> Coverage:
    """When a thread was queued on any CPU that was running another."""
    span = min(last - first + 1, _LONGEST_SPAN)

    def on_one_axis(each: Stretches) -> tuple[Column, Column]:
        base, start = each.cpu.astype(np.int64) * span, each.start - first
        return base + start.clip(0, span - 1), base + (start + each.length).clip(0, span - 1)

    _, starts, ends = overlaps(*on_one_axis(busy), *merged(*on_one_axis(waits)))
    starts, ends = merged(first + starts % span, first + ends % span)
    return Coverage(starts, ends - starts)


def _add_time(
    table: Column,
    edges: Column,
    stretches: Stretches,
    measure: Callable[[Column], Column] = np.asarray,
) -> None:
    """`measure` gives how much of the time up to each moment counts."""
    stretches = stretches[(stretches.cpu >= 0) & (stretches.cpu < len(table))]
    if not len(stretches):
        return
    marks, firsts = measure(edges), stretches.cpu.astype(np.int64) * table.shape[1]
    for times, sign in ((stretches.start, 1), (stretches.start + stretches.length, -1)):
        # From its start on, a stretch fills every cell; its end takes the same away again.
        times = times.clip(edges[0], edges[-1])
        columns = edges[1:-1].searchsorted(times, "right")
        begun = np.bincount(firsts + columns, minlength=table.size).reshape(table.shape)
        table += sign * begun.cumsum(axis=1) * np.diff(marks)
        np.add.at(table.ravel(), firsts + columns, sign * (marks[columns] - measure(times)))


def _add_count(table: Column, edges: Column, cpus: Column, times: Column) -> None:
    is_inside = (times >= edges[0]) & (times < edges[-1]) & (cpus >= 0) & (cpus < len(table))
    columns = edges[1:-1].searchsorted(times[is_inside], "right")
    np.add.at(table.ravel(), cpus[is_inside].astype(np.int64) * table.shape[1] + columns, 1)


def holder_at(snapshot: Snapshot, cpu: int, time: int) -> int:
    holder = NO_TASK
    for runs in runs_during(snapshot, time, time):
        if len(begun := runs.thread[(runs.cpu == cpu) & (runs.start <= time)]):
            holder = int(begun[-1])
    return holder


def cpu_switch_near(snapshot: Snapshot, cpu: int, time: int, is_forward: bool) -> int | None:
    """The time of the CPU's next switch, or of its last one before."""
    reach, step = ((time, snapshot.end), 1) if is_forward else ((0, time), -1)
    for segment in snapshot.segments_during(*reach)[::step]:
        rows = segment.handovers
        times = rows.take("time", np.flatnonzero(rows.cpu == cpu))
        if len(times := times[step * (times - time) > 0]):
            return int(times[::step][0])
    return None
