"""The rhythms of a recording's threads, each worked out when it is asked for."""

from collections.abc import Iterator

from perf_parsers.columns import Column
from perf_tui.analysis.diagnosis.meanings import Meanings, Role, are_akin
from perf_tui.analysis.diagnosis.portions import Portion, most_intervals, portions, stretches
from perf_tui.analysis.diagnosis.rhythm import Rest, Rhythm, Steps, rhythm_of
from perf_tui.analysis.diagnosis.waits import ReadWaits, every_wait, rows_of
from perf_tui.analysis.explain.critical_path import Hop
from perf_tui.index.snapshot import Snapshot


class Rhythms:
    """As many are kept as memory allows."""

    def __init__(self, snapshot: Snapshot, meanings: Meanings) -> None:
        self._snapshot, self._meanings = snapshot, meanings
        self.moment = 0  # a thread that is judged in stretches goes by the one that has this time
        self._kept: list[tuple[Portion, Rhythm]] = []

    def of_all(self, threads: Column) -> Iterator[tuple[Portion, Rhythm]]:
        """In turn, for the threads in this mask."""
        for portion in portions(self._snapshot, threads):
            kept = (r for p, r in self._kept if p.threads is threads and p.first == portion.first)
            yield portion, next(kept, None) or self._work_out(portion)

    def of(self, thread: int) -> Rhythm:
        """It may be of other threads too."""
        for portion, rhythm in self._kept:
            if portion.threads[thread] and portion.first <= self.moment <= portion.last:
                return rhythm
        own = stretches(self._snapshot, thread)
        return self._work_out(next(each for each in own if self.moment <= each.last))

    def _work_out(self, portion: Portion) -> Rhythm:
        while sum(len(kept.waits) for _, kept in self._kept) > most_intervals(self._snapshot):
            # Small ones take as long to work out again, as every segment has to be visited.
            large = max(len(kept.waits) for _, kept in self._kept) // 2
            del self._kept[[len(kept.waits) >= large for _, kept in self._kept].index(True)]
        rhythm = rhythm_of(self._snapshot, self._meanings, every_wait(self._snapshot, portion))
        self._kept.append((portion, rhythm))
        return rhythm

    def rest_at(self, thread: int, number: int) -> Rest:
        rhythm, sites = self.of(thread), self._meanings.sites
        if sites[number].role is not Role.PLAIN:
            return Rest.USUAL if sites[number].role is Role.ACCEPT else Rest.NO
        if not rhythm.has_rhythm[thread]:
            return Rest.MAYBE
        rests = rhythm.rests[thread]
        is_akin = any(are_akin(sites[number], sites[other]) for other in rests)
        return rests.get(number, Rest.MAYBE if is_akin else Rest.NO)

    def is_at_rest(self, hop: Hop) -> bool:
        """Whether its habits show that it is."""
        has_habits = hop.interval.is_asleep and self.of(hop.thread).has_rhythm[hop.thread]
        return bool(has_habits) and self.rest_at(hop.thread, hop.site_number) is not Rest.NO

    def waits_of(self, thread: int) -> ReadWaits:
        waits = self.of(thread).waits
        return waits[rows_of(waits.thread, thread)]

    def step_at(self, thread: int, time: int) -> Steps:
        """One row, or none."""
        steps = self.of(thread).steps
        steps = steps[rows_of(steps.thread, thread)]
        steps = steps[: steps.start.searchsorted(time, "right")][-1:]
        return steps[steps.end >= time]
