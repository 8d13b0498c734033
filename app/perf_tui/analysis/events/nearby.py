"""The events of some threads around the start and the end of a stall."""

import numpy as np

from perf_parsers.model.details import Samples
from perf_tui.analysis.events.listing import EventList, EventPage
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot

_LOOKED_AT = 200  # on each side of a moment
_LEAST_MARGIN_NS = 100_000_000
_CHATTER = ("sched:sched_stat_runtime",)


def events_near(
    snapshot: Snapshot, threads: tuple[int, ...], start: int, end: int, count: int
) -> EventPage:
    """Tracepoints and switches, but no samples of code. Half are the nearest to each moment."""
    margin = max(end - start, _LEAST_MARGIN_NS)
    events = EventList(snapshot, Selection(threads=threads, start=start - margin, end=end + margin))
    # The recorder can have a tracepoint twice, once with stacks. The one with more hits has all.
    by_hits = sorted(enumerate(snapshot.recording.events), key=lambda pair: pair[1].samples)
    numbers = {event.tracepoint: number for number, event in by_hits if event.is_tracepoint}
    told = [number for name, number in numbers.items() if name not in _CHATTER]
    first, last = (events.place_of(time) for time in (start, end))
    split = min(first + _LOOKED_AT, last)
    around = (first - _LOOKED_AT, split), (max(last - _LOOKED_AT, split), last + _LOOKED_AT)
    samples = Samples.concat([events.samples(max(begin, 0), stop) for begin, stop in around])
    is_told = np.isin(samples.event, told)
    if not snapshot.can.from_tracepoint:
        is_told |= np.array(events.page(samples, with_times=False).switches.tolist(), bool)
    samples = samples[is_told]
    chosen = np.zeros(len(samples), bool)
    for moment, total in ((start, count // 2), (end, count)):
        nearest = np.argsort(abs(samples.time - moment), kind="stable")
        chosen[nearest[~chosen[nearest]][: total - chosen.sum()]] = True
    return events.page(samples[chosen], with_times=False)
