"""Divides a thread's time along its wakers. Each moment falls to one thread in one state."""

import heapq
from collections.abc import Iterator
from dataclasses import field, replace
from functools import cached_property
from itertools import count

import numpy as np

from perf_parsers.columns import Column, distinct, overlaps, split_by
from perf_parsers.model.events import NO_STACK, NO_TASK
from perf_parsers.quick_start import record
from perf_tui.analysis.diagnosis.meanings import (
    STOPS,
    UNSTACKED_SLEEP,
    Meanings,
    Role,
    Site,
    Source,
)
from perf_tui.analysis.diagnosis.retries import with_retries
from perf_tui.analysis.diagnosis.waits import ReadWaits, read_waits, waits_among
from perf_tui.analysis.profile.sampling import unseen_runs
from perf_tui.analysis.sched.history import History, Interval, interval_at, pieces
from perf_tui.index.segment import Intervals
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State

_MOST_SLEEPS_OPENED = 1000
_NOTED_PERCENT = 5
# Whoever ends one of these only reports that it is over.
_NOT_THE_WAKERS_DOING = {Role.DISK, Role.MEMORY, *STOPS}
UNKNOWN_TIME = "the recording does not tell what happened in some of it, or events were lost"
NO_WAKER = "the wake-up, or who made it, was not recorded"


@record
class Hop:
    """One thread's time in one state, at one site, during one sleep of the thread before it."""

    parent: "Hop | None"
    interval: Interval  # the one with the most time on the path
    pieces: Intervals  # cut to the parent's extent
    site_number: int
    site: Site
    waker: int | None = None  # of a sleep; for a series of retries, of the last
    source: Source = Source.UNKNOWN
    sleeps: int = 0
    timeouts: int = 0  # how many of these sleeps were retried
    is_before_first: bool = False  # before the thread's birth, or its first recorded event
    subject: str = ""  # the lock, file or socket that it waits for, once that has been looked up
    children: list["Hop"] = field(default_factory=list)

    @property
    def thread(self) -> int:
        return self.interval.thread

    @cached_property
    def extent(self) -> int:
        return int(self.pieces.length.sum())

    @cached_property
    def span(self) -> tuple[int, int]:
        return int(self.pieces.start[0]), int(self.pieces.start[-1] + self.pieces.length[-1])

    @property
    def woken_at(self) -> int:
        """Of a sleep. The longest of some tries may have ended by a timeout."""
        return self.span[1] if self.timeouts else min(self.interval.end, self.span[1])

    @property
    def time(self) -> int:
        """0 for a sleep that only passes the blame on to its waker."""
        return 0 if self.children else self.extent

    def chain(self) -> list["Hop"]:
        """From the stalled thread to this hop."""
        hops = [self]
        while parent := hops[-1].parent:
            hops.append(parent)
        return hops[::-1]


@record
class Path:
    thread: int
    start: int
    end: int
    hops: list[Hop] = field(default_factory=list)  # each sleep is followed by what it passes on
    note: str = ""  # what the recording leaves open

    def percent(self, time: int) -> float:
        return 100 * time / max(self.end - self.start, 1)

    def shares(self) -> list[tuple[int, int]]:
        """Every thread on the path with its time, greatest first."""
        times: dict[int, int] = {self.thread: 0}
        for hop in self.hops:
            times[hop.thread] = times.get(hop.thread, 0) + hop.time
        return sorted(times.items(), key=lambda share: -share[1])


def critical_path(
    snapshot: Snapshot, meanings: Meanings, thread: int, start: int, end: int, least: int = 0
) -> Path:
    """A sleep that has less than `least` of the time is not opened, and falls to the sleeper."""
    path, history = Path(thread, start, end), History(snapshot, rows_around=1)
    whole = Intervals.build(1, start=start, length=end - start)
    roots = _hops(snapshot, meanings, thread, whole, None)
    # The longest first, so that the limit costs only the least of them.
    order, waiting, fresh = count(), list[tuple[int, int, Hop]](), roots
    for _ in range(_MOST_SLEEPS_OPENED):
        for hop in filter(_leads_on, fresh):
            heapq.heappush(waiting, (-hop.extent, next(order), hop))
        if not waiting or -waiting[0][0] < least:
            break
        hop, fresh = heapq.heappop(waiting)[2], []
        assert hop.waker is not None
        if doubt := _doubt(history, hop, hop.waker):
            path.note = path.note or doubt * (path.percent(hop.extent) >= _NOTED_PERCENT)
        else:
            hop.children = fresh = _hops(snapshot, meanings, hop.waker, hop.pieces, hop)
    else:
        path.note = f"only the longest {_MOST_SLEEPS_OPENED} sleeps on it were followed"
    path.hops = list(_depth_first(roots))
    for hop in sorted(path.hops, key=lambda hop: -hop.time):
        if not path.note and path.percent(hop.time) >= _NOTED_PERCENT:
            if hop.interval.state == State.UNKNOWN:
                path.note = UNKNOWN_TIME
            elif hop.waker == NO_TASK and not hop.interval.is_open:
                path.note = NO_WAKER
    return path


def _leads_on(hop: Hop) -> bool:
    is_own_doing = hop.source not in (Source.THAW, Source.PROCESS_EXIT)
    return (hop.waker or 0) > IDLE and is_own_doing and hop.site.role not in _NOT_THE_WAKERS_DOING


