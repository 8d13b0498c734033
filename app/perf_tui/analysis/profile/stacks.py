"""Where time went, as weighted stacks of functions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from perf_parsers.columns import Column, Table, bounds_of, column, spans
from perf_parsers.interning import group_rows, scramble
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.events import NO_STACK
from perf_parsers.quick_start import frozen_record
from perf_tui.analysis.accumulate import accumulate
from perf_tui.analysis.profile.headline import Headline, Measure, OffCpu, sample_weights
from perf_tui.analysis.sched.totals import continues_absence, on_cpus, totals
from perf_tui.analysis.selection import Selection, listed_threads
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.symbolizer import Symbolizer

NO_SAMPLES = "[no samples]"
NO_STACK_RECORDED = "[no stack]"
OFF_CPU_SAMPLE = State.UNKNOWN  # such samples do not tell a sleep from a preemption


class Weights(Table):
    context: Column = column("i4")
    view: Column = column("i8")
    stack: Column = column("i4", NO_STACK)
    state: Column = column("u1", State.RUNNING)
    weight: Column = column("f8")
    samples: Column = column("i8")

    def merged(self, identities: Column | None = None) -> "Weights":
        """`identities` tell which stacks are alike, if their numbers do not."""
        stacks = self.stack if identities is None else identities
        groups, firsts = group_rows(self.context, self.view, stacks, self.state)
        return replace(self[firsts], **_sums(groups, self.weight, self.samples))


def _sums(groups: Column, weight: Column, samples: Column) -> dict[str, Column]:
    counts = np.bincount(groups, samples).astype(np.int64)
    return {"weight": np.bincount(groups, weight).astype(np.float64), "samples": counts}


@frozen_record
class Profile:
    """Distinct stacks, innermost frame first. Each has at least one frame."""

    total: int  # what shares are of
    symbolizer: Symbolizer
    names: list[str]
    comm: Column  # a place in `names`
    state: Column
    weight: Column
    samples: Column
    depths: Column
    functions: Column
    baseline: Column | None = None  # each stack's weight in older recordings

    @cached_property
    def bounds(self) -> Column:
        return bounds_of(self.depths)

    @cached_property
    def owners(self) -> Column:
        """The stack of each frame."""
        return np.repeat(np.arange(len(self.depths)), self.depths)

    @property
    def is_off_cpu(self) -> Column:
        return np.asarray(self.state != State.RUNNING)

    def without_inner(self, skips: Column) -> "Profile":
        """Drops so many frames from the inner end of each stack."""
        depths = self.depths - skips
        kept = spans(self.bounds[:-1] + skips, depths)
        return replace(self, depths=depths, functions=self.functions[kept])

    def where(self, wanted: Column) -> "Profile":
        columns = ("comm", "state", "weight", "samples", "depths")
        picked = {name: getattr(self, name)[wanted] for name in columns}
        picked["baseline"] = None if self.baseline is None else self.baseline[wanted]
        return replace(self, functions=self.functions[wanted[self.owners]], **picked)


def weigh(snapshot: Snapshot, selection: Selection, title: Headline) -> Weights:
    """The selected samples and absences, with running time shared among each thread's samples."""
    measure = title.measure
    part = partial(_segment_weights, snapshot, selection, measure)
    if selection.limits(snapshot) == (0, MAX_TIME):
        weights = accumulate(snapshot, "weights", (measure, selection.cpus), part, _merge)
    else:
        weights = _merge([part(segment) for segment in snapshot.segments])
    contexts = snapshot.tasks.contexts
    threads = np.array([*(context.thread for context in contexts), -1])[weights.context]
    wanted = selection.thread_mask(snapshot)[threads]
    if measure.off_cpu is OffCpu.NONE:
        return weights[wanted]
    if measure.off_cpu is OffCpu.SAMPLES:
        return weights[wanted & (threads != IDLE)]

    is_on = weights.state == State.RUNNING
    wanted &= (threads > IDLE) & (is_on | listed_threads(snapshot, selection)[threads])
    weights, threads, is_on = weights[wanted], threads[wanted], is_on[wanted]
    periods = np.bincount(threads, weights.weight * is_on, len(title.running))
    sampled = title.running * (periods > 0)
    if snapshot.recording.has_unsampled_spells and measure.event is not None:
        counts = np.bincount(threads, weights.samples * is_on, len(sampled))
        sampled = np.minimum(sampled, _time_sampled(snapshot, selection, measure, periods, counts))
    weights.weight[is_on] *= (sampled / periods.clip(1))[threads[is_on]]
    unsampled = np.flatnonzero(title.running > sampled)
    latest = np.array([snapshot.threads[thread].context for thread in unsampled.tolist()])
    rest = Weights.build(
        len(unsampled), context=latest, weight=(title.running - sampled)[unsampled]
    )
    return Weights.concat([weights, rest])


def _time_sampled(
    snapshot: Snapshot, selection: Selection, measure: Measure, periods: Column, counts: Column
) -> Column:
    """The most that each thread's samples can stand for, where their event was off at times."""
    event = snapshot.recording.events[measure.events[0]]
    if event.is_clock:
        return periods
    if event.frequency:
        return counts * 1e9 / event.frequency
    times = (each.samples.time[measure.has(each.samples)] for each in snapshot.segments)
    start = max(next((int(each[0]) for each in times if len(each)), 0), selection.start or 0)
    return totals(snapshot, replace(selection, start=start)).states[:, State.RUNNING]


def _merge(parts: Sequence[Weights]) -> Weights:
    """Each has been merged in itself."""
    whole = Weights.concat(parts)
    return whole if any(whole is part for part in parts) else whole.merged()


