"""The figures of the title: samples, and the off-CPU share with its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.details import Samples
from perf_parsers.model.events import Flag
from perf_parsers.quick_start import frozen_record
from perf_tui.analysis.accumulate import accumulate
from perf_tui.analysis.sched.totals import totals
from perf_tui.analysis.selection import Selection, listed_threads
from perf_tui.errors import UserError
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State, is_any


class OffCpu(Enum):
    """Where off-CPU rows come from."""

    NONE = 0
    SAMPLES = 1
    SWITCHES = 2


@dataclass(frozen=True)
class Measure:
    """What a profile weighs."""

    event: int | None
    off_cpu: OffCpu
    shares_running_time: bool = False  # whether the event's samples say where running time went
    events: tuple[int, ...] = ()  # the event on every PMU that counts

    def has(self, samples: Samples) -> Column:
        return is_any(samples.event, list(self.events))

    def weighs_time(self, snapshot: Snapshot) -> bool:
        """Else the weights are the periods of some other event."""
        event = None if self.event is None else snapshot.recording.events[self.event]
        is_timed = event is None or event.is_clock or event.is_off_cpu_time
        return is_timed or self.off_cpu is not OffCpu.NONE


def measure_of(snapshot: Snapshot, event_name: str | None, with_off_cpu: bool = True) -> Measure:
    events = snapshot.recording.events
    if event_name is None:
        sampled = [n for n, event in enumerate(events) if event.samples]
        plain = [n for n in sampled if not events[n].is_tracepoint]
        on_cpu = [n for n in plain if not events[n].is_off_cpu_time]
        number = next(iter(on_cpu + plain + sampled), None)
    else:
        number = _find_event(snapshot, event_name)
    event = None if number is None else events[number]
    group = () if number is None else snapshot.recording.on_every_pmu(number)
    if event and number is not None and event_name and event_name.startswith(_pmu_of(event.name)):
        group = (number,)
    measure = partial(Measure, number, events=group)
    is_in_ns = event and (event.is_clock or event.is_off_cpu_time)
    if with_off_cpu and is_in_ns and snapshot.can.off_cpu_samples:
        return measure(OffCpu.SAMPLES)
    if not with_off_cpu or not snapshot.can.states or (event and event.is_off_cpu_time):
        return measure(OffCpu.NONE)
    # A tracepoint fires at one place, however the thread spends its time.
    counts_occurrences = event is None or event.is_tracepoint or event.marks_switch_out
    if counts_occurrences and event_name is not None:
        return measure(OffCpu.NONE)
    return measure(OffCpu.SWITCHES, not counts_occurrences)


def _pmu_of(name: str) -> str:
    return name.partition("/")[0]


def measured_name(snapshot: Snapshot, measure: Measure) -> str | None:
    """One event on several PMUs goes by its name without them, as in cycles:P."""
    if measure.event is None:
        return None
    name = snapshot.recording.events[measure.event].name
    return _without_pmu(name) if len(measure.events) > 1 else name


def _without_pmu(name: str) -> str:
    return name.partition("/")[2].replace("/", ":").rstrip(":")


def _find_event(snapshot: Snapshot, wanted: str) -> int:
    names = [event.name for event in snapshot.recording.events]
    for number, name in enumerate(names):
        if name == wanted:
            return number
    for number, name in enumerate(names):
        parts = name.replace("/", ":").split(":")
        if wanted in (*parts, _without_pmu(name) or name) or name.startswith(wanted + "/"):
            return number
    raise UserError(f"There is no event {wanted!r}. This recording has: {', '.join(names)}")


def sample_weights(
    snapshot: Snapshot, segment: Segment, selection: Selection, measure: Measure
) -> tuple[Column, Column, Column]:
    """The measure's rows in the selected time and CPUs: which are off-CPU, and their periods."""
    samples = segment.samples
    is_off = samples.flags & Flag.OFF_CPU != 0
    wanted = measure.has(samples) & ~is_off
    is_its_own = (
        measure.event is not None and snapshot.recording.events[measure.event].is_off_cpu_time
    )
    if measure.off_cpu is not OffCpu.SAMPLES and not is_its_own:
        rows = selection.sample_rows(snapshot, segment, wanted)
        return rows, is_off.take(rows), samples.take("period", rows)
    rows = selection.sample_rows(snapshot, segment, wanted | is_off)
    periods = samples.period[rows]
    first, last = selection.limits(snapshot)
    if (first, last) != (0, MAX_TIME):  # an off-CPU sample is written as its absence ends
        anywhen = replace(selection, start=0, end=None) if selection.has_range else selection
        rows = np.union1d(rows, anywhen.sample_rows(snapshot, segment, is_off))
        ends, periods = samples.time[rows], samples.period[rows]
        inside = np.minimum(ends, last) - np.maximum(ends - periods, first)
        periods = np.where(is_off[rows], inside, periods)
        rows, periods = rows[periods > 0], periods[periods > 0]
    return rows, is_off[rows], periods


