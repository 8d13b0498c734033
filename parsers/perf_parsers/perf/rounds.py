"""What perf's rounds prove about the order of events, and about the time that they cover.

In a round, perf copies one CPU's buffer after another, so the file has a run of records from each.
A buffer that was copied early goes on filling, so the next round overlaps this one, but the one
after that does not:

    round 1   |------------|
    round 2           |------------|
    round 3                   |------------|
                           ^ all before this is final once round 2 has ended

A CPU's silence is evidence only up to the moment at which its buffer was copied:

    CPU 0   |-------run-------|
    CPU 1   |--------run---------|
    CPU 2   |--run--|                 quiet, or cut off?
                              ^ no buffer was copied before the first run's last record
"""

from perf_parsers.limits import MAX_CPUS, MAX_TIME
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.events import ANY_CPU, Blindness, Gap, Kind
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers

_GRACE_NS = 100_000_000  # an event is stamped before it is written, and its CPU can be held up
LEAST_PAUSE_NS = 20_000_000


class Rounds:
    """Follows one file or pipe."""

    def __init__(self) -> None:
        self.latest = 0  # the greatest time so far
        self.final_before = 0  # no later record is from before this
        self.has_ended_one = False
        self.last_switch = zeros("q", MAX_CPUS + 1)  # by CPU plus one
        self.first_switch = zeros("q", MAX_CPUS + 1)
        self._complete_until = 0
        self._latest_at_end = 0  # of the last round
        self.last_cpu = -1  # that had a switch
        self._has_revisited = False
        self.last_time = self.run_bytes = self.run_latest = 0  # of the run that is being read
        self._earlier_bytes = Numbers()  # of this round's other runs that have times
        self._earlier_latest = Numbers()

        # perf leaves no record of being told to pause, but it wakes up, and so ends a round.
        self.seeks_pauses = False
        self.pauses: list[Gap] = []
        self.active_until = 0  # the last event that a pause would have silenced
        self._active_at_end = 0
        self._active_from = MAX_TIME  # in this round

    @property
    def has_open_runs(self) -> bool:
        return self.run_latest > 0 or self._earlier_latest.count > 0

    def complete_until(self, cpus: list[int]) -> int:
        """Every event of these CPUs up to this time has been read, or reported as lost."""
        switched = memoryview(self.last_switch)[1:]
        if self._has_revisited and not self.has_ended_one:  # the writer marks no rounds
            return min(filter(None, switched), default=0)
        return max(self._complete_until, min([switched[cpu] for cpu in cpus], default=0))

    def promise(self, time: int) -> None:
        self.final_before = max(self.final_before, time)

    def promise_own_order(self) -> None:
        """For the file of one buffer, which has no rounds."""
        self.promise(self.latest - _GRACE_NS)

    def note_switch(self, time: int, cpu: int) -> None:
        """Before its record is added to a run."""
        if cpu != self.last_cpu:
            self.end_run()
            self.last_cpu = cpu
            if cpu >= 0 and self.last_switch[cpu + 1]:
                self._has_revisited = True
        self.last_switch[cpu + 1] = time
        if not 0 < self.first_switch[cpu + 1] <= time:
            self.first_switch[cpu + 1] = time

    def note_activity(self, time: int) -> None:
        """Of the events that a pause silences, which are all but tasks and maps."""
        self._active_from = min(self._active_from, time)
        self.active_until = max(self.active_until, time)

    def end_run(self) -> None:
        # A round has a run for each CPU. More come only from a writer that marks no rounds.
        if self.run_latest and self._earlier_latest.count < MAX_CPUS:
            self._earlier_bytes.append(self.run_bytes)
            self._earlier_latest.append(self.run_latest)
        self.run_bytes = self.run_latest = 0

    def end_round(self) -> None:
        self.end_run()
        self.final_before = max(self.final_before, self._latest_at_end - _GRACE_NS)
        self._complete_until = self._latest_at_end
        if self._earlier_latest.count:
            copied_from = max(self._latest_at_end, self._earlier_latest.values[0])
            self._complete_until = min(copied_from, self._may_have_lost_from())
            self._latest_at_end, self.has_ended_one = self.latest, True
        self._earlier_bytes.count = self._earlier_latest.count = 0
        if self._active_from < MAX_TIME:
            if self._active_at_end and self._active_from - self._active_at_end >= LEAST_PAUSE_NS:
                self._add_pause(self._active_at_end, self._active_from)
            self._active_at_end, self._active_from = self.active_until, MAX_TIME

    def _may_have_lost_from(self) -> int:
        """A buffer that was full reports its loss only in the next round, and is the largest."""
        largest, earliest = 0, MAX_TIME
        for run in range(self._earlier_bytes.count):
            largest = max(largest, self._earlier_bytes.values[run])
        for run in range(self._earlier_bytes.count):
            if 2 * self._earlier_bytes.values[run] >= largest:
                earliest = min(earliest, self._earlier_latest.values[run])
        return earliest

    def _add_pause(self, since: int, until: int) -> None:
        self.pauses.append(Gap(until, since, ANY_CPU, Blindness.PAUSE))


def add_silences(batch: EventBatch, before: int) -> int:
    """Without rounds, any might be a pause. Takes and returns the last scheduling event's time."""
    for row in range(batch.count):
        event = cython.address(batch.events[row])
        if event.kind in (Kind.SWITCH, Kind.SWITCH_IN, Kind.SWITCH_OUT, Kind.WAKE):
            if before and event.time - before >= LEAST_PAUSE_NS:
                batch.gaps.append(Gap(event.time, before, ANY_CPU, Blindness.PAUSE))
            before = event.time
    return before
