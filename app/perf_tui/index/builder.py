"""Folds batches, in time order, into segments."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Self

import numpy as np

from perf_parsers.batch import (
    INTERRUPT,
    NO_TASK,
    Batch,
    Kind,
    Lost,
    Pause,
    Remark,
    Samples,
    SchedEvents,
)
from perf_parsers.columns import Column, distinct, run_lasts
from perf_parsers.limits import MAX_CPUS, MAX_TIME
from perf_parsers.recording import Ending, Recording
from perf_parsers.rounds import silences
from perf_parsers.stacks import StackTable
from perf_tui.errors import IntervalsNeeded
from perf_tui.index.blind_spots import ANY_CPU, Blindness, Gap, hide_unseen
from perf_tui.index.capabilities import Capabilities, Source, attached_tids, capabilities_of
from perf_tui.index.machine import Marks, fold
from perf_tui.index.marks import closing_marks, handovers_of, marks_of, place_samples, with_burials
from perf_tui.index.numbering import number_threads
from perf_tui.index.segment import Handovers, Interrupts, Moves, Remarks, Segment
from perf_tui.index.snapshot import RawRecords, Snapshot
from perf_tui.index.states import IDLE, Edge
from perf_tui.index.tasks import UNSEEN, Tasks
from perf_tui.index.timed_lookup import TimedLookup

_WHOLE = Ending()
_BATCH_EVENTS = 150_000
_EVENTS_PER_CARRIED_MARK = 12
_RANGE_MARGIN_NS = 500_000_000  # so that a wait which crosses into the range can be explained


class IndexBuilder:
    def __init__(
        self,
        switch_bit: str | None = None,
        window: int | None = None,
        time_range: tuple[int, int] | None = None,
        with_causes: bool = True,
    ) -> None:
        """A `window` keeps only so many of the latest nanoseconds, a `time_range` only itself.

        The causes are who woke whom, and who held each CPU.
        """
        self._with_causes = with_causes
        self._range = time_range or (0, MAX_TIME)
        self.latest: int | None = None
        self._switch_bit = switch_bit
        self._window = window
        self._tasks = Tasks()
        self._segments: list[Segment] = []
        self._carry = Marks.build()
        self._gaps: list[Gap] = []
        self._on_cpu: Column = np.full(MAX_CPUS + 1, UNSEEN, np.int32)  # the last row is CPU -1's
        self._last_switch: Column = np.full(MAX_CPUS + 1, MAX_TIME)  # by CPU
        self._hollow = 0  # so many of the first segments are
        self._can: Capabilities | None = None
        self._carried: dict[object, object] = {}
        self._dropped = 0
        self._has_attached = False
        self._last_sched_time = 0

    @property
    def batch_size(self) -> int:
        return max(_BATCH_EVENTS, self.least_batch_size)

    @property
    def least_batch_size(self) -> int:
        """Enough events to make the cost of carrying every thread over small."""
        return _EVENTS_PER_CARRIED_MARK * len(self._carry)

    def add(self, batch: Batch, recording: Recording) -> list[Segment]:
        """Returns the new segments."""
        can, known = self._learn(recording), len(self._segments)
        if recording.written_backward:
            switches = batch.sched[Kind.is_switch(batch.sched.kind)]
            cpus, firsts = np.unique(switches.cpu, return_index=True)
            reaches = zip(switches.time[firsts].tolist(), cpus.tolist(), strict=True)
            self._add_gaps([Gap(time, 0, cpu, Blindness.OVERWRITTEN) for time, cpu in reaches], can)
        for piece in _pieces(batch, self.batch_size):
            self._fold(piece, can, recording)
        added = self._segments[known:]
        if self._window and self.latest:
            self._forget_before(self.latest - self._window)
        return added

    def hollow_out(self, derive: Callable[[Segment], object]) -> None:
        """Keeps only what `derive` memoizes of each segment that a loss is unlikely to change.

        A loss reaches back to its CPU's last switch, unless that CPU has had none.
        """
        segments, settled_before = self._segments, int(self._last_switch.min())
        while self._hollow < len(segments) - 1 and segments[self._hollow].end < settled_before:
            derive(segments[self._hollow])
            segments[self._hollow] = segments[self._hollow].hollowed()
            self._hollow += 1

    def snapshot(
        self,
        tail: Batch | None,
        recording: Recording,
        stacks: StackTable,
        raw: RawRecords | None = None,
        now: int = 0,
        ending: Ending = _WHOLE,
    ) -> Snapshot:
        """`tail` is all that was read but not added, and is shown without being kept.

        None ends the snapshot at the last event added. `now` carries open intervals on to then.
        """
        twin = self._fork()
        can, end = twin._learn(recording), self.latest or 0
        if tail is not None:
            twin.add(tail, recording)
            end = max(twin.latest or 0, recording.last_time or 0, now)
            if recording.lost_by_total > recording.lost_in_buffers:  # at the very end
                twin._add_gaps([Gap(end, end - 1, ANY_CPU)], can)
        blind_after = end if ending.blind_after is None else max(ending.blind_after, now)
        if blind_after < end:
            twin._add_gaps([Gap(MAX_TIME, blind_after, ANY_CPU, Blindness.CUT)], can)
        twin._close(end, ending._replace(blind_after=blind_after), can)
        first = recording.first_time or (end if recording.has_times else 0)
        start = max(first, end - (self._window or end), self._range[0])
        end = min(end, self._range[1])
        known = {id(segment) for segment in self._segments}
        shared = [id(segment) in known for segment in twin._segments]
        return Snapshot(
            recording=recording,
            can=can,
            tasks=twin._tasks,
            segments=tuple(twin._segments),
            sealed=shared.index(False),
            gaps=tuple(twin._gaps),
            cpus=twin._cpus_seen(),
            start=min(start, end),
            end=end,
            is_trimmed=bool(self._window) or self._range != (0, MAX_TIME),
            stacks=stacks,
            raw=raw,
            carried=self._carried,
        )

    def _fork(self) -> Self:
        twin = copy.copy(self)
        twin._tasks, twin._on_cpu = self._tasks.fork(), self._on_cpu.copy()
        twin._segments, twin._gaps = list(self._segments), list(self._gaps)
        twin._last_switch = self._last_switch.copy()
        return twin

    def _learn(self, recording: Recording) -> Capabilities:
        before, can = self._can, capabilities_of(recording, self._switch_bit)
        self._can = can
        self._tasks.set_namespace(bool(recording.in_pid_namespace))
        self._tasks.exit_ends_thread = can.switches and not can.whole_cpus
        self._tasks.switches_are_global = can.from_tracepoint
        if before and can.some_cpus_only > before.some_cpus_only:
            self._hide_unseen_after(0, can)
        return can

    def _cpus_seen(self) -> Column:
        return np.flatnonzero(self._on_cpu[:-1] != UNSEEN)

    def _fold(self, batch: Batch, can: Capabilities, recording: Recording) -> None:
        sched, samples = number_threads(self._tasks, batch, can)
        if can.source is Source.CPU_RECORDS:
            self._name_reaped_tasks(sched, can)
        if can.switches and not can.whole_cpus:
            self._note_traced(sched, recording, can)
        remarks = _take_remarks(sched) if self._with_causes else Remarks.build()
        carry = with_burials(self._carry, self.latest or 0, self._tasks, can)
        marks, incoming = marks_of(carry, sched, self._tasks, can, self._with_causes)
        samples = place_samples(samples, marks, incoming)
        folded = fold(marks, incoming, len(self._tasks.threads), not can.from_tracepoint)
        self._carry = folded.carry

        (handovers, rows), holders = handovers_of(sched, can), self._holders()
        if can.whole_cpus and len(reaped := np.flatnonzero(samples.tid == NO_TASK)):
            samples.tid[reaped] = self._holders_before(handovers[rows], samples[reaped])
        lasts = rows[run_lasts(handovers.cpu.take(rows))]
        cpus = handovers.cpu.take(lasts).astype(np.intp)
        self._on_cpu[cpus] = handovers.thread.take(lasts)
        self._last_switch[cpus] = handovers.time.take(lasts)
        if not self._with_causes:  # blind spots are still judged by when CPUs idled
            rows = rows[handovers.thread.take(rows) == IDLE]
        handovers = handovers[rows]
        moves, interrupts = Moves.build(), Interrupts.build()
        if can.migrations:
            rows = np.flatnonzero(sched.kind == Kind.MIGRATE)
            origins = batch.sched.other[rows].astype(np.int16)
            moves = Moves(sched.time[rows], sched.tid[rows], origins, sched.cpu[rows])
        if can.interrupts:
            rows = np.flatnonzero(sched.kind >= Kind.IRQ_ENTRY)
            interrupts = Interrupts(sched.time[rows], sched.cpu[rows], sched.kind[rows])

        losses = [record for record in batch.rare if isinstance(record, Lost)]
        pauses = [record for record in batch.rare if isinstance(record, Pause)]
        if recording.has_file_per_buffer and recording.may_be_paused and len(sched):
            pauses = silences(sched.time, self._last_sched_time)
            self._last_sched_time = int(sched.time[-1])
        gaps = [Gap(loss.time, loss.since, loss.cpu) for loss in losses]
        gaps += [Gap(pause.time, pause.since, ANY_CPU, Blindness.PAUSE) for pause in pauses]
        self._add_gaps(gaps, can)
        times = [*sched.time[:1], *sched.time[-1:], *samples.time[:1], *samples.time[-1:]]
        times += [record.time for record in (*batch.rare[:1], *batch.rare[-1:])]
        begin = max(int(min(times)), self.latest or 0)
        threads, bounds, intervals, _ = folded
        self.latest = max(int(max(times)), begin)
        self._seal(
            Segment(
                begin,
                self.latest,
                threads,
                bounds,
                intervals,
                handovers,
                moves,
                interrupts,
                samples,
                holders,
                remarks,
            ),
            can,
        )

    def _seal(self, segment: Segment, can: Capabilities) -> None:
        first, last = self._range
        if segment.end < first - _RANGE_MARGIN_NS and not segment.is_open:
            return
        if segment.begin > last + _RANGE_MARGIN_NS:
            segment = segment.starting_by(last)
        self._segments.append(segment)
        self._segments[-1] = hide_unseen(
            segment, self._segments, self._gaps, can, self._cpus_seen()
        )

    def _add_gaps(self, gaps: list[Gap], can: Capabilities) -> None:
        if gaps:
            self._gaps = sorted(self._gaps + gaps)
            self._hide_unseen_after(min(gap.since for gap in gaps), can)

    def _hide_unseen_after(self, time: int, can: Capabilities) -> None:
        segments, cpus = self._segments, self._cpus_seen()
        first = bisect_left(segments, time, key=attrgetter("end"))
        if first < self._hollow:
            raise IntervalsNeeded
        for place in range(first, len(segments)):
            segments[place] = hide_unseen(segments[place], segments, self._gaps, can, cpus)

    def _note_traced(self, sched: SchedEvents, recording: Recording, can: Capabilities) -> None:
        """perf also describes tasks that it does not trace, as its helper or a thread's leader."""
        tasks = self._tasks
        tasks.traced.update(distinct(sched.tid[Kind.is_switch(sched.kind)]).tolist())
        if self._has_attached or not len(sched) or not can.switch_times:
            return
        self._has_attached, tids = True, attached_tids(recording)
        start = recording.first_time or int(sched.time[0])
        first_lives: dict[int, int] = {}
        for number, thread in enumerate(tasks.threads):
            if thread.tid in tids and thread.pid is not None:
                first_lives.setdefault(thread.tid, number)
        threads = [number for number in first_lives.values() if tasks.exited[number] >= start]
        tasks.traced.update(threads)
        marks = Marks.build(len(threads), time=start, thread=np.array(threads), mark=Edge.NONE)
        self._carry = Marks.joined([marks, self._carry])

    def _name_reaped_tasks(self, sched: SchedEvents, can: Capabilities) -> None:
        """A reaped task's tid reads -1 at its last switch-out. It is whoever had the CPU."""
        is_out = (sched.kind == Kind.RECORD_OUT) | (sched.kind == Kind.RECORD_OUT_FLAGGED)
        if len(rows := np.flatnonzero(is_out & (sched.tid == NO_TASK))):
            handovers, real = handovers_of(sched, can)
            sched.tid[rows] = self._holders_before(handovers[real], sched[rows])

    def _holders_before(self, handovers: Handovers, events: SchedEvents | Samples) -> Column:
        known = handovers[handovers.cpu >= 0]
        holders = TimedLookup(known.time, known.cpu, known.thread)
        found = holders.at(events.cpu, events.time - 1, self._on_cpu[events.cpu].clip(NO_TASK))
        return np.where(events.cpu >= 0, found, NO_TASK)

    def _holders(self) -> Column:
        return self._on_cpu[: self._cpus_seen().max(initial=-1) + 1].clip(NO_TASK)

    def _close(self, end: int, ending: Ending, can: Capabilities) -> None:
        marks = closing_marks(self._carry, end, ending, self._on_cpu, self._tasks, can)
        folded = fold(marks, None, len(self._tasks.threads), True)
        self._seal(Segment(end, end, *folded[:3], holders=self._holders(), is_open=True), can)

    def _forget_before(self, time: int) -> None:
        stale = bisect_left(self._segments, time, key=attrgetter("end"))
        del self._segments[:stale]
        self._gaps = self._gaps[:1] + [gap for gap in self._gaps[1:] if gap.until >= time]
        self._dropped += stale
        if self._dropped >= len(self._segments):  # about once a window
            self._dropped = 0
            last_moments = np.minimum(self._tasks.ended, self._tasks.exited)
            self._tasks.forget_maps_except(np.flatnonzero(last_moments >= time).tolist())


def _take_remarks(sched: SchedEvents) -> Remarks:
    """Only a stack can tell whether a softirq is its host's doing, so the waker is an interrupt."""
    rows = np.flatnonzero(sched.remark)
    remarks = Remarks(sched.time[rows], sched.tid[rows], sched.remark[rows], sched.other[rows])
    sched.other[rows[remarks.remark == Remark.IN_SOFTIRQ]] = INTERRUPT
    return remarks


def _pieces(batch: Batch, size: int) -> Iterator[Batch]:
    """Cuts a batch by time into pieces of about this size. Equal times stay together."""
    longest = max(batch.sched.time, batch.samples.time, key=len)
    cuts = [*longest[size : len(longest) - size // 2 : size].tolist(), MAX_TIME]
    sched = samples = rare = slice(0, 0)
    for cut in cuts:
        sched = slice(sched.stop, int(batch.sched.time.searchsorted(cut)))
        samples = slice(samples.stop, int(batch.samples.time.searchsorted(cut)))
        rare = slice(rare.stop, bisect_left(batch.rare, cut, key=attrgetter("time")))
        if len(piece := Batch(batch.sched[sched], batch.samples[samples], batch.rare[rare])):
            yield piece
