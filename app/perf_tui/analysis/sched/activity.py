"""How many of the selected threads ran, and how many waited for a CPU, over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from perf_parsers.columns import Column
from perf_tui.analysis.accumulate import accumulate
from perf_tui.analysis.profile.headline import Measure
from perf_tui.analysis.sched.totals import on_cpus
from perf_tui.analysis.selection import Selection, listed_threads
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State, is_any

_LEAST_BINS = 1024
_ROWS = 3


@dataclass(frozen=True, eq=False)
class Activity:
    """Running, preempted and woken time in bins of 2**shift ns; without switches, samples."""

    shift: int
    first_bin: int
    bins: Column

    def columns(self, edges: Column) -> Column:
        """The three rows' means between these times."""
        knots = np.arange(self.bins.shape[1] + 1)
        places = (edges - (self.first_bin << self.shift)) / (1 << self.shift)
        sums = np.cumsum(np.pad(self.bins, ((0, 0), (1, 0))), axis=1)
        totals = np.array([np.interp(places, knots, row) for row in sums])
        return np.asarray(np.diff(totals) / np.diff(edges).clip(1))


def activity(snapshot: Snapshot, selection: Selection, measure: Measure) -> Activity:
    """Over the whole recording, whatever range is selected."""
    selection = replace(selection, start=None, end=None)
    shift = max(((snapshot.end - snapshot.start) // _LEAST_BINS).bit_length() - 1, 0)
    key = selection, shift, None if snapshot.can.states else measure.events

    def part(segment: Segment) -> Activity:
        def compute() -> Activity:
            return _of_segment(snapshot, selection, measure, shift, segment)

        return segment.memo("activity", compute, key)

    if snapshot.is_trimmed:  # what was merged would hold on to segments that a window has dropped
        return _merge(shift, [part(segment) for segment in snapshot.segments])
    return accumulate(snapshot, "activity", key, part, lambda parts: _merge(shift, parts))


def _merge(shift: int, parts: Sequence[Activity]) -> Activity:
    parts = [part for part in parts if part.bins.size]
    first = min((part.first_bin for part in parts), default=0)
    stop = max((part.first_bin + part.bins.shape[1] for part in parts), default=0)
    bins = np.zeros((_ROWS, stop - first))
    for part in parts:
        bins[:, part.first_bin - first :][:, : part.bins.shape[1]] += part.bins
    return Activity(shift, first, bins)


def _of_segment(
    snapshot: Snapshot, selection: Selection, measure: Measure, shift: int, segment: Segment
) -> Activity:
    if not snapshot.can.states:
        samples = segment.samples
        wanted = measure.has(samples) & (samples.flags == 0) & (samples.tid != IDLE)
        wanted &= selection.thread_mask(snapshot)[samples.tid]
        places = samples.time[selection.sample_rows(snapshot, segment, wanted)] >> shift
        first = int(places[0]) if len(places) else 0
        counts = np.bincount(places - first).astype(float)
        return Activity(shift, first, np.stack([counts, 0 * counts, 0 * counts]))

    spans = segment.intervals
    wanted = np.repeat(
        listed_threads(snapshot, selection)[segment.threads], np.diff(segment.bounds)
    )
    wanted &= is_any(spans.state, [State.RUNNING, *State.RUNNABLE])
    if selection.cpus:
        wanted &= on_cpus(spans, segment.is_open, selection.cpus)
    rows = np.flatnonzero(wanted)
    if not len(rows):
        return Activity(shift, 0, np.zeros((_ROWS, 0)))
    start = spans.start[rows]
    ends = [
        times.clip(snapshot.start, snapshot.end) for times in (start, start + spans.length[rows])
    ]
    first = int(ends[0].min()) >> shift
    count = (int(ends[1].max()) >> shift) - first + 1
    states = spans.state[rows]
    base = ((states == State.PREEMPTED) + 2 * (states == State.WOKEN)) * count - first
    bins = np.zeros((_ROWS, count))
    for times, sign in zip(ends, (1, -1), strict=True):
        # From its start on, an interval fills every bin; its end takes the same away again.
        places = (times >> shift) + base
        unfilled = np.bincount(places, times & ((1 << shift) - 1), bins.size).reshape(bins.shape)
        begun = np.bincount(places, minlength=bins.size).reshape(bins.shape).cumsum(axis=1)
        bins += sign * (begun * float(1 << shift) - unfilled)
    return Activity(shift, first, bins)
