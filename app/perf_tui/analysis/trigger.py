"""Watches a live recording for a wait of a given length."""

from dataclasses import replace

import numpy as np

from perf_tui.analysis.history import History, Interval
from perf_tui.analysis.latency import listed_threads
from perf_tui.analysis.selection import Selection
from perf_tui.analysis.totals import totals
from perf_tui.index.snapshot import Snapshot

# Until every CPU's buffer has been read up to a moment, a wait there can be a phantom.
_SETTLING_NS = 300_000_000


def long_wait(
    snapshot: Snapshot, selection: Selection, least: int, is_final: bool, complete_until: int = 0
) -> Interval | None:
    """`complete_until` is the time up to which every event has been read, if that is known."""
    end = snapshot.end
    if not is_final:
        end = min(complete_until or end - _SETTLING_NS, end)
    if not snapshot.can.states or end <= snapshot.start:
        return None
    every = totals(snapshot, replace(selection, end=end))
    longest = np.maximum(every.worst, every.open_wait) * listed_threads(snapshot, selection)
    thread = int(longest.argmax())
    if longest[thread] < least:
        return None
    is_over = every.worst[thread] == longest[thread]
    return History(snapshot).at(thread, int(every.worst_end[thread] if is_over else end) - 1)
