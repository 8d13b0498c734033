"""Each thread's habits: where it rests, and how long the steps between its rests take."""

from collections import defaultdict
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, Table, bounds_of, column, run_lasts, run_starts
from perf_parsers.interning import group_rows
from perf_parsers.model.events import INTERRUPT
from perf_parsers.quick_start import frozen_record
from perf_tui.analysis.accumulate import at_once
from perf_tui.analysis.diagnosis.meanings import Capture, Meanings, Role, Site
from perf_tui.analysis.diagnosis.retries import with_retries
from perf_tui.analysis.diagnosis.waits import ReadWaits, Waits, read_waits
from perf_tui.analysis.profile.sampling import LEAST_TELLING_NS
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, State

LEAST_RESTS = 5  # for a rhythm
LEAST_VISITS = 3  # for a site to be a habit
_SECOND_REST_SHARE = 1 / 10
_LEAST_AROUND_RETRIES = 1 / 10
SLOW_FACTOR = 4  # times what three in four of a thread's steps stay within
_MOST_IN_HOLE = 1 / 10
_SLOTS = 16
_RESTFUL = {Role.PLAIN, Role.ACCEPT, Role.FULL}
_LENGTH_BITS = 38  # in a sort key; over four minutes are all alike


class Rest(IntEnum):
    """How sure it is that a thread which waits at a site has nothing to do."""

    NO = 0
    MAYBE = 1  # a lesser habit, or a thread with no habits
    USUAL = 2


class Habit(NamedTuple):
    """One thread's waits at one site."""

    thread: int
    site: int
    waits: int
    series: int  # of retries; a wait by itself is one
    usual_time: int  # its total without the stalls, which must not make their own site a rest
    total: int
    first: int
    last: int

    def overlap(self, other: "Habit") -> int:
        return min(self.last, other.last) - max(self.first, other.first)


class Steps(Table):
    """From the end of a rest to the start of the next."""

    thread: Column = column("i4")
    start: Column = column("i8")
    end: Column = column("i8")
    is_last: Column = column("?")  # no rest follows
    usual: Column = column("i8")  # the median of its thread's
    is_slow: Column = column("?")


@frozen_record
class Rhythm:
    """Of some threads."""

    waits: ReadWaits
    habits: list[Habit]
    habit_of: Column  # by wait
    rest: Column  # by wait
    has_rhythm: Column  # by thread
    steps: Steps  # of those that have one
    rounds: Steps  # of those that keep to a timer: from tick to tick, over any lesser rests
    rests: dict[int, dict[int, Rest]]  # by thread, then site


def quantiles(groups: Column, lengths: Column, count: int, *shares: float) -> list[Column]:
    """For each group, rounded down to a rank, so that only share 1 gives the greatest of many."""
    most = (1 << _LENGTH_BITS) - 1
    ordered = groups.astype(np.int64) << _LENGTH_BITS
    ordered |= lengths.clip(0, most)
    ordered.sort()
    sizes = np.bincount(groups, minlength=count)
    firsts = bounds_of(sizes)[:-1]
    places = (firsts + ((sizes - 1).clip(0) * share).astype(np.int64) for share in shares)
    if not len(ordered):
        return [np.zeros(count, np.int64) for _ in shares]
    return [(ordered.take(each, mode="clip") & most) * (sizes > 0) for each in places]


def rhythm_of(snapshot: Snapshot, meanings: Meanings, unread: Waits) -> Rhythm:
    waits = with_retries(snapshot, meanings, read_waits(snapshot, meanings, unread))
    count = len(snapshot.threads)
    is_blind = _hides_a_rest(waits)
    # The habits of the program before an exec say nothing of this one.
    counts = (waits.state != State.UNKNOWN) & (waits.start >= _exec_times(snapshot)[waits.thread])
    habits, habit_of = _habits(waits, counts)
    by_thread = groupby(sorted(habits), lambda habit: habit.thread)
    rests = {n: _rests([h for h in own if h.waits], meanings.sites) for n, own in by_thread}
    rest = np.array([rests[h.thread].get(h.site, Rest.NO) for h in habits], np.uint8)[habit_of]
    rest[~counts] = Rest.NO
    has_rhythm = np.bincount(waits.thread[rest != Rest.NO], minlength=count) >= LEAST_RESTS
    rest[~has_rhythm[waits.thread]] = Rest.NO
    is_rest = rest != Rest.NO

    steps = _steps(snapshot, waits, is_rest, is_blind)
    is_tick = (rest == Rest.USUAL) & (waits.waker == INTERRUPT) & waits.has_stack
    is_lesser = (rest == Rest.MAYBE) & waits.has_stack  # the others may be ticks
    ticks, others = (
        np.bincount(waits.thread[wanted], minlength=count) for wanted in (is_tick, is_lesser)
    )
    is_paced = ((ticks >= LEAST_RESTS) & (others > 0))[waits.thread]
    rounds = _steps(snapshot, waits, is_paced & is_rest & ~is_lesser, is_paced & is_blind)
    return Rhythm(waits, habits, habit_of, rest, has_rhythm, steps, rounds[~rounds.is_last], rests)


