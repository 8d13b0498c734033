"""Replaces a batch's tids with the numbers of the threads that had them at the time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from perf_parsers.batch import NO_TASK, Batch, Kind, Samples, SchedEvents
from perf_parsers.columns import Column, blend, first_rows
from perf_tui.index.capabilities import Capabilities, Source
from perf_tui.index.states import IDLE
from perf_tui.index.tasks import UNSEEN, Tasks
from perf_tui.index.timed_lookup import TimedLookup

_FEW_THREADS = 8  # so many comparisons cost less than one look-up
_Step = tuple[int, Callable[[], object]]


def number_threads(tasks: Tasks, batch: Batch, can: Capabilities) -> tuple[SchedEvents, Samples]:
    """Also applies the batch's rare records to `tasks`. A migration loses its `other`."""
    sched, samples = batch.sched, batch.samples
    is_global: Column | bool = False
    if tasks.in_namespace:
        from_records = (sched.kind >= Kind.RECORD_IN) & Kind.is_switch(sched.kind)
        is_global = ~(from_records | (sched.kind == Kind.OUT_STACK))
    others = sched.other
    if (can.migrations or can.thinned) and (is_move := sched.kind == Kind.MIGRATE).any():
        others = blend(is_move, NO_TASK, others)
    keys = [
        tasks.keys(sched.tid, is_global),
        tasks.keys(others, True),
        tasks.keys(samples.tid, False),
    ]
    times = [sched.time, sched.time, samples.time]
    threads = [tasks.current(column) for column in keys]

    # The sort is stable, so this is also the order of steps that have the same time.
    steps: list[_Step] = [(record.time, partial(tasks.apply, record)) for record in batch.rare]
    steps += _steps(tasks.start, sched.kind == Kind.WAKE_NEW, sched.time, keys[0], keys[1])
    for key, time, thread in zip(keys, times, threads, strict=True):
        if thread.min(initial=IDLE) == UNSEEN:
            unseen = np.flatnonzero(thread == UNSEEN)
            steps += _steps(tasks.appear, unseen[first_rows(key[unseen])], time, key)
    if can.source is Source.TRACEPOINT:
        deaths = np.flatnonzero(sched.kind == Kind.SWITCH_DEAD)
        steps += _steps(tasks.die, deaths[keys[0][deaths] > 0], sched.time, keys[0])
    for _, step in sorted(steps, key=itemgetter(0)):
        step()

    if tasks.changes:
        _apply_changes(tasks, keys, times, threads)
    sched = replace(sched, tid=threads[0], other=threads[1])
    if can.source is Source.TRACEPOINT:
        _revive(tasks, sched, keys[0], keys[1])
    tasks.changes.clear()
    return sched, replace(samples, tid=threads[2])


def _apply_changes(
    tasks: Tasks, keys: list[Column], times: list[Column], threads: list[Column]
) -> None:
    """Corrects `threads`, which were looked up before this batch's births, in place."""
    change_times, changed_keys, new_threads = np.array(tasks.changes).T
    changes = TimedLookup(change_times, changed_keys, new_threads)
    last_change = np.empty(changed_keys.max() + 1, np.int64)
    last_change[changed_keys] = change_times
    for key, time, thread in zip(keys, times, threads, strict=True):
        current = tasks.current(key)
        rows = np.flatnonzero(current != thread)
        early = rows[time.take(rows) < last_change.take(key.take(rows))]
        current[early] = changes.at(key[early], time[early], thread[early])
        thread[:] = current


def _steps(action: Callable[..., object], rows: Column, *columns: Column) -> list[_Step]:
    """A call of `action` for each of these rows. The first column is the time."""
    calls = zip(*(column[rows].tolist() for column in columns), strict=True)
    return [(call[0], partial(action, *call)) for call in calls]


def outlived(tasks: Tasks, threads: Column, times: Column) -> Column:
    """The rows that come after their thread's end."""
    if not len(times):
        return np.zeros(0, np.int64)
    has_ended = tasks.ended < times[-1]
    ended = has_ended.nonzero()[0].tolist()
    if len(ended) > _FEW_THREADS:
        is_of_ended = has_ended.take(threads, mode="clip")
    else:
        is_of_ended = np.zeros(len(threads), bool)
        for thread in ended:
            is_of_ended |= threads == thread
    rows = is_of_ended.nonzero()[0]
    return np.asarray(rows[tasks.ended[threads[rows]] < times[rows]])


def _revive(tasks: Tasks, sched: SchedEvents, keys: Column, other_keys: Column) -> None:
    """A dead thread's tid that switches again has gone to a task whose birth is not recorded."""
    while True:
        found = []
        for threads, key in ((sched.tid, keys), (sched.other, other_keys)):
            rows = outlived(tasks, threads, sched.time)
            rows = rows[(sched.kind[rows] <= Kind.SWITCH_DEAD) & (threads[rows] > IDLE)]
            found += [(row, int(threads[row]), int(key[row])) for row in rows[:1].tolist()]
        if not found:
            return
        row, dead, reused = min(found)
        time, current = int(sched.time[row]), int(tasks.current(np.array([reused]))[0])
        heir = tasks.create(time, reused)
        if current != dead:
            tasks.point(time, reused, current)
        for threads in (sched.tid[row:], sched.other[row:]):
            threads[threads == dead] = heir
        deaths = (sched.tid == heir) & (sched.kind == Kind.SWITCH_DEAD)
        for time in sched.time[deaths][:1].tolist():
            tasks.end(time, heir)
