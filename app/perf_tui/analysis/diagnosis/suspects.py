"""The stretches of time that may be stalls, before anyone has followed their paths."""

from enum import IntEnum, auto

import numpy as np

from perf_parsers.columns import Column, Table, column
from perf_parsers.model.events import NO_TASK
from perf_tui.analysis.accumulate import at_once
from perf_tui.analysis.diagnosis.meanings import LOCKS, STOPS, Meanings, Source
from perf_tui.analysis.diagnosis.rhythm import LEAST_RESTS, Rhythm, Steps, quantiles
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State
from perf_tui.index.timed_lookup import TimedLookup

_ODD_WAIT_FACTOR = 5  # times what nine in ten of its waits there stay within
_LEAST_FOR_SINGULAR = 20
_THAWING_NS = 10_000_000
_LEAST_REPLY_NS = 100_000_000
_SOCKETS = [Source.LOOPBACK, Source.LIKELY_LOOPBACK, Source.UNIX_SOCKET]


class Kind(IntEnum):
    STEP = auto()  # far longer than the thread's usual ones
    LAST_STEP = auto()  # the same, and not over
    DELAY = auto()
    HELD_UP = auto()  # a block, a stop or a lock wait that no usual step accounts for
    PAUSE = auto()
    ANY_STEP = auto()  # that the user asked about
    # These may be idleness.
    ROUND = auto()  # a slow step, if waits at a lesser rest count as part of it
    ODD_WAIT = auto()  # far longer than the thread's others at that site
    SINGULAR_WAIT = auto()  # the same, where the others are many and all short
    REPLY = auto()  # a wait on a socket, in a thread with no rhythm to go by


MAY_BE_IDLE = [Kind.ROUND, Kind.ODD_WAIT, Kind.SINGULAR_WAIT, Kind.REPLY]


