"""Thread states and wake-up arrows in Chrome's trace format, which Perfetto's UI opens."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

from perf_tui.analysis.sched.history import History, Interval, intervals_in, pieces
from perf_tui.api import Trace
from perf_tui.index.states import IDLE, Edge, State

_RECYCLED_TID_STEP = 10_000_000  # above any real tid
# Microseconds in a double lose their nanoseconds after weeks of uptime, so times start anew
# after each million seconds.
_EPOCH_NS = 10**15


def chrome_lines(trace: Trace) -> Iterator[str]:
    origin = trace.snapshot.start - trace.snapshot.start % _EPOCH_NS
    yield f'{{"displayTimeUnit": "ns", "otherData": {{"origin_ns": {origin}}}, "traceEvents": ['
    separator = " "
    for event in _events(trace, origin):
        yield separator + json.dumps(event)
        separator = ","
    yield "]}"


def distinct_tids(trace: Trace) -> list[int]:
    """By thread. A viewer would join the threads that had one tid."""
    lives, tids = Counter[int](), trace.snapshot.tids.tolist()
    for thread in trace.latency().thread.tolist():
        tid = tids[thread]
        tids[thread] += lives[tid] * _RECYCLED_TID_STEP
        lives[tid] += 1
    return list(tids)


def _events(trace: Trace, origin: int) -> Iterator[dict[str, Any]]:
    snapshot, selection = trace.snapshot, trace.selection
    tracks: dict[int, dict[str, int]] = {}
    tids = distinct_tids(trace)
    for number in trace.latency().thread.tolist():
        thread = snapshot.threads[number]
        tracks[number] = {"pid": thread.pid or thread.tid, "tid": tids[number]}
        kinds = ["thread_name", "process_name"] if thread.tid == thread.pid else ["thread_name"]
        for kind in kinds:
            yield {"ph": "M", "name": kind, **tracks[number], "args": {"name": thread.name}}

    first, last = selection.span(snapshot)
    history, flow_ids = trace.history(), count(1)
    for number, track in tracks.items() if snapshot.can.states else ():
        for segment, rows in pieces(snapshot, number, first, last):
            for interval in intervals_in(segment, number, rows):
                start, end = max(interval.start, first), min(interval.end, last)
                cpu = interval.end_cpu if interval.is_runnable else interval.cpu
                if end <= start or (selection.cpus and cpu not in selection.cpus):
                    continue
                ts = (start - origin) / 1000
                yield {
                    **{"ph": "X", "cat": "state", "name": State.NAMES[interval.state], **track},
                    **{"ts": ts, "dur": (end - start) / 1000, "args": {"cpu": cpu}},
                }
                if (
                    start == interval.start > first
                    and interval.peer in tracks
                    and _has_waker(history, interval, selection.cpus)
                ):
                    # A viewer binds each end to the slice around it, so it has to lie inside.
                    flow = {"cat": "wakeup", "name": "wakeup", "id": next(flow_ids)}
                    yield {"ph": "s", **flow, **tracks[interval.peer], "ts": ts}
                    inside = (min(start + 2, end) - origin) / 1000
                    yield {"ph": "f", "bp": "e", **flow, **track, "ts": inside}


def _has_waker(history: History, interval: Interval, cpus: tuple[int, ...]) -> bool:
    """Whether the trace has a slice for the arrow to start from."""
    is_woken = interval.edge == Edge.WAKE and interval.peer > IDLE
    waker = history.at(interval.peer, interval.start) if is_woken else None
    if waker is None or waker.state != State.RUNNING:
        return False
    return not cpus or waker.cpu in cpus
