"""The likely holder of a lock that is polled, spun on or still held: no wake-up names it."""

from dataclasses import replace

import numpy as np

from perf_tui.analysis.diagnosis.blame import Blame, Cause
from perf_tui.analysis.diagnosis.meanings import LOCKS
from perf_tui.analysis.diagnosis.work import work_of
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.sched.occupancy import time_held
from perf_tui.index.snapshot import Snapshot

_LEAST_TRIES = 4
_BUSY_THROUGHOUT, _NOT_BUSY = 0.7, 0.5


def with_likely_holder(code: Code, found: Blame) -> Blame:
    """That is the one thread of its process that was busy during the wait, and not around it."""
    snapshot, hop = code.snapshot, found.hop
    is_polling = found.cause is Cause.ASLEEP and hop.timeouts >= _LEAST_TRIES
    is_spinning = found.cause is Cause.BUSY and found.work and found.work.is_spinning
    is_still_held = found.cause is Cause.UNKNOWN and hop.site.role in LOCKS
    if not (is_polling or is_spinning or is_still_held) or snapshot.pids[hop.thread] < 0:
        return found
    start, end = hop.span
    margin = (end - start) // 2
    before = _busy_shares(snapshot, max(start - margin, snapshot.start), start)
    after = _busy_shares(snapshot, end, min(end + margin, snapshot.end))
    suspects = [
        thread
        for thread, share in _busy_shares(snapshot, start, end).items()
        if share >= _BUSY_THROUGHOUT
        and thread != hop.thread
        and snapshot.pids[thread] == snapshot.pids[hop.thread]
        and max(before.get(thread, 0), after.get(thread, 0)) < _NOT_BUSY
    ]
    works = [(n, work_of(code, n, np.array([start]), np.array([end]))) for n in suspects]
    works = [(thread, work) for thread, work in works if not work.is_spinning]
    if len(works) != 1:
        return found
    ((holder, work),) = works
    return replace(found, cause=Cause.BUSY, culprit=holder, place=work.place, is_inferred=True)


def _busy_shares(snapshot: Snapshot, start: int, end: int) -> dict[int, float]:
    if end <= start:
        return {}
    held = time_held(snapshot, start, end)
    held = held[held.thread > 0]
    shares = np.bincount(held.thread, held.length) / (end - start)
    return {thread: float(shares[thread]) for thread in np.flatnonzero(shares).tolist()}
