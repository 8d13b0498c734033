"""Times at which the whole machine stood still."""

from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, split_by
from perf_parsers.model.events import INTERRUPT
from perf_tui.analysis.diagnosis.portions import Portion, portions
from perf_tui.analysis.diagnosis.waits import Waits, every_wait, is_from_softirq
from perf_tui.index.snapshot import Snapshot

_TICKS_COMPARED = 3
_CATCHING_UP_NS = 5_000_000
_LEAST_PROCESSES = 2


class Pause(NamedTuple):
    start: int
    end: int
    overslept: list[int]  # the threads whose timers were due in it


def machine_pauses(snapshot: Snapshot, least: int) -> list[Pause]:
    """Silence alone may be idleness. A pause also makes several processes' timers late."""
    if not snapshot.can.whole_cpus or snapshot.can.some_cpus_only:
        return []
    starts, ends, latest = list[int](), list[int](), snapshot.end
    for segment in snapshot.segments[:-1]:  # the last has no events
        times = np.concatenate([[min(latest, segment.begin)], segment.samples.time])
        silent = np.flatnonzero(np.diff(times) >= least)
        starts, ends = [*starts, *times[silent].tolist()], [*ends, *times[silent + 1].tolist()]
        latest = int(times[-1])
    if not starts:
        return []

    every = portions(snapshot, np.ones(snapshot.tasks.count, bool))
    parts = [_overslept(each, every_wait(snapshot, each), least) for each in every]
    sleeps, due = (
        Waits.concat([part[0] for part in parts]),
        np.concatenate([part[1] for part in parts]),
    )
    silence = np.searchsorted(ends, sleeps.end, "right") - 1
    is_witness = (silence >= 0) & (sleeps.end - np.take(ends, silence) <= _CATCHING_UP_NS)
    is_witness &= due >= np.take(starts, silence)  # else it was late before the silence
    is_witness &= ~is_from_softirq(snapshot, sleeps)  # that is a packet, and no timer
    found = []
    for place, threads in split_by(silence[is_witness], sleeps.thread[is_witness]):
        span = _last_switch(snapshot, starts[place], ends[place]), ends[place]
        is_lost = any(gap.since < span[1] and gap.until > span[0] for gap in snapshot.gaps)
        if len(set(snapshot.pids[threads].tolist())) >= _LEAST_PROCESSES and not is_lost:
            found.append(Pause(*span, threads.tolist()))
    return found


def _last_switch(snapshot: Snapshot, start: int, end: int) -> int:
    """Or `start`. Of the scheduler's samples only some are kept, but all of its switches are."""
    times = (each.handovers.time for each in snapshot.segments_during(start, end))
    return max([start, *(int(each[each < end].max(initial=start)) for each in times)])


def _overslept(portion: Portion, waits: Waits, least: int) -> tuple[Waits, Column]:
    """The sleeps that took far longer than the ticks before them, and when each was due."""
    late = np.flatnonzero(
        (waits.length >= least) & (waits.waker == INTERRUPT) & portion.has(waits.start)
    )
    tick = np.zeros(len(late), np.int64)
    for back in range(1, _TICKS_COMPARED + 1):
        before = late - back
        is_regular, before = before >= 0, before.clip(0)
        is_regular &= waits.thread[before] == waits.thread[late]
        is_regular &= waits.waker[before] == INTERRUPT
        late, tick = late[is_regular], np.maximum(tick, waits.length[before])[is_regular]
    is_late = waits.length[late] - tick >= np.maximum(least, tick // 2)
    return waits[late[is_late]], (waits.start[late] + tick)[is_late]
