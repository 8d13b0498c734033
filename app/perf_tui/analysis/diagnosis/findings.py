"""Examines the suspects, and merges the stalls among them into findings."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import field, replace
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.quick_start import record
from perf_tui.analysis.diagnosis.blame import Blame, Cause, blame
from perf_tui.analysis.diagnosis.idleness import (
    idle_holder,
    is_bystander,
    is_idleness,
    is_saturation,
)
from perf_tui.analysis.diagnosis.meanings import FILE, LOCKS, Source, meanings_of
from perf_tui.analysis.diagnosis.not_judged import Coverage, NotJudged, Reason
from perf_tui.analysis.diagnosis.pauses import Pause, machine_pauses
from perf_tui.analysis.diagnosis.polling import with_likely_holder
from perf_tui.analysis.diagnosis.rhythm import SLOW_FACTOR
from perf_tui.analysis.diagnosis.rhythms import Rhythms
from perf_tui.analysis.diagnosis.subjects import add_subjects
from perf_tui.analysis.diagnosis.suspects import MAY_BE_IDLE, Kind, Suspects, suspects
from perf_tui.analysis.diagnosis.work import Place, place_of
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.explain.critical_path import Hop, Path, critical_path
from perf_tui.analysis.locks.table import USUAL_SHARE, Lock, Moments, contended_locks, may_be_steady
from perf_tui.analysis.sched.history import History
from perf_tui.analysis.selection import (
    Selection,
    kernel_threads,
    left_out,
    listed_threads,
    recorders,
)
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.symbolizer import Symbolizer

LEAST_STALL_NS = 20_000_000
# Of each class of suspects: sure, likely, and mostly idleness. Where there are far more, the
# counts cannot be whole anyway, and the longest few tell the causes.
_MOST_EXAMINED, _FAR_MORE, _EXAMINED_OF_FAR_MORE = 150, 2000, 12
_LEAST_FOLLOWED = 100  # a sleep with less than one part in so many is not opened
_NEARLY_ALL = 0.85
_STEADY_DISCOUNT = 10
_LEAST_DEADLOCK_NS = 100_000_000


class Suspect(NamedTuple):
    thread: int
    start: int
    end: int
    kind: Kind
    usual: int = -1  # the length of its kind in this thread, if it has one

    @property
    def length(self) -> int:
        return self.end - self.start


@record
class Stall:
    """A suspect with its cause. Those that wait in one line share one path."""

    suspect: Suspect
    path: Path
    blame: Blame
    place: Place = Place()  # at which the path's own thread waited
    idle_holder: Hop | None = None
    is_bystander: bool = False
    pause: Pause | None = None


_Passed = dict[int, list[tuple[Hop, Stall]]]  # by thread: its waits on the paths followed so far


@record
class Finding:
    lead: Stall  # the one that tells the story best
    longest: Suspect
    victims: list[int]  # the lead's first
    moments: list[tuple[int, int]] | Moments
    is_open: bool = False
    is_counted_in_full: bool = True
    deadlocked: list[Stall] = field(default_factory=list)  # that nothing has woken from their locks
    contention: Lock | None = None  # if that is steady; its moments are then all waits for it

    @property
    def weight(self) -> int:
        """For ranking. Steady contention hurts less than one stall of all that it takes."""
        if lock := self.contention:
            return max(lock.usual_wait, lock.total // len(lock.waiters) // _STEADY_DISCOUNT)
        return self.longest.length

    @property
    def blame(self) -> Blame:
        return self.lead.blame

    @property
    def chain(self) -> list[int]:
        """The threads from the first victim to the culprit."""
        threads = [*(hop.thread for hop in self.blame.hop.chain()), self.blame.culprit]
        return [thread for thread in dict.fromkeys(threads) if thread is not None]

    @property
    def is_unexplained(self) -> bool:
        """Whether only the wake-up that is still to come can tell who is to blame."""
        return self.is_open and (
            self.blame.is_inferred or self.blame.cause in (Cause.UNKNOWN, Cause.ASLEEP)
        )


@record
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)  # the worst first
    least: int = LEAST_STALL_NS
    unexamined: int = 0  # suspects that there was no time for
    not_judged: list[NotJudged] = field(default_factory=list)  # by reason
    judged: int = 0  # threads


def diagnose(
    snapshot: Snapshot, selection: Selection, symbolizer: Symbolizer, least: int = LEAST_STALL_NS
) -> Diagnosis:
    listed = possible_victims(snapshot, selection)
    coverage = Coverage(snapshot, selection, listed, least)
    if not snapshot.can.states:
        return Diagnosis([], least, 0, *coverage.result(()))
    examiner = _Examiner(snapshot, symbolizer, listed, least)
    found = _in_selection(snapshot, selection, examiner.suspects(coverage))
    stalls, unexamined = examiner.examine_all(found, coverage)
    findings = [_finding(snapshot, group) for group in _merged(snapshot, stalls)]
    for finding in findings:
        finding.is_counted_in_full = not unexamined
    steady = list(examiner.steady_contention(selection))
    findings = [each for each in findings if not any(_is_part_of(each, own) for own in steady)]
    findings += steady
    findings.sort(key=lambda finding: (-finding.weight, finding.longest.start))
    for finding in findings:
        for stall in (finding.lead, *finding.deadlocked):
            add_subjects(examiner.code, stall.path, stall.blame)
    told = (thread for each in findings for thread in (*each.victims, *each.chain))
    return Diagnosis(findings, least, unexamined, *coverage.result(told))


def step_around(
    snapshot: Snapshot,
    symbolizer: Symbolizer,
    thread: int,
    start: int,
    end: int,
    is_exact: bool = False,
) -> Finding | None:
    """The step that has this run, however ordinary; or this very time, if it is in none."""
    examiner = _Examiner(
        snapshot, symbolizer, np.arange(len(snapshot.threads)) == thread, LEAST_STALL_NS
    )
    usual, examiner.rhythms.moment = -1, start
    if not is_exact and len(step := examiner.rhythms.step_at(thread, start)):
        start, end, usual = int(step.start[0]), int(step.end[0]), int(step.usual[0])
    stall = examiner.examine(Suspect(thread, start, end, Kind.ANY_STEP, usual))
    if stall is None:
        return None
    add_subjects(examiner.code, stall.path, stall.blame)
    return _finding(snapshot, [stall])


def _is_part_of(finding: Finding, steady: Finding) -> bool:
    """Whether it is no more than one of that lock's longer waits."""
    lock, (thread, start, end, _, _) = steady.contention, finding.longest
    if lock is None or finding.deadlocked or end - start >= SLOW_FACTOR * lock.usual_wait:
        return False
    own = lock.waits[lock.waits.thread == thread]
    return 2 * int((own.end.clip(start, end) - own.start.clip(start, end)).sum()) > end - start


