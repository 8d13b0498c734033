"""The code behind one interval, or one thread's stretch on a CPU."""

import numpy as np

from perf_parsers.abi import Record
from perf_parsers.batch import NO_STACK, Samples
from perf_tui.analysis.headline import measure_of
from perf_tui.analysis.history import History, Interval
from perf_tui.analysis.profile import Profile, Weights, located, symbolize
from perf_tui.analysis.wait_reasons import WaitSites, own_functions, without_plumbing
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State
from perf_tui.symbols.symbolizer import Function, Symbolizer

_MOST_SAMPLES = 2000


class Code:
    def __init__(self, snapshot: Snapshot, symbolizer: Symbolizer) -> None:
        self._snapshot, self._symbolizer = snapshot, symbolizer

    def wait_site(self, interval: Interval) -> str | None:
        """As in "futex in store_put"; None without a stack."""
        profile = self._switch_out(interval)
        return WaitSites(profile).labels()[0] if profile else None

    def switch_out_stack(self, interval: Interval, with_plumbing: bool = False) -> list[Function]:
        return self._frames(self._switch_out(interval), with_plumbing)

    def waker_stack(self, woken: Interval, with_plumbing: bool = False) -> list[Function]:
        """An interrupt's stack ends in a bystander's frames, so only the kernel's are given."""
        if woken.edge != Edge.WAKE:
            return []
        profile = self._one_stack(max(woken.peer, IDLE), woken.start, woken.stack, State.WOKEN)
        frames = self._frames(profile, with_plumbing)
        return frames if woken.peer > IDLE else [f for f in frames if f.binary.is_kernel]

    def functions_run(self, thread: int, start: int, end: int) -> list[tuple[str, float]]:
        """The thread's functions in this time, by percent of its samples, greatest first."""
        snapshot, samples = self._snapshot, self._samples(thread, start, end)
        samples = samples[:: len(samples) // _MOST_SAMPLES + 1]
        weights = located(
            snapshot,
            samples.tid,
            samples.time,
            stack=samples.stack,
            weight=samples.period,
            samples=1,
        )
        profile = self._profile(weights.merged())
        shares: dict[str, float] = {}
        total = max(profile.weight.sum(), 1)
        for number, weight in zip(own_functions(profile), profile.weight.tolist(), strict=True):
            function = self._symbolizer.functions[number]
            name = function.name if function.is_named else function.binary.name
            shares[name] = shares.get(name, 0) + 100 * weight / total
        return sorted(shares.items(), key=lambda share: -share[1])

    def time_sampled(self, thread: int, start: int, end: int) -> int | None:
        """The running time that clock samples vouch for; None unless all of it was sampled."""
        snapshot, number = self._snapshot, measure_of(self._snapshot, None).event
        if number is None or not snapshot.can.whole_cpus or snapshot.recording.lost_events:
            return None
        attr, records = snapshot.recording.events[number].attr, snapshot.recording.records
        is_partial = attr.flags & {"exclude_user", "exclude_kernel"} or records[Record.THROTTLE]
        is_rare = (
            attr.sample_period < 200 if "freq" in attr.flags else attr.sample_period > 5_000_000
        )
        if not attr.is_clock or is_partial or is_rare:
            return None
        return int(self._samples(thread, start, end).period.sum())

    def _samples(self, thread: int, start: int, end: int) -> Samples:
        snapshot = self._snapshot
        measure = measure_of(snapshot, None)
        event = None if measure.event is None else snapshot.recording.events[measure.event]
        if event is None or event.attr.is_tracepoint or event.marks_switch_out:
            return Samples.build()
        parts = []
        for segment in snapshot.segments_during(start, end):
            near = segment.samples[slice(*segment.samples.time.searchsorted([start, end]))]
            parts.append(
                near[(near.tid == thread) & (near.event == measure.event) & (near.flags == 0)]
            )
        return Samples.concat(parts)

    def _switch_out(self, interval: Interval) -> Profile | None:
        if interval.edge == Edge.WAKE:
            interval = History(self._snapshot).absence(interval.thread, interval.start)[0]
        if not Edge.PREEMPT <= interval.edge <= Edge.OUT:
            return None
        return self._one_stack(interval.thread, interval.start, interval.stack, interval.state)

    def _one_stack(self, thread: int, time: int, stack: int, state: int) -> Profile | None:
        if stack == NO_STACK:
            return None
        threads, times = np.array([thread]), np.array([time])
        return self._profile(located(self._snapshot, threads, times, stack=stack, state=state))

    def _profile(self, weights: Weights) -> Profile:
        return symbolize(self._snapshot, weights, 0, self._symbolizer)

    def _frames(self, profile: Profile | None, with_plumbing: bool) -> list[Function]:
        if profile is None:
            return []
        shown = profile if with_plumbing else without_plumbing(profile)
        return [self._symbolizer.functions[number] for number in shown.functions]
