"""Follows a sleep back through its wakers. Each moment falls to one thread in one state."""

from dataclasses import dataclass, field

from perf_parsers.batch import INTERRUPT
from perf_tui.analysis.history import History, Interval
from perf_tui.index.states import IDLE, Edge, State

_MOST_STEPS = 4000


@dataclass
class Hop:
    """All of one thread's time in one state on the path."""

    interval: Interval  # the one with the most time on the path
    time: int = 0  # 0 for a sleep that only passes the blame on to its waker
    waker: int | None = None  # of a sleep
    longest: int = 0


@dataclass
class Path:
    hops: list[Hop] = field(default_factory=list)  # from the stalled thread backwards
    stretches: list[tuple[int, int, int]] = field(default_factory=list)  # thread, start, end
    note: str = ""  # why the path ends early


def critical_path(history: History, thread: int, start: int, end: int) -> Path:
    path, time, stalled = Path(), end, thread
    hops: dict[tuple[int, int, int | None], Hop] = {}

    def add(interval: Interval, waker: int | None = None, passes_on: bool = False) -> None:
        nonlocal time
        begin = max(interval.start, start)
        hop = hops.setdefault((interval.thread, interval.state, waker), Hop(interval, waker=waker))
        if time - begin > hop.longest:
            hop.interval, hop.longest = interval, time - begin
        if not passes_on:
            hop.time += time - begin
            path.stretches.append((interval.thread, begin, time))
            time = begin

    waker: int | None = None  # of the interval that was added last, if a wake-up began it
    for _ in range(_MOST_STEPS):
        if time <= start:
            break
        interval = history.at(thread, time - 1)
        if waker is not None and waker > IDLE:
            running = history.at(waker, time - 1)
            if waker == stalled or (
                running and running.state not in (State.RUNNING, State.UNKNOWN)
            ):
                path.note = "the wake-ups form a cycle or contradict the switches"
            elif running is None:
                path.note = "the waker's own scheduling was not recorded"
            if interval and interval.is_asleep:
                add(interval, waker, passes_on=not path.note)
            if path.note:
                break
            thread, waker = waker, None
        elif interval is None or interval.state == State.UNKNOWN:
            path.note = "the recording does not tell what happened before, or events were lost"
            break
        elif interval.is_asleep:
            add(interval, waker)
            if waker != INTERRUPT and not interval.is_open:
                path.note = "the wake-up, or who made it, was not recorded"
                break
            waker = None
        else:
            add(interval)
            waker = interval.peer if interval.edge == Edge.WAKE else None
    else:
        path.note = f"it has more than {_MOST_STEPS} steps"
    if time > start:
        add(Interval(thread, start, time, State.UNKNOWN, Edge.OUT, -1, -1, -1, -1, False))
    path.hops = list(hops.values())
    return path