def _segment_weights(
    snapshot: Snapshot, selection: Selection, measure: Measure, segment: Segment
) -> Weights:
    def compute() -> Weights:
        parts = []
        if measure.off_cpu is not OffCpu.SWITCHES or measure.shares_running_time:
            rows, is_off, periods = sample_weights(snapshot, segment, selection, measure)
            samples = segment.samples
            weights = located(snapshot, samples.tid[rows], samples.time[rows], weight=periods)
            weights.stack[:], weights.samples[:] = samples.stack[rows], 1
            weights.state[is_off] = OFF_CPU_SAMPLE
            parts.append(weights)
        if measure.off_cpu is OffCpu.SWITCHES:
            rows, columns = _absences(segment, selection.limits(snapshot), selection.cpus)
            threads, times = segment.owners()[rows], segment.intervals.start[rows]
            parts.append(located(snapshot, threads, times, **columns))
        return Weights.concat(parts).merged()

    first, last = selection.limits(snapshot)
    if segment.end < first:
        return Weights.build()
    earliest = segment.memo("earliest", lambda: segment.intervals.start.min(initial=segment.begin))
    is_plain = measure.off_cpu is not OffCpu.SAMPLES and snapshot.recording.has_times
    if first and first < earliest and segment.end <= last and is_plain:
        return segment.memo("weights", compute, (measure, selection.cpus))
    return compute()


def _absences(
    segment: Segment, limits: tuple[int, int], cpus: tuple[int, ...]
) -> tuple[Column, dict[str, Column]]:
    """The rows that are off the CPU, each with the stack at which its thread left."""
    intervals, (first, last) = segment.intervals, limits
    start, end = intervals.start, intervals.end
    length = np.minimum(end, last) - np.maximum(start, first)
    wanted = State.is_off_cpu(intervals.state) & (start <= last) & ((length > 0) | (start > first))
    if cpus:
        wanted &= on_cpus(intervals, segment.is_open, cpus)
    rows = np.flatnonzero(wanted)
    continues = continues_absence(segment)[rows]
    own = np.where(intervals.edge[rows] == Edge.WAKE, NO_STACK, intervals.stack[rows])
    return rows, {
        "stack": np.where(continues, intervals.stack[rows - 1], own),
        "state": intervals.state[rows],
        "weight": length[rows],
        "samples": ~(continues & (start[rows] > first)),
    }


def profile(
    snapshot: Snapshot, selection: Selection, title: Headline, symbolizer: Symbolizer
) -> Profile:
    return symbolize(snapshot, weigh(snapshot, selection, title), title.total, symbolizer)


def located(snapshot: Snapshot, threads: Column, times: Column, **columns: Column | int) -> Weights:
    """Weights with the name and maps that each thread had at each time."""
    contexts = snapshot.contexts_at(threads, times)
    views = address_maps(snapshot).views(contexts, times)
    return Weights.build(len(times), context=contexts, view=views, **columns)


def symbolize(snapshot: Snapshot, weights: Weights, total: int, symbolizer: Symbolizer) -> Profile:
    if (views := symbolizer.coarsened(snapshot, weights.view)) is not weights.view:
        weights = replace(weights, view=views).merged()
    if (
        identities := symbolizer.identify(snapshot, weights.view, weights.stack)
    ) is not weights.stack:
        weights = weights.merged(identities)
    names, comms = comm_names(snapshot, weights.context)
    is_unsampled = (weights.state == State.RUNNING) & (weights.samples == 0)
    # Threads and forked workers share most stacks, so each is named only once.
    views = address_maps(snapshot).alike(weights.view)
    shared, examples = group_rows(views, weights.stack, is_unsampled)
    sites, depths = symbolizer.stacks(snapshot, views[examples], weights.stack[examples])

    empty = np.flatnonzero(depths == 0)
    fillers = [symbolizer.placeholder(name) for name in (NO_STACK_RECORDED, NO_SAMPLES)]
    filling = np.take(fillers, is_unsampled[examples[empty]])
    functions = np.insert(sites.function, bounds_of(depths)[empty], filling)
    depths[empty] = 1

    groups, firsts = group_rows(stack_hashes(functions, depths)[shared], comms, weights.state)
    starts, depths = bounds_of(depths)[shared[firsts]], depths[shared[firsts]]
    sums = _sums(groups, weights.weight, weights.samples)
    return Profile(
        total=total,
        symbolizer=symbolizer,
        names=names,
        comm=comms[firsts],
        state=weights.state[firsts],
        weight=sums["weight"],
        samples=sums["samples"],
        depths=depths,
        functions=functions[spans(starts, depths)],
    )


def stack_hashes(functions: Column, depths: Column) -> Column:
    """Many stacks of addresses are one stack of functions."""
    terms = scramble(functions.astype(np.int64) << 20 | spans(np.zeros_like(depths), depths))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    return np.asarray(np.diff(sums[bounds_of(depths)]))


def comm_names(snapshot: Snapshot, contexts: Column) -> tuple[list[str], Column]:
    """The distinct names that these contexts have, and each one's place among them."""
    used = np.flatnonzero(np.bincount(contexts + 1)) - 1
    places: dict[str, int] = {}
    place_of = np.zeros(len(snapshot.tasks.contexts) + 1, np.int64)
    for number in used.tolist():
        context = snapshot.tasks.contexts[number]
        name = context.comm if number >= 0 else ":-1"
        name = snapshot.threads[context.thread].name if name is None else name
        place_of[number] = places.setdefault(name, len(places))
    return list(places), place_of[contexts]
