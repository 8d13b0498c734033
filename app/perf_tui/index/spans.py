"""Pairs the events of a family into stretches of time."""

import numpy as np

from perf_parsers.columns import Column, Table, column
from perf_tui.index.segment import Readings
from perf_tui.index.snapshot import Snapshot


class Spans(Table):
    start: Column = column("i8")
    length: Column = column("i8")
    cpu: Column = column("i2")
    thread: Column = column("i4")  # that ran at its start


def pair_on_cpus(snapshot: Snapshot, first: int, last: int, pairs: list[tuple[int, int]]) -> Spans:
    """Each beginning whose CPU's next event of these `pairs` is an end. By CPU, then time."""
    begins, ends = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    tables = (segment.readings for segment in snapshot.segments_during(first, last))
    fired = Readings.concat([t[np.isin(t.event, begins + ends) & (t.field == 0)] for t in tables])
    fired = fired[np.argsort(fired.cpu, kind="stable")]
    is_beginning = np.isin(fired.event, begins)
    rows = np.flatnonzero(is_beginning[:-1] & ~is_beginning[1:] & (fired.cpu[:-1] == fired.cpu[1:]))
    start = fired.time[rows]
    return Spans(start, fired.time[rows + 1] - start, fired.cpu[rows], fired.thread[rows])
