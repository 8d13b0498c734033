"""Random schedules, and the state rules applied to them one event at a time."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from writer import Writer

TRACEPOINTS = ("sched_switch", "sched_waking", "sched_wakeup_new", "sched_migrate_task")


class Happening(NamedTuple):
    time: int
    cpu: int
    kind: str  # "switch", "wake", "migrate" or "fork"
    running: int
    other: int
    state: str = ""
    target: int = 0


def simulate(seed, steps=400, threads=6, cpus=3, early_wakeups=True):
    """A schedule that a kernel could have made, with ties, migrations, exits and reused tids."""
    rng, time, events = random.Random(seed), 1_000_000_000, []
    on_cpu, last_cpu = [0] * cpus, {tid: rng.randrange(cpus) for tid in range(1, threads + 1)}
    asleep, runnable, dead, woken_early = set(last_cpu), set(), set(), set()
    for _ in range(steps):
        time += rng.choice((0, 1, 700, 90_000, 4_000_000))
        cpu, dice = rng.randrange(cpus), rng.random()
        current = on_cpu[cpu]
        if dice < 0.03 and dead and current:
            tid, time = dead.pop(), time + 1
            events.append(Happening(time, cpu, "fork", current, tid, target=cpu))
            runnable.add(tid)
            last_cpu[tid] = cpu
        elif dice < 0.4 and asleep:
            tid = rng.choice(sorted(asleep))
            events.append(Happening(time, cpu, "wake", current, tid, target=last_cpu[tid]))
            asleep.remove(tid)
            runnable.add(tid)
        elif dice < 0.45 and early_wakeups and (tid := rng.choice(on_cpu)):
            events.append(Happening(time, cpu, "wake", current, tid, target=last_cpu[tid]))
            woken_early.add(tid)
        elif current or runnable:
            local = [tid for tid in sorted(runnable) if last_cpu[tid] == cpu]
            entering = rng.choice(local or sorted(runnable) or [0])
            states = (
                ["S"] * 6 + ["D", "I"] + ["R", "R+"] * 3 * bool(entering) + ["X"] * (dice > 0.9)
            )
            state = rng.choice(states) if current else "R"
            if entering and last_cpu[entering] != cpu:
                events.append(
                    Happening(time, cpu, "migrate", current, entering, target=last_cpu[entering])
                )
            events.append(Happening(time, cpu, "switch", current, entering, state))
            runnable.discard(entering)
            on_cpu[cpu], last_cpu[entering] = entering, cpu
            if current:
                stays = state.startswith("R") or (current in woken_early and rng.random() < 0.5)
                (dead if state == "X" else runnable if stays else asleep).add(current)
                woken_early.discard(current)
    return events


def write(events, lose=(), **options):
    """In rounds, one CPU after another, as perf writes. `lose` has (cpu, start, end) stretches."""
    writer, pending = Writer(TRACEPOINTS, **options), list(lose)
    events = [event for event in events if event.cpu in writer.recorded_cpus]
    for tid in range(1, 7):
        writer.comm(tid, f"thread-{tid}")
    rounds = defaultdict(list)
    for event in events:
        rounds[event.time // 30_000_000].append(event)
    for batch in rounds.values():
        # Only the file's order tells which of two events with one time came first.
        is_tied = len({event.time for event in batch}) < len(batch)
        for time, cpu, kind, running, other, state, target in sorted(
            batch, key=lambda e: 0 if is_tied else e.cpu
        ):
            if any(cpu == lossy and start <= time < end for lossy, start, end in lose):
                continue
            for gap in [gap for gap in pending if gap[0] == cpu and gap[2] <= time]:
                writer.lost(time + 1, cpu)  # the kernel stamps it just after the event that follows
                pending.remove(gap)
            if kind == "switch":
                writer.switch(time, cpu, running, state, other)
            elif kind == "migrate":
                writer.migrate(time, other, target, cpu)
            elif kind == "wake":
                writer.wake(time, cpu, running, other, target)
            else:
                writer.fork(time, running, other)
                writer.wake(time, cpu, running, other, target, name="sched_wakeup_new")
        writer.round()
    for cpu, _, _ in pending:
        writer.lost(events[-1].time + 1, cpu)
    writer.round()  # which finds every buffer empty, and so vouches for the one before
    return writer


@dataclass
class Life:
    tid: int
    intervals: list = field(default_factory=list)  # state, start, end
    delays: list = field(default_factory=list)  # start, end
    yields: int = 0
    preempts: int = 0
    switches: int = 0
    migrations: int = 0
    cpu: int = -1
    state: str | None = None
    since: int = 0
    was_woken_early: bool = False

    def enter(self, state, time):
        if self.state:
            self.intervals.append((self.state, self.since, time))
        self.state, self.since = state, time


def reference(events):
    """Each thread's life, for a whole recording of whole CPUs."""
    lives, current = [], {}

    def life(tid):
        if tid not in current:
            current[tid] = Life(tid)
            lives.append(current[tid])
        return current[tid]

    for time, cpu, kind, running, other, state, _ in events:
        if kind == "migrate":
            continue
        if kind != "switch":
            woken = life(other)
            if woken.state in (None, "sleeping", "blocked"):
                woken.enter("woken", time)
                woken.was_woken_early = False
            elif woken.state == "running":
                woken.was_woken_early = True
            continue
        if running:
            leaving, is_preempt = life(running), state.startswith("R")
            leaving.switches += 1
            leaving.preempts += is_preempt
            leaving.yields += not is_preempt and state != "X"
            leaving.was_woken_early &= not is_preempt
            leaving.enter(
                {"X": None, "D": "blocked"}.get(state, "preempted" if is_preempt else "sleeping"),
                time,
            )
            if state == "X":
                del current[running]
        if other:
            entering = life(other)
            if entering.was_woken_early:
                entering.state, entering.was_woken_early = "woken", False
            if entering.state in ("woken", "preempted"):
                entering.delays.append((entering.since, time))
            entering.migrations += entering.cpu not in (-1, cpu)
            entering.cpu = cpu
            entering.enter("running", time)
    for each in current.values():
        each.enter(None, events[-1].time)
    return lives
