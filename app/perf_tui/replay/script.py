"""What each task has to do, step by step.

A wake-up becomes a link only if its waker was running then, and had been since an earlier moment.
So every link leads back in time, and no recording, however partial, can make a cycle of them.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from perf_tui.analysis.sched.history import Interval, intervals_in, pieces
from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.analysis.sched.occupancy import UNKNOWN_PRIORITY, Stretches, runs_during
from perf_tui.analysis.selection import Selection
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import Edge, State

MAX_TASKS = 512
MAX_SWITCHES = 2_000_000


class Action(Enum):
    RUN = "until the task has had `amount` ns of CPU time in all"
    SLEEP = "for `amount` ns"
    WAKE = "task `other`"
    AWAIT = "the wake-up number `amount` that task `other` makes"
    PRIORITY = "becomes `amount`: the kernel's, less 100"


class Step(NamedTuple):
    action: Action
    amount: int = 0
    other: int = 0


@dataclass
class Script:
    tid: int
    comm: str
    cpus: set[int] = field(default_factory=set)
    cpu_time: int = 0
    steps: list[Step] = field(default_factory=list)


def scripts_of(snapshot: Snapshot, selection: Selection) -> list[Script]:
    table = LatencyTable(snapshot, selection)
    ran = table.states[:, State.RUNNING] > 0
    threads, switches = table.thread[ran].tolist(), int(table.switches[ran].sum())
    for count, limit, what in (
        (len(threads), MAX_TASKS, "threads"),
        (switches, MAX_SWITCHES, "switches"),
    ):
        if count > limit:
            raise UserError(
                f"Replaying {count} {what} would pass the limit of {limit}. "
                "Select fewer with --pid, --comm or --time."
            )
    first, last = selection.span(snapshot)
    lives = [_life(snapshot, thread, first, last) for thread in threads]
    task_of = {thread: task for task, thread in enumerate(threads)}
    runs = [[each for each in life if each.state == State.RUNNING] for life in lives]

    wakeups: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by waker: time and woken task
    for task, life in enumerate(lives):
        for interval in life:
            if interval.edge == Edge.WAKE and (waker := task_of.get(interval.peer, task)) != task:
                place = bisect_left(runs[waker], interval.start, key=lambda run: run.end)
                if place < len(runs[waker]) and runs[waker][place].start < interval.start:
                    wakeups[waker].append((interval.start, task))
    links = {
        wakeup: Step(Action.AWAIT, number, waker)
        for waker, own in wakeups.items()
        for number, wakeup in enumerate(sorted(own), 1)
    }
    held = Stretches.concat(list(runs_during(snapshot, first, last)))
    held = held[np.isin(held.thread, threads) & (held.priority != UNKNOWN_PRIORITY)]
    priorities = dict(
        zip(
            zip(held.thread.tolist(), (held.start + held.length).tolist(), strict=True),
            held.priority.tolist(),
            strict=True,
        )
    )

    scripts = []
    for task, (thread, life) in enumerate(zip(threads, lives, strict=True)):
        script = Script(snapshot.threads[thread].tid, snapshot.threads[thread].name)
        _write_steps(
            script, task, life, first, sorted(wakeups[task], reverse=True), links, priorities
        )
        scripts.append(script)
    return scripts


def _life(snapshot: Snapshot, thread: int, first: int, last: int) -> list[Interval]:
    """Up to its last run: a replay need not sit out a final sleep."""
    life = [
        interval._replace(start=max(interval.start, first), end=min(interval.end, last))
        for segment, rows in pieces(snapshot, thread, first, last)
        for interval in intervals_in(segment, thread, rows)
        if interval.end > first and interval.start < last
    ]
    while life and life[-1].state != State.RUNNING:
        life.pop()
    return life


def _write_steps(
    script: Script,
    task: int,
    life: list[Interval],
    origin: int,
    wakeups: list[tuple[int, int]],
    links: dict[tuple[int, int], Step],
    priorities: dict[tuple[int, int], int],
) -> None:
    steps, asleep, priority = script.steps, life[0].start - origin if life else 0, None
    leaving = 0  # the place after its last run
    for interval in life:
        if interval.edge == Edge.WAKE and (link := links.get((interval.start, task))):
            steps.append(link)
            asleep = 0
        if interval.is_runnable:  # the wait for a CPU is the scheduler's to decide
            continue
        if interval.state != State.RUNNING:
            asleep += interval.length
            continue
        if asleep:
            steps.append(Step(Action.SLEEP, asleep))
            asleep = 0
        if (wanted := priorities.get((interval.thread, interval.end), priority)) != priority:
            priority = wanted
            # Its priority decides how soon it gets a CPU, so it has to have it when it wakes.
            steps.insert(leaving, Step(Action.PRIORITY, wanted or 0))
        script.cpus.update({interval.cpu} - {-1})
        while wakeups and wakeups[-1][0] <= interval.end:
            time, woken = wakeups.pop()
            steps += [
                Step(Action.RUN, script.cpu_time + time - interval.start),
                Step(Action.WAKE, 0, woken),
            ]
        script.cpu_time += interval.length
        steps.append(Step(Action.RUN, script.cpu_time))
        leaving = len(steps)
