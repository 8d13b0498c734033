"""Why a thread was off the CPU: who held its CPU, or whom it was waiting for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from perf_tui.analysis.code import Code
from perf_tui.analysis.critical_path import Hop, Path, critical_path
from perf_tui.analysis.history import History, Interval, TimeAway
from perf_tui.analysis.occupancy import UNKNOWN_PRIORITY, Stretches, queued, time_held, went_idle
from perf_tui.index.segment import Intervals
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State
from perf_tui.symbols.symbolizer import Symbolizer

_CULPRITS_WITH_CODE = 5
_HOPS_WITH_CODE = 12
_MOST_QUEUES = 64
_ENQUEUE_NS = 1_000_000
_LEAST_PAUSE_NS = 30_000_000
_MOSTLY_IDLE = 0.5


class Culprit(NamedTuple):
    thread: int  # IDLE where the CPU idled; negative where the recording does not tell
    time: int
    priority: int | None  # the kernel's, less 100
    functions: list[tuple[str, float]]


@dataclass
class Delay:
    interval: Interval
    cpus: list[int] = field(default_factory=list)  # on which it was queued, in turn
    is_guess: bool = False
    went_idle: bool = False  # its CPU chose idling over it, so it was not allowed to run
    unsampled: int = 0  # the time, of the top culprit's, for which due clock samples are missing
    culprits: list[Culprit] = field(default_factory=list)
    idle_cpus: list[tuple[int, int]] = field(default_factory=list)  # others, with their idle time


@dataclass
class Explanation(TimeAway):
    delay: Delay | None
    path: Path
    sites: dict[Interval, str]  # the wait reasons that stacks give
    # Where the path's longest hop is another thread's wait for a CPU, or its running.
    cause_delay: Delay | None = None
    cause_functions: list[tuple[str, float]] = field(default_factory=list)

    @property
    def cause(self) -> Hop | None:
        return max(self.path.hops, key=lambda hop: hop.time, default=None)

    def percent(self, time: int) -> float:
        return 100 * time / max(self.length, 1)

    def path_shares(self) -> list[tuple[int, int]]:
        """Every thread on the chain with its time, greatest first."""
        times: dict[int, int] = {self.thread: 0}
        for hop in self.path.hops:
            times[hop.interval.thread] = times.get(hop.interval.thread, 0) + hop.time
        return sorted(times.items(), key=lambda share: -share[1])


def explain(snapshot: Snapshot, symbolizer: Symbolizer, absence: list[Interval]) -> Explanation:
    """`absence` is a sleep, a wait for the CPU, or one after the other."""
    code, last = Code(snapshot, symbolizer), absence[-1]
    path = critical_path(History(snapshot), last.thread, absence[0].start, last.end)
    waits = [hop.interval for hop in path.hops if hop.interval.state != State.RUNNING]
    sites = {each: code.wait_site(each) for each in {*absence, *waits[:_HOPS_WITH_CODE]}}
    delay = _explain_delay(snapshot, code, last) if last.is_runnable else None
    found = Explanation(absence, delay, path, {each: site for each, site in sites.items() if site})
    if (cause := found.cause) and cause.interval != last:
        interval = cause.interval
        if interval.is_runnable:
            found.cause_delay = _explain_delay(snapshot, code, interval)
        elif interval.state == State.RUNNING:
            own = [(a, b) for thread, a, b in path.stretches if thread == interval.thread]
            found.cause_functions = code.functions_run(interval.thread, own[-1][0], own[0][1])
    return found


def _explain_delay(snapshot: Snapshot, code: Code, wait: Interval) -> Delay:
    row = Intervals.build(
        1, start=wait.start, length=wait.length, cpu=wait.cpu, end_cpu=wait.end_cpu
    )
    queues = queued(snapshot, np.array([wait.thread]), row, np.array([wait.is_open]))
    queues = queues[queues.cpu >= 0]
    delay = Delay(wait, queues.cpu.tolist())
    if not len(queues):
        return delay
    delay.is_guess = not snapshot.can.migrations and not wait.is_open and wait.cpu != wait.end_cpu

    own, others = [], []
    longest = np.argsort(-queues.length)[:_MOST_QUEUES]
    for cpu, start, length in zip(
        queues.cpu[longest], queues.start[longest], queues.length[longest], strict=True
    ):
        held = time_held(snapshot, int(start), int(start + length))
        own.append(held[held.cpu == cpu])
        # A wake-up takes a moment to put the thread in the queue.
        since = max(int(start), wait.start + _ENQUEUE_NS * (wait.state == State.WOKEN))
        if not delay.is_guess and wait.length > _ENQUEUE_NS and (own[-1].thread == IDLE).any():
            delay.went_idle |= went_idle(
                snapshot, int(cpu), since, int(start + length) - _ENQUEUE_NS
            )
        others.append(held[(held.cpu != cpu) & (held.thread == IDLE)])
    holders = Stretches.concat(own)
    holders = holders[holders.thread != wait.thread]  # switch records lag the switch a little
    holders.cpu[:] = 0
    holders = holders.summed()
    for place, n in enumerate(np.argsort(-holders.length, kind="stable").tolist()):
        thread, priority = int(holders.thread[n]), int(holders.priority[n])
        has_code = thread > IDLE and place < _CULPRITS_WITH_CODE
        delay.culprits.append(
            Culprit(
                thread,
                int(holders.length[n]),
                None if priority == UNKNOWN_PRIORITY or thread <= IDLE else priority,
                code.functions_run(thread, wait.start, wait.end) if has_code else [],
            )
        )
    for top in [each for each in delay.culprits[:1] if each.thread > IDLE]:
        sampled = code.time_sampled(top.thread, wait.start, wait.end)
        if sampled is not None and top.time - sampled > max(top.time // 2, _LEAST_PAUSE_NS):
            delay.unsampled = top.time - sampled
    idle = Stretches.concat(others).summed()
    idle = idle[idle.length >= wait.length * _MOSTLY_IDLE]
    delay.idle_cpus = sorted(zip(idle.cpu.tolist(), idle.length.tolist(), strict=True))
    return delay
