"""Which threads and CPUs each buffer of a hardware trace covers. The trace is not decoded."""

from typing import NamedTuple

import numpy as np

from perf_parsers.model.info import AuxBuffer
from perf_tui.analysis.sched.history import pieces
from perf_tui.analysis.sched.occupancy import time_held
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State, is_any


class Coverage(NamedTuple):
    buffer: AuxBuffer
    start: int | None
    end: int | None
    threads: list[int]
    cpus: list[int]


def aux_coverage(snapshot: Snapshot) -> list[Coverage]:
    """An AUX record dates the end of the trace that it reports; the one before, its start."""
    found = []
    for buffer in snapshot.recording.aux_buffers:
        start, end, threads = snapshot.start, None, set()
        for record, thread in snapshot.tasks.aux:
            if record.cpu == buffer.cpu if buffer.cpu >= 0 else record.tid == buffer.tid:
                if record.offset + record.size <= buffer.offset:
                    start = record.time
                elif record.offset < buffer.offset + buffer.size:
                    end = record.time
                    threads.add(thread)
        cpus, until = {buffer.cpu}, snapshot.end if end is None else end
        if buffer.cpu < 0:
            threads |= set(np.flatnonzero(snapshot.tids == buffer.tid).tolist())
            cpus = {cpu for thread in threads for cpu in _cpus_of(snapshot, thread, start, until)}
        elif buffer.tid == -1:  # else it was on only while the traced tasks ran
            held = time_held(snapshot, start, until)
            threads |= set(held.thread[held.cpu == buffer.cpu].tolist())
        threads = {thread for thread in threads if thread > IDLE}
        began = None if end is None else start
        found.append(Coverage(buffer, began, end, sorted(threads), sorted(cpus - {-1})))
    return found


def _cpus_of(snapshot: Snapshot, thread: int, first: int, last: int) -> set[int]:
    cpus: set[int] = set()
    for segment, rows in pieces(snapshot, thread, first, last):
        spans = segment.intervals[rows]
        ran = (spans.state == State.RUNNING) & (spans.end > first) & (spans.start <= last)
        left = (spans.start >= first) & (spans.start <= last) & is_any(spans.edge, Edge.SWITCHES)
        cpus.update(spans.cpu[ran | left].tolist())
    return cpus