def _sample_totals(
    snapshot: Snapshot, selection: Selection, measure: Measure, segment: Segment
) -> Column:
    """By thread, with "no thread" first: on-CPU samples, off-CPU samples, and their periods."""

    def compute() -> Column:
        rows, is_off, periods = sample_weights(snapshot, segment, selection, measure)
        keys = (segment.samples.take("tid", rows).clip(-1) + 1) * 4 + is_off
        sums = np.bincount(keys, minlength=(int(keys.max(initial=0)) | 3) + 1)
        np.add.at(sums, keys + 2, periods)
        return sums.reshape(-1, 4)

    first, last = selection.limits(snapshot)
    if measure.off_cpu is not OffCpu.SAMPLES or (first, last) == (0, MAX_TIME):
        if segment.end < first or segment.begin > last:
            return np.zeros((0, 4), np.int64)
        if first < max(segment.begin, 1) and segment.end <= last:
            key = measure, selection.cpus, selection.has_range and not snapshot.recording.has_times
            return segment.memo("sample totals", compute, key)
    return compute()


def _add_up(parts: Sequence[Column]) -> Column:
    total = np.zeros((max(map(len, parts), default=0), 4), np.int64)
    for part in parts:
        total[: len(part)] += part
    return total


@frozen_record
class Headline:
    measure: Measure
    event_name: str | None
    on_samples: int
    off_samples: int
    on: int
    off: int
    off_cpu_percent: int | None
    off_by_state: Column | None  # of all six states, where the recording has them
    running: Column  # by thread: the time to share among its samples

    @property
    def total(self) -> int:
        return self.on + self.off


def headline(snapshot: Snapshot, selection: Selection, measure: Measure) -> Headline:
    count = len(snapshot.threads)
    part = partial(_sample_totals, snapshot, selection, measure)
    if selection.limits(snapshot) == (0, MAX_TIME):
        sums = accumulate(snapshot, "samples", (measure, selection.cpus), part, _add_up)
    else:
        sums = _add_up([part(segment) for segment in snapshot.segments])
    sums = np.roll(_add_up([sums, np.zeros((count + 1, 4), np.int64)])[: count + 1], -1, axis=0)
    selected = selection.thread_mask(snapshot)[:-1].copy()
    selected[IDLE] &= measure.off_cpu is OffCpu.NONE
    on_samples, off_samples, on, off = sums[selected].sum(axis=0).tolist()
    event = None if measure.event is None else snapshot.recording.events[measure.event]
    percent = None
    if measure.off_cpu is OffCpu.SAMPLES and event and event.is_clock and on + off:
        percent = 100 * off // (on + off)

    states, running = None, np.zeros(count, np.int64)
    if snapshot.can.states:
        every, listed = totals(snapshot, selection), listed_threads(snapshot, selection)
        states = every.states[listed].sum(axis=0)
        running = every.states[:, State.RUNNING] * listed
        if measure.shares_running_time and event and event.is_clock:
            # A thread that never switches has no known state, yet its samples are time on a CPU.
            unseen = selected[:count] & ~every.states[:, State.KNOWN].any(axis=1)
            running[unseen] = sums[:count][unseen, 2]
        busy, absent = int(running.sum()), int(states[State.OFF_CPU].sum())
        if measure.off_cpu is OffCpu.SWITCHES:
            on, off, off_samples = busy, absent, int(every.absences[listed].sum())
        if percent is None and _tells_off_cpu(snapshot, states) and busy + absent:
            percent = 100 * absent // (busy + absent)
    name = measured_name(snapshot, measure)
    return Headline(measure, name, on_samples, off_samples, on, off, percent, states, running)


def _tells_off_cpu(snapshot: Snapshot, states: Column) -> bool:
    """Where all time off the CPU is of unknown state, 0% would be a lie."""
    return snapshot.can.tells_kinds and bool(
        states[State.OFF_CPU].any() or not states[State.UNKNOWN]
    )
