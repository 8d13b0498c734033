"""Who held each CPU, and on which CPU each waiting thread was queued."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from perf_parsers.columns import (
    Column,
    Table,
    bounds_of,
    column,
    overlaps,
    run_starts,
    spans,
    split_by,
    stable_order,
)
from perf_parsers.interning import group_rows
from perf_parsers.limits import MAX_CPUS
from perf_parsers.model.events import NO_PRIORITY, NO_TASK
from perf_tui.analysis.sched.history import History
from perf_tui.analysis.sched.scanning import nearest_of_each
from perf_tui.index.segment import Handovers, Intervals, Moves, Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge

UNKNOWN_PRIORITY = 127
_SHARE_WORTH_KEEPING = 8  # one in so many of a segment's runs


class Stretches(Table):
    """Time that a thread spent on a CPU, or in its queue."""

    cpu: Column = column("i2")
    thread: Column = column("i4")
    start: Column = column("i8")
    length: Column = column("i8")
    priority: Column = column("i1", UNKNOWN_PRIORITY)  # the most urgent that it had

    def clipped(self, first: int, last: int) -> "Stretches":
        start = np.maximum(self.start, first)
        length = np.minimum(self.start + self.length, last) - start
        return replace(self, start=start, length=length)[length > 0]

    def summed(self) -> "Stretches":
        """A row for each thread on each CPU."""
        groups, firsts = group_rows(self.thread.astype(np.int64) * MAX_CPUS + self.cpu)
        sums = replace(self[firsts], length=np.zeros(len(firsts), np.int64))
        np.add.at(sums.length, groups, self.length)
        np.minimum.at(sums.priority, groups, self.priority)
        return sums


def covering(snapshot: Snapshot, first: int, last: int) -> Iterator[tuple[Segment, int]]:
    """Each segment that covers some of this time, and the time at which the next takes over."""
    segments = snapshot.segments
    for place in range(max(snapshot.first_segment_from(first) - 1, 0), len(segments) - 1):
        if segments[place].begin > last:
            return
        if (until := segments[place + 1].begin) >= first:
            yield segments[place], until


def _runs(segment: Segment, until: int) -> Stretches:
    """By CPU, then time."""
    return segment.memo("runs", lambda: _between(segment, segment.handovers, until), until)


def _runs_near(segment: Segment, until: int, first: int, last: int) -> Stretches:
    """The same, but true only within this time. A brief one is spared the work for all the rest."""
    every = segment.handovers
    begin, stop = every.search("time", [first + 1, last + 1])
    if (stop - begin) * _SHARE_WORTH_KEEPING >= len(every):
        return _runs(segment, until)
    cpus = every.cpu.data
    before, after = nearest_of_each(cpus, begin - 1, -1), nearest_of_each(cpus, stop, 1)
    rows = np.concatenate([before, np.arange(begin, stop), after])
    return _between(segment, every[rows], until)


def _between(segment: Segment, handovers: Handovers, until: int) -> Stretches:
    count = len(segment.holders)
    held = Handovers.build(count, time=segment.begin, cpu=np.arange(count), thread=segment.holders)
    rows = Handovers.concat([held, handovers])
    order = stable_order(rows.cpu + 1, int(rows.cpu.max(initial=0)) + 2)
    rows = rows[order[np.count_nonzero(rows.cpu < 0) :]]
    is_last = np.roll(run_starts(rows.cpu), -1)
    ends = np.where(is_last, until, np.roll(rows.time, -1))
    # A thread can change its priority while it runs, which shows when it leaves.
    both = [rows.priority_in, np.where(is_last, NO_PRIORITY, np.roll(rows.priority_out, -1))]
    known = [np.where(each == NO_PRIORITY, UNKNOWN_PRIORITY, each) for each in both]
    priority = np.minimum(known[0], known[1]).astype(np.int8)
    return Stretches(rows.cpu, rows.thread, rows.time, ends - rows.time, priority)


def _truthful(snapshot: Snapshot, runs: Stretches) -> Stretches:
    """A run that may have ended unseen is nobody's."""
    unseen = np.zeros(len(runs), bool)
    if not snapshot.can.whole_cpus:
        unseen = (runs.thread <= IDLE) | ~snapshot.is_traced[runs.thread]
    end = runs.start + runs.length
    first, last = runs.start.min(initial=snapshot.end), end.max(initial=0)
    for gap in snapshot.gaps:
        if gap.since < last and gap.until > first:
            there = (runs.cpu == gap.cpu) | (gap.cpu < 0)
            unseen |= there & (runs.start < gap.until) & (end > gap.since)
    return replace(runs, thread=np.where(unseen, NO_TASK, runs.thread)) if unseen.any() else runs


def runs_in(snapshot: Snapshot, segment: Segment, until: int) -> Stretches:
    """By CPU, then time."""
    return _truthful(snapshot, _runs(segment, until))