def steps_between(snapshot: Snapshot, waits: ReadWaits, is_rest: Column) -> Steps:
    """With these waits taken for the rests."""
    return _steps(snapshot, waits, is_rest, _hides_a_rest(waits))


def _exec_times(snapshot: Snapshot) -> Column:
    def find() -> Column:
        times, spaces = np.zeros(len(snapshot.threads), np.int64), dict[int, int]()
        for context in snapshot.tasks.contexts:
            if spaces.setdefault(context.thread, context.space) != context.space:
                times[context.thread], spaces[context.thread] = context.time, context.space
        return times

    return snapshot.memo("exec times", find)


def _habits(waits: ReadWaits, counts: Column) -> tuple[list[Habit], Column]:
    """Waits that do not count are kept apart, in habits of no waits."""
    keys = waits.thread.astype(np.int64) << 32 | (waits.site + 1) * counts
    runs = np.flatnonzero(run_starts(keys))  # of waits at one site, which are mostly far fewer
    habit_of_run, firsts = group_rows(keys[runs])
    size, length, firsts = len(firsts), waits.length, runs[firsts]
    habit_of = np.repeat(habit_of_run.astype(np.intp), np.diff(runs, append=len(keys)))
    first, last = np.full(size, np.iinfo(np.int64).max), np.zeros(size, np.int64)
    np.minimum.at(first, habit_of_run, waits.start[runs])
    np.maximum.at(last, habit_of_run, waits[run_lasts(keys)].end)
    visits, retried = np.bincount(habit_of, minlength=size), np.flatnonzero(~waits.ends_series)
    columns = (
        waits.thread[firsts],
        waits.site[firsts],
        visits * counts[firsts],
        visits - np.bincount(habit_of[retried], minlength=size),
        _usual_times(waits, habit_of, size),
        np.bincount(habit_of, length, size).astype(np.int64),
        first,
        last,
    )
    return list(map(Habit, *(values.tolist() for values in columns))), habit_of


def _usual_times(waits: ReadWaits, habit_of: Column, size: int) -> Column:
    """By habit. A series that a thread ended is one wait here, as it is one stall."""
    by_median, by_slots = at_once(
        lambda: _time_by_median(waits, habit_of, size),
        lambda: _time_by_slots(waits, habit_of, size),
        len(waits),
    )
    return np.where(by_slots >= 0, by_slots, by_median)


def _time_by_median(waits: ReadWaits, habit_of: Column, size: int) -> Column:
    counts = np.bincount(habit_of, waits.ends_series | (waits.ender <= IDLE), size)
    return np.asarray(counts.astype(np.int64) * quantiles(habit_of, waits.length, size, 0.5)[0])