def possible_victims(snapshot: Snapshot, selection: Selection) -> Column:
    """The kernel's daemons, the recorder and a cut's bystanders count only if asked for."""
    listed = listed_threads(snapshot, selection)
    if not selection.has_threads:
        listed &= ~(kernel_threads(snapshot) | recorders(snapshot) | left_out(snapshot))
    return listed


def _in_selection(snapshot: Snapshot, selection: Selection, found: Suspects) -> Suspects:
    first, last = selection.limits(snapshot)
    found = found[(found.start <= last) & (found.end > first)]
    if selection.cpus:
        history = History(snapshot, rows_around=1)
        ends = map(history.at, found.thread.tolist(), (found.end - 1).tolist())
        cpus = [-1 if not at else at.cpu if at.is_open else at.end_cpu for at in ends]
        found = found[np.isin(cpus, selection.cpus)]
    return found


def _rows(found: Suspects) -> Iterator[Suspect]:
    for thread, start, end, kind, usual in zip(
        *(c.tolist() for c in found.columns().values()), strict=True
    ):
        yield Suspect(thread, start, end, Kind(kind), usual)


class _Examiner:
    def __init__(
        self, snapshot: Snapshot, symbolizer: Symbolizer, listed: Column, least: int
    ) -> None:
        self._snapshot, self._listed, self._least = snapshot, listed, least
        self.code, self._meanings = Code(snapshot, symbolizer), meanings_of(snapshot, symbolizer)
        self.rhythms = Rhythms(snapshot, self._meanings)
        self._pauses = machine_pauses(snapshot, max(least, LEAST_STALL_NS))
        self._lock_waits = 0

    def suspects(self, coverage: Coverage) -> Suspects:
        parts = []
        for portion, rhythm in self.rhythms.of_all(self._listed):
            found = suspects(self._snapshot, self._meanings, rhythm, portion.threads, self._least)
            coverage.look_at(portion.threads, rhythm, self._meanings)
            is_cut_off = (found.kind == Kind.LAST_STEP) & (portion.last < self._snapshot.end)
            parts.append(found[portion.has(found.start) & ~is_cut_off])
            is_lock = np.array([bool(site.lock) for site in self._meanings.sites])
            self._lock_waits += int(is_lock[rhythm.waits.site].sum()) if is_lock.any() else 0
        for pause in self._pauses:
            threads = np.array([n for n in pause.overslept if self._listed[n]], np.int32)
            span = {"start": pause.start, "end": pause.end, "kind": Kind.PAUSE}
            parts.append(Suspects.build(len(threads), thread=threads, **span))
        return Suspects.concat(parts)

    def steady_contention(self, selection: Selection) -> Iterator[Finding]:
        """A usual wait tells each lock's story."""
        if not may_be_steady(self._snapshot, self._lock_waits):
            return
        waits = ((each, rhythm.waits) for each, rhythm in self.rhythms.of_all(self._listed))
        for lock in contended_locks(self.code, self._meanings, waits, selection, self._listed):
            if not lock.is_steady or lock.total < self._least * len(lock.waiters):
                continue
            usual, longest = (
                Suspect(*lock.wait_at(share), Kind.ANY_STEP) for share in (USUAL_SHARE, 1)
            )
            if lead := self.examine(usual):
                victims = list(dict.fromkeys([usual.thread, *lock.waiters]))
                yield Finding(lead, longest, victims, Moments(lock), contention=lock)

    def examine_all(self, found: Suspects, coverage: Coverage) -> tuple[list[Stall], int]:
        """Also returns how many likely stalls were left unexamined."""
        is_chosen, is_sure = np.zeros(len(found), bool), ~np.isin(found.kind, MAY_BE_IDLE)
        is_likely = is_sure | (found.kind == Kind.SINGULAR_WAIT)
        so_far = 0
        for wanted in (is_sure, is_likely & ~is_sure, ~is_likely):
            so_far += int(wanted.sum())
            limit = _MOST_EXAMINED if so_far < _FAR_MORE else _EXAMINED_OF_FAR_MORE
            is_chosen[wanted] = found[wanted].longest(limit)
        chosen, rest = list(_rows(found[is_chosen])), found[is_likely & ~is_chosen]
        coverage.note(found.thread[~is_chosen], Reason.UNEXAMINED)
        stalls: list[Stall] = []
        passed: _Passed = defaultdict(list)
        # The last in a line is freed last, and its path passes through all the others.
        for suspect in sorted(chosen, key=lambda suspect: -suspect.end):
            stalls += filter(
                None, [self._in_line(suspect, passed) or self._follow(suspect, passed)]
            )
        joined = self._join_longest_line(rest, stalls, passed)
        return stalls + joined, len(rest) - len(joined)

    def _follow(self, suspect: Suspect, passed: _Passed) -> Stall | None:
        if stall := self.examine(suspect):
            for hop in stall.blame.hop.chain()[1:-1]:
                passed[hop.thread].append((hop, stall))
        return stall

    def _join_longest_line(
        self, rest: Suspects, stalls: list[Stall], passed: _Passed
    ) -> list[Stall]:
        """A convoy can have more victims than are examined, but one more path covers them."""
        if not passed or not len(rest):
            return []
        line = max(stalls, key=lambda stall: len(stall.blame.hop.chain())).suspect
        shared = np.minimum(rest.end, line.end) - np.maximum(rest.start, line.start)
        near = rest[(2 * shared >= line.length) & (2 * shared >= rest.end - rest.start)]
        if not len(near):
            return []
        last, *others = _rows(near[np.argsort(-near.end)])
        found = [self._follow(last, passed), *(self._in_line(each, passed) for each in others)]
        return list(filter(None, found))

    def _in_line(self, suspect: Suspect, passed: _Passed) -> Stall | None:
        """A stall for a suspect that a known path has nearly all of."""
        for hop, stall in passed.get(suspect.thread, ()) if suspect.kind not in MAY_BE_IDLE else ():
            shared = min(suspect.end, hop.span[1]) - max(suspect.start, hop.span[0])
            if min(shared, hop.extent, stall.blame.time) >= _NEARLY_ALL * suspect.length:
                return replace(stall, suspect=suspect, is_bystander=False)
        return None

    def examine(self, suspect: Suspect) -> Stall | None:
        snapshot, (thread, start, end, kind, _) = self._snapshot, suspect
        least, self.rhythms.moment = suspect.length // _LEAST_FOLLOWED, start
        path = critical_path(snapshot, self._meanings, thread, start, end, least)
        if (found := blame(self.code, path)) is None:
            return None
        for pause in self._pauses:
            shared = min(end, pause.end) - max(start, pause.start)
            if 2 * shared > suspect.length and kind not in MAY_BE_IDLE:
                return Stall(suspect, path, Blame(Cause.PAUSED, shared, path.hops[0]), pause=pause)
        if kind is not Kind.ANY_STEP and (
            is_idleness(snapshot, self.rhythms, kind, path, found)
            or is_saturation(self.code, self.rhythms, path, found)
        ):
            return None
        holder = idle_holder(self.rhythms, found)
        if not self.rhythms.is_at_rest(found.hop):
            found = with_likely_holder(self.code, found)
        stack = self.code.switch_out_stack(found.hop.chain()[0].interval)
        place = place_of([stack], [1.0])
        return Stall(
            suspect, path, found, place, holder, is_bystander(snapshot, self.rhythms, kind, found)
        )


