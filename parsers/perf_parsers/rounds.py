"""What perf's rounds prove about the time that a recording covers.

In a round, perf copies one CPU's buffer after another, so the file has a run of records from each.
A CPU's silence is evidence only up to the moment at which its buffer was copied:

    CPU 0   |-------run-------|
    CPU 1   |--------run---------|
    CPU 2   |--run--|                 quiet, or cut off?
                              ^ no buffer was copied before the first run's last record
"""

from bisect import bisect_left
from itertools import pairwise

import numpy as np

from perf_parsers.abi import Record
from perf_parsers.batch import Pause
from perf_parsers.block import Block
from perf_parsers.columns import Column, distinct, run_lasts
from perf_parsers.limits import MAX_CPUS, MAX_TIME
from perf_parsers.losses import Switches
from perf_parsers.timing import is_switch_record

_NESTING_NS = 50_000  # an interrupt can write its record before one that was stamped earlier
_LEAST_PAUSE_NS = 20_000_000


def round_ends(block: Block, last: int = 0) -> list[int]:
    """The row after each of the block's rounds, or after so many of the `last`."""
    return [bisect_left(block.starts.data, end) for end in block.rounds[-last:]]


class Rounds:
    """Follows one file or pipe."""

    def __init__(self) -> None:
        self.has_ended_one = False
        self._complete_until = 0
        self._latest_at_end = 0  # of the last round
        self._run_bytes: Column = np.zeros(0, np.int64)  # in the round that has not ended
        self._run_latest: Column = np.zeros(0, np.int64)
        self._last_time = 0
        self._last_cpu = -1
        self._last_switch = np.zeros(MAX_CPUS + 1, np.int64)  # by CPU
        self._has_revisited = False

    @property
    def has_open_runs(self) -> bool:
        return bool(self._run_latest.any())

    def complete_until(self, cpus: list[int]) -> int:
        """Every event of these CPUs up to this time has been read, or reported as lost."""
        switched = self._last_switch[:-1]
        if self._has_revisited and not self.has_ended_one:  # the writer marks no rounds
            return int(switched[switched > 0].min())
        return max(self._complete_until, int(switched[cpus].min()) if cpus else 0)

    def note(self, block: Block, times: Column, untimed: Column, switches: Switches) -> None:
        run_starts = self._run_starts(times, switches)
        times = np.where(untimed, 0, times) if untimed.any() else times
        ends = round_ends(block, 2)  # the last round and the rest are all that count
        for place, (first, stop) in enumerate(pairwise([0, *ends, len(times)])):
            if first < stop:
                inside = run_starts[slice(*run_starts.searchsorted([first, stop]))]
                goes_on = not len(inside) or inside[0] != first
                firsts = np.append(first, inside) if goes_on else inside
                end = block.starts[stop - 1] + block.sizes[stop - 1]
                sizes = np.diff(block.starts[firsts], append=end)
                self._add_runs(sizes, np.maximum.reduceat(times[:stop], firsts), goes_on)
            if place < len(ends):
                self._end_round()

    def _run_starts(self, times: Column, switches: Switches) -> Column:
        """The rows at which time goes back, or at which the switches are another CPU's."""
        rows = np.flatnonzero(times[1:] < times[:-1]) + 1
        found = [rows[times[rows - 1] - times[rows] > _NESTING_NS]]
        if len(times):
            found.append(np.flatnonzero(self._last_time - times[:1] > _NESTING_NS))
            self._last_time = int(times[-1])
        if len(switches):
            lasts = run_lasts(switches.cpu)
            firsts = np.append(0, lasts[:-1] + 1)[int(switches.cpu[0] == self._last_cpu) :]
            found.append(switches.row[firsts])
            if not (self._has_revisited or self.has_ended_one):
                cpus = switches.cpu[firsts]
                is_repeat = self._last_switch[cpus].any() or len(distinct(cpus)) < len(cpus)
                self._has_revisited = bool(is_repeat and cpus.min() >= 0)
            self._last_switch[switches.cpu[lasts]] = switches.time[lasts]
            self._last_cpu = int(switches.cpu[-1])
        return distinct(np.concatenate(found))

    def _add_runs(self, run_bytes: Column, run_latest: Column, last_goes_on: bool) -> None:
        kept = len(self._run_bytes)
        if kept and last_goes_on:
            kept -= 1
            run_bytes[0] += self._run_bytes[kept]
            run_latest[0] = max(run_latest[0], self._run_latest[kept])
        # A round has a run for each CPU. More come only from a writer that marks no rounds.
        self._run_bytes = np.append(self._run_bytes[:kept], run_bytes)[:MAX_CPUS]
        self._run_latest = np.append(self._run_latest[:kept], run_latest)[:MAX_CPUS]

    def _end_round(self) -> None:
        is_timed = self._run_latest > 0
        sizes, latest = self._run_bytes[is_timed], self._run_latest[is_timed]
        self._complete_until = self._latest_at_end
        if len(latest):
            # A buffer that was full reports its loss only in the next round, and is the largest.
            may_have_lost = latest[2 * sizes >= sizes.max()].min()
            self._complete_until = int(min(max(self._latest_at_end, latest[0]), may_have_lost))
            self._latest_at_end = max(self._latest_at_end, int(latest.max()))
            self.has_ended_one = True
        self._run_bytes, self._run_latest = sizes[:0], latest[:0]


class PauseFinder:
    """perf leaves no record of being told to pause, but it wakes up, and so ends a round."""

    def __init__(self) -> None:
        self.latest = 0  # of the events that a pause silences, which are all but tasks and maps
        self._latest_at_end = 0
        self._earliest = MAX_TIME  # in this round

    def find(self, block: Block, times: Column, untimed: Column) -> list[Pause]:
        counts = ((block.types == Record.SAMPLE) | is_switch_record(block.types)) & ~untimed
        ends, found = round_ends(block), []
        for place, (first, stop) in enumerate(pairwise([0, *ends, len(times)])):
            own = times[first:stop][counts[first:stop]]
            self._earliest = int(own.min(initial=self._earliest))
            self.latest = int(own.max(initial=self.latest))
            if place < len(ends) and self._earliest < MAX_TIME:
                if self._latest_at_end and self._earliest - self._latest_at_end >= _LEAST_PAUSE_NS:
                    found.append(Pause(self._earliest, self._latest_at_end))
                self._latest_at_end, self._earliest = self.latest, MAX_TIME
        return found


def silences(times: Column, before: int) -> list[Pause]:
    """Without rounds, any might be a pause. `times` are in order, and follow `before` or 0."""
    times = np.append(before, times) if before else times
    rows = np.flatnonzero(np.diff(times) >= _LEAST_PAUSE_NS)
    return list(map(Pause, times[rows + 1].tolist(), times[rows].tolist()))
