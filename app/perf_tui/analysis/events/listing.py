"""Every event in time order. A row is decoded from its raw record only when it is shown."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, bounds_of
from perf_parsers.model.details import FieldGroup, Label, Samples, fields_by_row
from perf_parsers.model.events import Flag, Kind, Remark
from perf_tui.analysis.profile.stacks import comm_names
from perf_tui.analysis.sched.history import intervals_at
from perf_tui.analysis.selection import Selection
from perf_tui.index.machine import RECORD_EDGES
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State, is_any

SWITCH_WORDS = {
    Edge.IN: "IN",
    Edge.PREEMPT: "OUT preempt",
    Edge.SLEEP: "OUT yield",
    Edge.OUT: "OUT",
    Edge.DEATH: "OUT exit",
}


class EventRow(NamedTuple):
    time: int | None
    cpu: int
    thread: int
    comm: str
    name: str
    switch: str  # "IN", "OUT yield", "OUT preempt" and so on, or empty
    fields: dict[str, int | str]
    # Of a switch-out: the absence before its run, the delay in that absence, and the run.
    wait: int | None = None
    delay: int | None = None
    run: int | None = None


class EventPage(NamedTuple):
    """Some events as columns. See `EventRow`; here -1 stands for None."""

    samples: Samples
    comms: Label
    names: Label
    switches: Label
    groups: list[FieldGroup]
    wait: Column
    delay: Column
    run: Column

    def rows(self) -> Iterator[EventRow]:
        samples = self.samples
        times = np.where(samples.flags & Flag.UNTIMED, -1, samples.time)
        labels = (each.tolist() for each in (self.comms, self.names, self.switches))
        columns = (
            *(_or_none(times), samples.cpu.tolist(), samples.tid.tolist(), *labels),
            fields_by_row(self.groups, len(samples)),
            *map(_or_none, (self.wait, self.delay, self.run)),
        )
        return map(EventRow._make, zip(*columns, strict=True))


def has_own_rule(tracepoint: str) -> bool:
    """Whether to show it by its print rule. The scheduler's say no more than their fields do."""
    return bool(tracepoint) and not tracepoint.startswith("sched:")


def _or_none(times: Column) -> list[int | None]:
    return [None if time < 0 else time for time in times.tolist()]


class EventList:
    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot, self._selection = snapshot, selection
        self.segments = snapshot.segments_during(*selection.limits(snapshot))
        self._rows = [self._selected_rows(segment) for segment in self.segments]
        self.bounds = bounds_of(np.array([len(rows) for rows in self._rows], np.int64))

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def _selected_rows(self, segment: Segment) -> range | Column:
        snapshot, selection, samples = self.snapshot, self._selection, segment.samples
        first, last = selection.limits(snapshot)
        if not selection.has_threads and not selection.cpus:
            if first <= segment.begin and segment.end <= last:
                return range(len(samples))
            return range(samples.time.searchsorted(first), samples.time.searchsorted(last, "right"))

        def pick() -> Column:
            both_ends = replace(selection, start=selection.start and selection.start - 1)
            threads = selection.thread_mask(snapshot)
            wanted = threads[samples.tid] | threads[samples.subject]
            return both_ends.sample_rows(snapshot, segment, wanted)

        return segment.memo("event rows", pick, (selection, first > segment.begin and first))

    def samples(self, first: int, stop: int) -> Samples:
        parts = []
        begin = max(int(self.bounds.searchsorted(first, "right")) - 1, 0)
        for place in range(begin, min(int(self.bounds.searchsorted(stop)), len(self._rows))):
            base = int(self.bounds[place])
            rows = self._rows[place][max(first - base, 0) : stop - base]
            picked = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
            parts.append(self.segments[place].samples[picked])
        return Samples.concat(parts)

    def place_of(self, time: int) -> int:
        """Of the first event at or after this time."""
        for place, segment in enumerate(self.segments):
            if segment.end >= time:
                row, rows = int(segment.samples.time.searchsorted(time)), self._rows[place]
                if isinstance(rows, range):
                    return int(self.bounds[place]) + min(max(row - rows.start, 0), len(rows))
                return int(self.bounds[place] + rows.searchsorted(row))
        return len(self)

    def page(self, samples: Samples, with_times: bool = True) -> EventPage:
        """Reads these events' records."""
        snapshot, groups = self.snapshot, list(self.snapshot.details.fields(samples))
        switches = self._switches(samples, groups)
        # Where both tell of one switch, only the source of the states has its times.
        is_source = (samples.event >= 0) == snapshot.can.from_tracepoint
        is_source &= (samples.flags & Flag.UNTIMED == 0) & (samples.tid > IDLE)
        outs = np.flatnonzero(is_source & is_any(switches, Edge.OUTS) & with_times)
        times = np.full((3, len(samples)), -1)
        times[:, outs] = self._switch_times(samples.tid[outs], samples.time[outs])
        return EventPage(
            samples=samples,
            comms=Label(*comm_names(snapshot, snapshot.contexts_at(samples.tid, samples.time))),
            names=Label.by_example(samples.event, lambda row: self._name(samples.event[row])),
            switches=Label([SWITCH_WORDS.get(edge, "") for edge in range(Edge.COUNT)], switches),
            groups=groups,
            wait=times[0],
            delay=times[1],
            run=times[2],
        )

    def _name(self, event: int) -> str:
        if event >= 0:
            return self.snapshot.recording.events[event].name
        return self.snapshot.details.record_name(int(event))

    def _switches(self, samples: Samples, groups: list[FieldGroup]) -> Column:
        """Each event's edge, or NONE."""
        edges = np.full(len(samples), Edge.NONE)
        for rows, fields, kind, remark, *_ in groups:
            if kind == Kind.SWITCH_IN:
                edges[rows] = Edge.IN
            elif kind == Kind.SWITCH_OUT:
                edges[rows] = RECORD_EDGES[self.snapshot.can.switch_bit][remark == Remark.FLAGGED]
            elif isinstance(states := fields.get("prev_state"), Label) and "next_pid" in fields:
                edges[rows] = np.array(list(map(_edge_of_state, states.values)))[states.places]
        edges[(samples.tid == IDLE) & is_any(edges, Edge.LIVING_OUTS)] = Edge.OUT
        return edges

    def _switch_times(self, threads: Column, times: Column) -> Column:
        """Rows for the wait, the delay and the run before these switch-outs; -1 where unknown."""
        find = partial(intervals_at, self.snapshot, threads)
        run = find(times - 1)
        last = find(np.where(run.state == State.RUNNING, run.start - 1, -1))
        is_known, was_woken = State.is_off_cpu(last.state), last.edge == Edge.WAKE
        sleep = find(np.where(is_known & was_woken, last.start - 1, -1))
        has_sleep = is_any(sleep.state, State.ASLEEP)
        wait = run.start - np.where(has_sleep, sleep.start, last.start)
        return np.stack(
            [
                np.where(is_known & (has_sleep | ~was_woken), wait, -1),
                np.where(State.is_runnable(last.state), last.length, -1),
                np.where(run.state == State.RUNNING, run.length, -1),
            ]
        )


def _edge_of_state(letters: str) -> int:
    if set(letters) & set("XZx"):
        return Edge.DEATH
    return Edge.PREEMPT if letters.startswith("R") else Edge.SLEEP