def _merged(snapshot: Snapshot, stalls: list[Stall]) -> list[list[Stall]]:
    """First the victims of one culprit in one moment, and then the repeats."""
    by_culprit = defaultdict(list)
    for stall in stalls:
        by_culprit[stall.blame.cause, _culprit_key(snapshot, stall.blame)].append(stall)
    repeats: dict[Hashable, list[Stall]] = defaultdict(list)
    for (cause, culprit), own in by_culprit.items():
        for moment in _moments(own):
            # One that was idle for a part of its wait would only blur the figures.
            tight = [each for each in moment if _is_tight(each)] or moment
            place = max(tight, key=lambda stall: stall.suspect.length).blame.place
            is_one = cause is Cause.THROTTLED or _is_never_woken(tight[0].blame)
            function = None if is_one else place.function
            repeats[cause, culprit, function and function.name] += tight
    return list(repeats.values())


def _culprit_key(snapshot: Snapshot, found: Blame) -> Hashable:
    """Workers that differ only by a number are one culprit, and so is all that one limit holds."""
    if found.cause in (Cause.PAUSED, Cause.INTERRUPTS):
        return None
    thread = found.hop.thread if found.culprit is None else found.culprit
    if found.cause is Cause.THROTTLED and found.delay:
        cgroup = snapshot.cgroup_of(thread)
        return found.delay.obstacle, int(snapshot.pids[thread]) if cgroup in (None, "/") else cgroup
    if _is_never_woken(found):
        return found.hop.site.lock if found.hop.site.lock == FILE else int(snapshot.pids[thread]), 0
    if found.culprit is None and found.hop.site.callers:
        return int(snapshot.pids[thread]), found.hop.site_number
    return snapshot.threads[thread].pool


