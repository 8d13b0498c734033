"""Times at which the whole machine stood still."""

from typing import NamedTuple

import numpy as np

from perf_parsers.batch import INTERRUPT
from perf_parsers.columns import shifted, split_by
from perf_tui.analysis.diagnosis.waits import Waits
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

    length, is_timed = waits.length, waits.waker == INTERRUPT
    is_regular, tick = is_timed.copy(), np.zeros(len(waits), np.int64)
    for back in range(1, _TICKS_COMPARED + 1):
        is_regular &= shifted(is_timed, -back) & (shifted(waits.thread, -back) == waits.thread)
        tick = np.maximum(tick, shifted(length, -back))
    late = np.flatnonzero(is_regular & (length - tick >= least) & (length >= 1.5 * tick))
    silence = np.searchsorted(ends, waits.end[late], "right") - 1
    begin, end = np.take(starts, silence), np.take(ends, silence)
    is_witness = (silence >= 0) & (waits.end[late] - end <= _CATCHING_UP_NS)
    is_witness &= waits.start[late] + tick[late] >= begin  # else it was late before the silence
    found = []
    for place, rows in split_by(silence[is_witness], late[is_witness]) if is_witness.any() else ():
        threads, span = waits.thread[rows], (starts[place], ends[place])
        is_lost = any(gap.since < span[1] and gap.until > span[0] for gap in snapshot.gaps)
        if len(set(snapshot.pids[threads].tolist())) >= _LEAST_PROCESSES and not is_lost:
            found.append(Pause(*span, threads.tolist()))
    return found
