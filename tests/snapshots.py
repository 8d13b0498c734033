"""A snapshot as plain values, to compare with another."""

from perf_parsers.limits import MAX_TIME
from perf_tui.analysis.sched.history import intervals_in, pieces
from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.analysis.selection import Selection
from perf_tui.cli.latency_table import latency_rows
from perf_tui.index.states import State


def lives_of(snapshot):
    found = []
    for thread in range(1, len(snapshot.threads)):
        own = [
            each
            for segment, rows in pieces(snapshot, thread, 0, MAX_TIME)
            for each in intervals_in(segment, thread, rows)
        ]
        if spans := [
            (State.NAMES[each.state], each.start, each.end) for each in own if each.length
        ]:
            found.append((snapshot.threads[thread].tid, spans))
    return sorted(found)


def rows_of(snapshot, selection=None):
    table = LatencyTable(snapshot, selection or Selection())
    return sorted(latency_rows(table, table.order()), key=repr)