def _is_never_woken(found: Blame) -> bool:
    """From a wait for a lock, which is long enough not to be the recording's end alone."""
    hop = found.hop
    return (
        found.cause is Cause.UNKNOWN
        and hop.site.role in LOCKS
        and (hop.interval.is_open or hop.source is Source.PROCESS_EXIT)
        and hop.interval.length >= _LEAST_DEADLOCK_NS
    )


def _is_tight(stall: Stall) -> bool:
    kind = stall.suspect.kind
    if stall.is_bystander and kind is not Kind.SINGULAR_WAIT:
        return False
    return kind not in MAY_BE_IDLE or stall.blame.time >= _NEARLY_ALL * stall.suspect.length


def _moments(stalls: list[Stall]) -> list[list[Stall]]:
    """Those that overlap by half of the shorter."""
    moments: list[list[Stall]] = []
    first = last = 0
    for stall in sorted(stalls, key=lambda stall: stall.suspect.start):
        _, start, end, _, _ = stall.suspect
        if moments and 2 * (min(end, last) - start) >= min(end - start, last - first):
            moments[-1].append(stall)
            first, last = max((first, last), (start, end), key=lambda span: span[1] - span[0])
        else:
            moments.append([stall])
            first, last = start, end
    return moments


def _finding(snapshot: Snapshot, stalls: list[Stall]) -> Finding:
    stalls = sorted(stalls, key=lambda stall: (stall.is_bystander, -stall.suspect.length))
    longest = stalls[0].suspect
    moments = _moments(stalls)
    worst = next(moment for moment in moments if stalls[0] in moment)
    own_paths = [stall for stall in worst if stall.path.thread == stall.suspect.thread]
    near = [s for s in own_paths if s.suspect.length >= _NEARLY_ALL * longest.length] or own_paths
    lead = max(near or [stalls[0]], key=_story_rank)
    victims = list(dict.fromkeys([lead.path.thread, *(each.suspect.thread for each in stalls)]))
    spans = [max((each.suspect for each in moment), key=lambda s: s.length) for moment in moments]
    stuck = {s.blame.hop.thread: s for s in (lead, *worst) if _is_never_woken(s.blame)}
    return Finding(
        lead,
        longest,
        victims,
        [(span.start, span.end) for span in spans],
        longest.end >= snapshot.end,
        deadlocked=list(stuck.values()) * snapshot.can.all_wakeups,
    )


def _story_rank(stall: Stall) -> tuple[bool, bool, int, int]:
    """The thread at the far end of the line is the one that its user sees stall."""
    chain = stall.blame.hop.chain()
    places = len({hop.site_number for hop in chain[:-1]})
    is_inversion = stall.blame.inverted_by is not None
    return is_inversion, not stall.is_bystander, places, stall.suspect.length
