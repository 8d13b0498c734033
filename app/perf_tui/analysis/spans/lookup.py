"""The spans and readings of some series, across segments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.limits import MAX_TIME
from perf_tui.index.segment import Readings, Segment, Spans
from perf_tui.index.series import Scope, Series
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import is_any
from perf_tui.index.timed_lookup import TimedLookup


class Span(NamedTuple):
    """A row of `Spans`."""

    start: int
    length: int
    queued: int
    series: int
    key: int
    label: int
    amount: int
    result: int
    thread: int
    cpu: int
    stack: int

    @property
    def end(self) -> int:
        return self.start + self.length


def span_rows(spans: Spans) -> list[Span]:
    return list(map(Span, *(values.tolist() for values in spans.columns().values())))


def sound_rows(snapshot: Snapshot, spans: Spans, series: Sequence[int]) -> Column:
    """A mask of those series' spans, without any whose true end may have been lost."""
    if not len(spans) or not series:
        return np.zeros(len(spans), bool)
    wanted = is_any(spans.series, list(series))
    if snapshot.gaps:
        start, end = spans.start, spans.end
        moves = np.array([each.scope != Scope.CPU for each in snapshot.series])[spans.series]
        first, last = start.min(), end.max()
        for gap in (each for each in snapshot.gaps if each.since < last and each.until > first):
            there = moves | (spans.cpu == gap.cpu) | (gap.cpu < 0)
            wanted &= ~(there & (start < gap.until) & (end > gap.since))
    return wanted


def reaching(snapshot: Snapshot, first: int, last: int) -> Iterator[Segment]:
    """The segments that may have a span which overlaps this time."""
    for segment in snapshot.segments[snapshot.first_segment_from(first) :]:
        if segment.begin <= last or _earliest_start(segment) <= last:
            yield segment


def _earliest_start(segment: Segment) -> int:
    return int(segment.memo("earliest span", lambda: segment.spans.start.min(initial=MAX_TIME)))


def spans_during(
    snapshot: Snapshot,
    wanted: Sequence[Series],
    first: int = 0,
    last: int = MAX_TIME,
    thread: int | None = None,
    among: Column | None = None,
) -> Spans:
    """Those that overlap this time, in the order in which they ended. `among` masks threads."""
    parts, series = [], snapshot.series_numbers(*wanted)
    for segment in reaching(snapshot, first, last) if series else ():
        spans = segment.spans
        if thread is not None:
            spans = spans[spans.thread == thread]
        elif among is not None:
            spans = spans[among[spans.thread]]
        is_near = (spans.start <= last) & (spans.end >= first)
        parts.append(spans[is_near & sound_rows(snapshot, spans, series)])
    return Spans.concat(parts)


def spans_in(snapshot: Snapshot, segments: Sequence[Segment], wanted: Sequence[Series]) -> Spans:
    """Those that ended in these segments, in that order."""
    tables, series = (segment.spans for segment in segments), snapshot.series_numbers(*wanted)
    return Spans.concat([spans[sound_rows(snapshot, spans, series)] for spans in tables])


def span_at(snapshot: Snapshot, thread: int, start: int, end: int) -> Span | None:
    spans = spans_during(snapshot, snapshot.series, end, end, thread)
    return next(iter(span_rows(spans[(spans.start == start) & (spans.end == end)])), None)


def readings_during(
    snapshot: Snapshot,
    wanted: Series,
    first: int = 0,
    last: int = MAX_TIME,
    among: Column | None = None,
) -> Readings:
    parts, series = [], snapshot.series_numbers(wanted)
    for segment in snapshot.segments_during(first, last) if series else ():
        near = segment.readings.between("time", first, last + 1)
        parts.append(near[(near.series == series[0]) & (among is None or among[near.thread])])
    return Readings.concat(parts)


def latest(times: Column, owners: Column, sought: Column, by: Column) -> Column:
    """For each sought owner, its last row up to then, or -1. Owners' numbers are small."""
    order = np.argsort(times, kind="stable")
    order = order[owners[order] >= 0]
    return TimedLookup(times[order], owners[order], order).at(sought, by, -1)


def picked(values: Column, rows: Column, missing: int) -> Column:
    """`missing` for the row -1."""
    return np.asarray(np.append(values, np.array(missing, values.dtype))[rows])