def _time_by_slots(waits: ReadWaits, habit_of: Column, size: int) -> Column:
    """-1 for a habit in too few slots.

    A server's waits come in bursts, so their median misses the time between bursts. Cut the
    thread's life into slots: a stall fills one, and a habit fills most of them alike.
    """
    length, began = waits.length, np.where(waits.ender > IDLE, waits.series_start, waits.start)
    lasts = run_lasts(waits.thread)
    visits = np.diff(lasts, prepend=-1)
    born = waits.start[lasts - visits + 1]
    slots_per_ns = _SLOTS / ((waits.start[lasts] - born + 1) * 1.001)
    slot = ((began - np.repeat(born, visits)) * np.repeat(slots_per_ns, visits)).astype(np.intp)
    slots = np.bincount(habit_of * _SLOTS + slot, length, size * _SLOTS).reshape(size, _SLOTS)
    slots.sort(axis=1)
    used = np.count_nonzero(slots, axis=1)
    typical = slots[np.arange(size), _SLOTS - 1 - used // 2]
    by_slots = np.minimum(slots, typical[:, None]).sum(axis=1).astype(np.int64)
    return np.where(used >= LEAST_VISITS, by_slots, -1)


def _rests(habits: list[Habit], sites: list[Site]) -> dict[int, Rest]:
    """One thread's, by site. Sites are compared only with those that were captured alike."""
    by_capture = defaultdict(list)
    for habit in habits:
        if sites[habit.site].role in _RESTFUL:
            by_capture[sites[habit.site].capture].append(habit)
    found: dict[int, Rest] = {}
    unstacked = by_capture.pop(Capture.NONE, [])
    for habit in unstacked:  # any of these may be a rest
        is_greatest = all(habit.usual_time >= other.usual_time for other in unstacked)
        found[habit.site] = Rest.USUAL if is_greatest else Rest.MAYBE
    captures = _with_whole_spans(list(by_capture.values()), sites)
    chosen = [
        (own, {} if len(captures) > 1 and _is_one_stall(own) else _choose_rests(own, sites))
        for own in captures
    ]
    reasons = {sites[site].reason: rest for _, rests in chosen for site, rest in rests.items()}
    for own, rests in chosen:
        found |= rests
        if not rests:  # it was captured this way too briefly to show its habits
            found |= {h.site: reasons[r] for h in own if (r := sites[h.site].reason) in reasons}
    return found


def _is_one_stall(habits: list[Habit]) -> bool:
    return all(habit.series == 1 and 2 * habit.usual_time < habit.total for habit in habits)


def _with_whole_spans(captures: list[list[Habit]], sites: list[Site]) -> list[list[Habit]]:
    """The chief habit of each capture went on during the others, if theirs has the same call."""
    chiefs = [max(own, key=lambda habit: habit.usual_time) for own in captures]
    if len({sites[chief.site].call for chief in chiefs}) != 1:
        return captures
    first, last = min(chief.first for chief in chiefs), max(chief.last for chief in chiefs)
    return [
        [habit._replace(first=first, last=last) if habit is chief else habit for habit in own]
        for own, chief in zip(captures, chiefs, strict=True)
    ]


def _choose_rests(habits: list[Habit], sites: list[Site]) -> dict[int, Rest]:
    found = {habit.site: Rest.USUAL for habit in habits if sites[habit.site].role is Role.ACCEPT}
    lifetime = max(habit.last for habit in habits) - min(habit.first for habit in habits)
    habits = [habit for habit in habits if habit.waits >= LEAST_VISITS]
    habits = [habit for habit in habits if not _is_episode(habit, habits)]
    habits.sort(key=lambda habit: -habit.usual_time)
    rests: list[Habit] = []
    for habit in habits:
        # A stall at either end of the recording, or of a capture, is no phase of its life.
        span = habit.last - habit.first - max(habit.total - habit.usual_time, 0)
        is_own_phase = all(2 * habit.overlap(other) < span for other in rests)
        is_weighty = habit.usual_time >= _SECOND_REST_SHARE * habits[0].usual_time
        is_ticking = habit.waits >= 2 * habit.series and 2 * habit.total > lifetime
        if is_own_phase or is_weighty or is_ticking:
            found.setdefault(habit.site, Rest.USUAL if is_own_phase else Rest.MAYBE)
            rests.append(habit)
    return found


def _is_episode(habit: Habit, others: list[Habit]) -> bool:
    """Whether its waits are bouts of retries in a life that is otherwise spent elsewhere."""
    rest = max((h for h in others if h is not habit), key=lambda h: h.usual_time, default=None)
    return (
        rest is not None
        and habit.waits >= LEAST_VISITS * habit.series
        and rest.first < habit.first
        and habit.last < rest.last
        and rest.usual_time >= _LEAST_AROUND_RETRIES * habit.total
    )


def _steps(snapshot: Snapshot, waits: ReadWaits, is_rest: Column, is_blind: Column) -> Steps:
    """Unknown time may hide a rest, so it cuts a step in two, each of which is a lower bound."""
    rows = np.flatnonzero(is_rest | is_blind)
    thread, is_last = waits.thread[rows], np.zeros(len(rows), bool)
    end = np.roll(waits.start[rows], -1)
    lasts = run_lasts(thread)
    is_last[lasts], end[lasts] = True, snapshot.end
    wanted = _has_rested(thread, is_rest[rows]) & ~waits.is_open[rows]
    # What a thread does on its way to exit is no step.
    wanted[lasts] &= snapshot.tasks.exited[thread[lasts]] > snapshot.end
    wanted[lasts] &= snapshot.tasks.ended[thread[lasts]] > snapshot.end
    thread, start, end, is_last = (
        thread[wanted],
        waits.end[rows[wanted]],
        end[wanted],
        is_last[wanted],
    )
    length, count = end - start, len(snapshot.threads)
    usual, long = quantiles(thread[~is_last], length[~is_last], count, 0.5, 0.75)
    return Steps(thread, start, end, is_last, usual[thread], length >= SLOW_FACTOR * long[thread])


def _has_rested(threads: Column, is_rest: Column) -> Column:
    """Whether each wait is a rest or comes after one. Before the first, a thread is starting up."""
    if is_rest.all():
        return is_rest
    return np.asarray(np.maximum.accumulate(np.where(is_rest, threads, -1)) == threads)


def _hides_a_rest(waits: ReadWaits) -> Column:
    """Unknown time may, unless it is a brief hole in a long run, as a dropped switch leaves."""
    is_blind = waits.state == State.UNKNOWN
    rows = np.flatnonzero(is_blind[1:-1]) + 1
    before, hole, after = waits[rows - 1], waits[rows], waits[rows + 1]
    is_blind[rows] = (
        (before.thread != after.thread)
        | (hole.length >= LEAST_TELLING_NS)  # there, the clock tells whether it ran
        | (hole.length > _MOST_IN_HOLE * (after.start - before.end))
    )
    return np.asarray(is_blind)