class Suspects(Table):
    thread: Column = column("i4")
    start: Column = column("i8")
    end: Column = column("i8")
    kind: Column = column("u1")
    usual: Column = column("i8", -1)

    def longest(self, count: int) -> Column:
        """A mask of so many: half are the longest of all, and the rest their threads' longest.

        So one thread's many cannot use up the time that there is for examining them.
        """
        chosen, length = np.full(len(self), len(self) <= count), self.end - self.start
        if len(self) > count:
            peaks = np.zeros(int(self.thread.max()) + 1, np.int64)
            np.maximum.at(peaks, self.thread, length)
            longest = np.argpartition(-length, count)[:count]
            longest = longest[np.argsort(-length[longest])]
            own = np.flatnonzero(length == peaks[self.thread])
            order = [longest[: count // 2], own[np.argsort(-length[own])], longest]
            chosen[list(dict.fromkeys(np.concatenate(order).tolist()))[:count]] = True
        return chosen


def suspects(
    snapshot: Snapshot, meanings: Meanings, rhythm: Rhythm, listed: Column, least: int
) -> Suspects:
    steps, rounds = (
        each[each.is_slow & (each.end - each.start >= least)]
        for each in (rhythm.steps, rhythm.rounds)
    )
    others = Suspects.concat(
        at_once(
            lambda: snapshot.memo(("long delays", least), lambda: _delays(snapshot, least)),
            lambda: _long_waits(snapshot, meanings, rhythm, least),
            len(rhythm.waits),
        )
    )
    others = others[listed[others.thread]]
    others = others[~_is_within(others, steps)]
    kinds = np.where(steps.is_last, Kind.LAST_STEP, Kind.STEP)
    found = Suspects.concat(
        [_table(steps.thread, steps.start, steps.end, kinds, steps.usual), others]
    )
    return Suspects.concat([found, _rounds_without(rounds, found)])


def _rounds_without(rounds: Steps, found: Suspects) -> Suspects:
    """Those that no other suspect has half of."""
    places = _places_in(rounds, found)
    rows = np.flatnonzero(places >= 0)
    is_much = 2 * (found.end - found.start)[rows] >= (rounds.end - rounds.start)[places[rows]]
    rounds = rounds[~np.isin(np.arange(len(rounds)), places[rows[is_much]])]
    return _table(rounds.thread, rounds.start, rounds.end, Kind.ROUND, rounds.usual)


def _table(
    thread: Column, start: Column, end: Column, kind: Column | int, usual: Column | int = -1
) -> Suspects:
    return Suspects.build(len(thread), thread=thread, start=start, end=end, kind=kind, usual=usual)


def _is_within(found: Suspects, steps: Steps) -> Column:
    """A last step may turn out to be no stall, and then must not hide one within it."""
    places = _places_in(steps, found)
    return np.asarray(np.append(~steps.is_last, False)[places])


def _places_in(steps: Steps, found: Suspects) -> Column:
    """The row of the step that has all of each suspect, or -1."""
    if not len(found) or not len(steps):
        return np.full(len(found), -1)
    rows = np.flatnonzero(np.isin(steps.thread, found.thread))
    rows = rows[np.argsort(steps.start[rows], kind="stable")]
    places = TimedLookup(steps.start[rows], steps.thread[rows], rows).at(
        found.thread, found.start, -1
    )
    return np.where(found.end <= steps.end[places], places, -1)


def _delays(snapshot: Snapshot, least: int) -> Suspects:
    parts = []
    for segment in snapshot.segments:
        spans = segment.intervals
        rows = np.flatnonzero(spans.length >= least)
        rows = rows[State.is_runnable(spans.state[rows])]
        start = spans.start[rows]
        parts.append(_table(segment.owners(rows), start, start + spans.length[rows], Kind.DELAY))
    return Suspects.concat(parts)


def _long_waits(snapshot: Snapshot, meanings: Meanings, rhythm: Rhythm, least: int) -> Suspects:
    every = rhythm.waits
    is_lock, is_stop = (
        np.array([site.role in roles for site in meanings.sites]) for roles in (LOCKS, STOPS)
    )
    # Timeouts that no thread ends are a tick, unless they are tries at a lock.
    is_joined = (every.ender > IDLE) | is_lock[every.site]
    start = np.where(is_joined, every.series_start, every.start)
    length, is_whole = every.end - start, every.ends_series | ~is_joined
    rows = np.flatnonzero((length >= least) & is_whole & (every.state != State.UNKNOWN))
    waits = every[rows]
    found = _table(waits.thread, start[rows], waits.end, 0)

    is_thawed = waits.source == Source.THAW
    for row in np.flatnonzero(is_thawed).tolist():
        # The freezer takes a thread as it sleeps, so it began no sooner than the last one's sleep.
        together = is_thawed & (abs(found.end - found.end[row]) <= _THAWING_NS)
        found.start[row] = waits.start[together].max()
    is_halted = is_stop[waits.site] | is_thawed
    is_held = is_lock[waits.site] | (waits.state == State.BLOCKED)
    is_held[is_held] = ~_is_within(found[is_held], rhythm.steps)
    found.kind[is_halted | is_held] = Kind.HELD_UP

    is_answered = waits.ender > IDLE
    if not snapshot.can.wakeups:  # then a long sleep may hide anything
        is_answered = (waits.ender == NO_TASK) & ~waits.is_open
    plain = np.flatnonzero(is_answered & (found.kind == 0) & (waits.state == State.SLEEPING))
    if len(plain):
        peers = np.flatnonzero(is_whole & np.isin(every.thread, waits.thread[plain], kind="table"))
        found.kind[plain], found.usual[plain] = _oddness(rhythm, length, rows[plain], peers)
    return found[(found.kind > 0) & (found.end - found.start >= least)]


def _oddness(rhythm: Rhythm, length: Column, rows: Column, peers: Column) -> tuple[Column, Column]:
    """The kind of each of these waits, or 0, and its usual length. `peers` has their threads'."""
    waits, count = rhythm.waits, len(rhythm.habits)
    habit, thread, own = rhythm.habit_of[rows], waits.thread[rows], length[rows]
    groups = rhythm.habit_of[peers]
    visits = np.bincount(groups, minlength=count)[habit]
    rests = peers[rhythm.rest[peers] > 0]
    by_habit, (long_rest,) = at_once(
        lambda: quantiles(groups, length[peers], count, 0.5, 0.9, 0.98),
        lambda: quantiles(waits.thread[rests], length[rests], len(rhythm.has_rhythm), 0.9),
        len(peers),
    )
    usual, long, longest = (each[habit] for each in by_habit)
    long = np.maximum(long, long_rest[thread] * (rhythm.rest[rows] > 0))

    is_odd = (visits >= LEAST_RESTS) & (own >= _ODD_WAIT_FACTOR * long)
    is_singular = is_odd & (visits >= _LEAST_FOR_SINGULAR) & (own >= _ODD_WAIT_FACTOR * longest)
    is_reply = (visits < LEAST_RESTS) & np.isin(waits.source[rows], _SOCKETS)
    is_reply &= (own >= _LEAST_REPLY_NS) & ((visits == 1) | (own >= _ODD_WAIT_FACTOR * usual))
    kinds = np.select(
        [is_singular, is_odd, is_reply], [Kind.SINGULAR_WAIT, Kind.ODD_WAIT, Kind.REPLY], 0
    )
    return kinds, np.where(is_odd, usual, -1)