def runs_during(snapshot: Snapshot, first: int, last: int) -> Iterator[Stretches]:
    """In time order on each CPU. They can reach beyond the range."""
    for segment, until in covering(snapshot, first, last):
        yield runs_in(snapshot, segment, until)


def time_held(snapshot: Snapshot, first: int, last: int) -> Stretches:
    """How long each thread held each CPU in this time."""

    def whole(segment: Segment, until: int) -> Stretches:
        return runs_in(snapshot, segment, until).summed()

    parts = []
    for segment, until in covering(snapshot, first, last):
        if first <= segment.begin and until <= last:
            key = until, len(snapshot.gaps)
            parts.append(segment.memo("held", partial(whole, segment, until), key))
        else:
            runs = _runs_near(segment, until, first, last).clipped(first, last)
            parts.append(_truthful(snapshot, runs).summed())
    return Stretches.concat(parts).summed()


def runs_within(snapshot: Snapshot, queues: Stretches) -> Stretches:
    """Who held each of these CPUs at these times. `queues` are one thread's, in order."""
    first, last = int(queues.start[0]), int(queues.start[-1] + queues.length[-1])
    by_cpu = [(cpu, queues[rows]) for cpu, rows in split_by(queues.cpu, np.arange(len(queues)))]
    parts = []
    for segment, until in covering(snapshot, first, last):
        every = _runs_near(segment, until, first, last)
        for cpu, own in by_cpu:
            begin, stop = own.start.searchsorted([segment.begin, until], "right").tolist()
            windows = own[max(begin - 1, 0) : stop]
            runs = every[slice(*every.cpu.searchsorted(np.array([cpu, cpu + 1], np.int16)))]
            begin, stop = runs.start.searchsorted([first, last], "right").tolist()
            runs = runs[max(begin - 1, 0) : stop]
            rows, starts, ends = overlaps(
                runs.start, runs.start + runs.length, windows.start, windows.start + windows.length
            )
            parts.append(replace(runs[rows], start=starts, length=ends - starts))
    return _truthful(snapshot, Stretches.concat(parts))


def priority_at(snapshot: Snapshot, thread: int, time: int) -> int | None:
    """As of the thread's last switch up to then."""
    history = History(snapshot, rows_around=2)
    last = history.at(thread, time)
    if last and last.edge == Edge.WAKE:
        last = history.at(thread, last.start - 1)
    if last is None:
        return None
    for segment in snapshot.segments_during(last.start, last.start):
        rows = segment.handovers.between("time", last.start, last.start + 1)
        if last.edge in Edge.OUTS:
            priorities = rows.priority_out[(rows.cpu == last.cpu) & (rows.thread != thread)]
        else:
            priorities = rows.priority_in[rows.thread == thread]
        if len(priorities) and priorities[0] != NO_PRIORITY:
            return int(priorities[0])
    return None


def went_idle(snapshot: Snapshot, cpu: int, first: int, last: int) -> bool:
    """Whether the CPU switched to its idle task in this time."""
    for segment in snapshot.segments_during(first, last):
        rows = segment.handovers.between("time", first, last)
        if ((rows.cpu == cpu) & (rows.thread == IDLE)).any():
            return True
    return False


def queued(snapshot: Snapshot, threads: Column, waits: Intervals, is_open: Column) -> Stretches:
    """Each wait, cut at the migrations in it.

    Going back from the CPU that it ended on, each migration tells the CPU before. An open wait
    has not ended anywhere, and is on the last CPU known.
    """
    start, end = waits.start, waits.end
    final = np.where(is_open, waits.cpu, waits.end_cpu)
    reach = start.min(initial=snapshot.end), end.max(initial=0)
    moves = Moves.concat(
        [each.moves.between("time", *reach) for each in snapshot.segments_during(*reach)]
    )
    if not len(moves):
        return Stretches.build(
            len(waits), cpu=final, thread=threads, start=start, length=waits.length
        )
    span, order = len(moves) + 1, np.argsort(moves.thread, kind="stable")
    ranks = moves.thread[order].astype(np.int64) * span + order
    first, stop = (
        ranks.searchsorted(threads.astype(np.int64) * span + moves.time.searchsorted(times))
        for times in (start, end)
    )
    moves, counts = moves[order], stop - first
    final = np.where(is_open & (counts > 0), moves.cpu[stop - 1], final)
    bounds, used = bounds_of(counts + 1), spans(first, counts)
    before_move = spans(bounds[:-1], counts)
    cpu, begins, ends = (np.repeat(values, counts + 1) for values in (final, start, end))
    cpu[before_move] = moves.origin[used]
    ends[before_move] = begins[before_move + 1] = moves.time[used]
    owners = np.repeat(threads, counts + 1)
    return Stretches.build(len(cpu), cpu=cpu, thread=owners, start=begins, length=ends - begins)
