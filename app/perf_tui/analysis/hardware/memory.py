"""Memory samples, counted by where their data came from."""

from functools import cache, partial

import numpy as np

from perf_parsers.columns import Column, Table, column
from perf_parsers.model.details import DataSource, Label
from perf_tui.analysis.hardware.sites import functions_at, selected_samples
from perf_tui.analysis.hardware.tally import Tally
from perf_tui.analysis.profile.stacks import comm_names
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.symbolizer import Symbolizer


class _Accesses(Table):
    thread: Column = column("i4")
    context: Column = column("i4")
    view: Column = column("i8")
    ip: Column = column("u8")
    source: Column = column("u8")
    latency: Column = column("i8")


def memory_accesses(snapshot: Snapshot, selection: Selection, symbolizer: Symbolizer) -> Tally:
    events = [n for n, event in enumerate(snapshot.recording.events) if event.has_data_source]
    parts = []
    for samples, places in selected_samples(snapshot, selection, events):
        for rows, ips, sources, latency in snapshot.details.memory_accesses(samples.address):
            where = samples.tid[rows], places.context[rows], places.view[rows]
            parts.append(_Accesses(*where, ips, sources, latency))
    found = _Accesses.concat(parts)

    decode, functions = cache(snapshot.details.data_source), symbolizer.functions

    def word_of(name: str, source: int) -> str | int | None:
        value: str | int | None = getattr(decode(source), name)
        return value

    labels = {name: Label.of(found.source, partial(word_of, name)) for name in DataSource._fields}
    numbers = functions_at(snapshot, symbolizer, found.view, found.ip)
    labels["symbol"] = Label.of(numbers, lambda number: functions[number].name)
    labels["dso"] = Label.of(numbers, lambda number: functions[number].binary.name)
    labels["comm"] = Label(*comm_names(snapshot, found.context))
    labels["tid"] = Label.of(found.thread, lambda n: snapshot.threads[n].tid if n >= 0 else -1)
    remote, operations = labels["is_remote"], labels["operation"]
    sums = {
        "samples": np.ones(len(found), np.int64),
        "loads": np.isin(operations.values, "load")[operations.places],
        "stores": np.isin(operations.values, "store")[operations.places],
        "remote": np.array(remote.values, bool)[remote.places],
        "latency": found.latency,
        "timed": found.latency > 0,  # stores mostly have no latency, which is not one of 0
    }
    return Tally(labels, sums)