def _doubt(history: History, hop: Hop, waker: int) -> str:
    there = history.at(waker, hop.interval.end - 1)
    is_absent = there and there.state not in (State.RUNNING, State.UNKNOWN) and not hop.timeouts
    if is_absent or any(each.thread == waker for each in hop.chain()):
        return "the wake-ups form a cycle or contradict the switches"
    snapshot = history.snapshot
    if not snapshot.can.whole_cpus and (there is None or not snapshot.is_traced[waker]):
        return "the waker's own scheduling was not recorded"
    return ""


def _depth_first(roots: list[Hop]) -> Iterator[Hop]:
    pending = roots[::-1]
    while pending:
        yield (hop := pending.pop())
        pending += hop.children[::-1]


def _hops(
    snapshot: Snapshot, meanings: Meanings, thread: int, windows: Intervals, parent: Hop | None
) -> list[Hop]:
    """The thread's time within these windows, greatest share first."""
    first, last = int(windows.start[0]), int(windows.end[-1])
    life, is_open, has_prelude = _life(snapshot, thread, first, last)
    threads = np.full(len(life), thread)
    if runs := unseen_runs(snapshot, threads, life.state, life.start, life.length):
        life = replace(life, state=life.state.copy())
        life.state[runs] = State.RUNNING
    unread, wait_rows = waits_among(life, threads, is_open)
    waits = with_retries(snapshot, meanings, read_waits(snapshot, meanings, unread))
    wait_of, sites = np.full(len(life), -1), np.full(len(life), UNSTACKED_SLEEP)
    wait_of[wait_rows], sites[wait_rows] = np.arange(len(waits)), waits.site
    enders = np.zeros(len(life), np.int64)
    enders[wait_rows] = waits.ender
    keys = (sites << 32 | enders + 2) * 8 + life.state
    keys[_throttles(snapshot, meanings, thread, life, sites)] += 1 << 62

    rows, starts, ends = overlaps(life.start, life.end, windows.start, windows.end)
    cut, hops = replace(life[rows], start=starts, length=ends - starts), []
    for _, places in split_by(keys[rows], np.arange(len(rows))) if len(rows) else ():
        row = int(rows[places[cut.length[places].argmax()]])
        interval = interval_at(life, row, thread, bool(is_open[row]))
        hop = Hop(parent, interval, cut[places], int(sites[row]), meanings.sites[sites[row]])
        hop.is_before_first = has_prelude and row == 0
        if interval.is_asleep:
            _add_ending(
                hop, waits[wait_of[distinct(rows[places])]], int(waits.source[wait_of[row]])
            )
        hops.append(hop)
    return sorted(hops, key=lambda hop: -hop.extent)


def _add_ending(hop: Hop, waits: ReadWaits, longests_source: int) -> None:
    hop.waker, hop.timeouts = int(waits.ender[0]), int((~waits.ends_series).sum())
    hop.sleeps = len(waits)
    hop.source = Source(int(waits.source[-1]) if hop.timeouts else longests_source)


def _throttles(
    snapshot: Snapshot, meanings: Meanings, thread: int, life: Intervals, sites: Column
) -> Column:
    """The preemptions whose stack shows a quota or sched_yield(). It fills in their `sites`."""
    rows = np.flatnonzero((life.state == State.PREEMPTED) & (life.stack != NO_STACK))
    if not len(rows):
        return rows
    found = meanings.sites_of(
        snapshot, np.full(len(rows), thread), life.start[rows], life.stack[rows]
    )
    roles = [meanings.sites[site].role for site in found.tolist()]
    is_telling = np.array([role in (Role.QUOTA, Role.SCHED_YIELD) for role in roles])
    sites[rows[is_telling]] = found[is_telling]
    return np.asarray(rows[is_telling])


def _life(snapshot: Snapshot, thread: int, first: int, last: int) -> tuple[Intervals, Column, bool]:
    """Intervals that cover this time; which are open; and whether the first was only inferred."""
    parts, is_open = [], []
    for segment, rows in pieces(snapshot, thread, first, last):
        own = segment.intervals[rows]
        begin, stop = own.start.searchsorted([first, last], "right").tolist()
        parts.append(own[max(begin - 1, 0) : stop + 1])  # with the wake-up of the last sleep
        is_open.append(np.full(len(parts[-1]), segment.is_open))
    life = Intervals.concat(parts)
    known_from = int(life.start[0]) if len(life) else last
    known_until = int(life.end[-1]) if len(life) else last
    if has_prelude := known_from > first:
        state = _state_before(snapshot, known_from, int(life.edge[0]) if len(life) else Edge.OUT)
        parts.insert(0, _filler(first, known_from, state))
        is_open.insert(0, np.zeros(1, bool))
    if known_until < last:
        parts.append(_filler(known_until, last, State.UNKNOWN))
        is_open.append(np.zeros(1, bool))
    return Intervals.concat(parts), np.concatenate([np.zeros(0, bool), *is_open]), has_prelude


def _state_before(snapshot: Snapshot, first_time: int, first_edge: int) -> int:
    """What a thread did before its first event. If nothing is missing, that event tells."""
    can = snapshot.can
    has_gaps = any(gap.since < first_time for gap in snapshot.gaps)
    if has_gaps or snapshot.is_trimmed or not can.whole_cpus or can.some_cpus_only:
        return State.UNKNOWN
    if first_edge == Edge.WAKE:
        return State.SLEEPING
    return State.UNKNOWN if first_edge in (Edge.IN, Edge.MIGRATED_IN) else State.RUNNING


def _filler(start: int, end: int, state: int) -> Intervals:
    return Intervals.build(1, start=start, length=end - start, state=state, edge=Edge.OUT)
