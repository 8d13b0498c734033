"""Times at which the whole machine stood still."""

from typing import NamedTuple

import numpy as np

from perf_parsers.columns import split_by
from perf_parsers.model.events import INTERRUPT
from perf_tui.analysis.diagnosis.waits import Waits, is_from_softirq
from perf_tui.index.snapshot import Snapshot

_TICKS_COMPARED = 3
_CATCHING_UP_NS = 5_000_000
_LEAST_PROCESSES = 2


class Pause(NamedTuple):
    start: int
    end: int
    overslept: list[int]  # the threads whose timers were due in it


def machine_pauses(snapshot: Snapshot, waits: Waits, least: int) -> list[Pause]:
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

    late = np.flatnonzero((waits.length >= least) & (waits.waker == INTERRUPT))
    tick = np.zeros(len(late), np.int64)
    for back in range(1, _TICKS_COMPARED + 1):
        before = (late - back).clip(-1)
        is_regular = (before >= 0) & (waits.thread[before] == waits.thread[late])
        is_regular &= waits.waker[before] == INTERRUPT
        late, tick = late[is_regular], np.maximum(tick, waits.length[before])[is_regular]
        if not len(late):
            return []
    is_late = waits.length[late] - tick >= np.maximum(least, tick // 2)
    sleeps, due = waits[late[is_late]], (waits.start[late] + tick)[is_late]
    silence = np.searchsorted(ends, sleeps.end, "right") - 1
    is_witness = (silence >= 0) & (sleeps.end - np.take(ends, silence) <= _CATCHING_UP_NS)
    is_witness &= due >= np.take(starts, silence)  # else it was late before the silence
    is_witness &= ~is_from_softirq(snapshot, sleeps)  # that is a packet, and no timer
    found = []
    for place, threads in split_by(silence[is_witness], sleeps.thread[is_witness]):
        span = starts[place], ends[place]
        is_lost = any(gap.since < span[1] and gap.until > span[0] for gap in snapshot.gaps)
        if len(set(snapshot.pids[threads].tolist())) >= _LEAST_PROCESSES and not is_lost:
            found.append(Pause(*span, threads.tolist()))
    return found
