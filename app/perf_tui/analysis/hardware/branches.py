"""Branch stacks, counted by type and by the functions at their two ends."""

from dataclasses import replace
from functools import cache

import numpy as np

from perf_parsers.columns import Column, Table, column
from perf_parsers.interning import group_rows
from perf_parsers.model.details import Label
from perf_tui.analysis.hardware.sites import functions_at, selected_samples
from perf_tui.analysis.hardware.tally import Tally
from perf_tui.analysis.profile.stacks import comm_names
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.symbolizer import Symbolizer


class _Branches(Table):
    context: Column = column("i4")
    view: Column = column("i8")
    source: Column = column("u8")
    target: Column = column("u8")
    flags: Column = column("u8")
    count: Column = column("i8", 1)

    def merged(self) -> "_Branches":
        groups, firsts = group_rows(self.context, self.view, self.source, self.target, self.flags)
        return replace(self[firsts], count=np.bincount(groups, self.count).astype(np.int64))


def branches(snapshot: Snapshot, selection: Selection, symbolizer: Symbolizer) -> Tally:
    events = [n for n, event in enumerate(snapshot.recording.events) if event.has_branches]
    parts = []
    for samples, places in selected_samples(snapshot, selection, events):
        for rows, source, target, flags in snapshot.details.branches(samples.address):
            context, view, ones = places.context[rows], places.view[rows], np.ones(len(rows), int)
            parts.append(_Branches(context, view, source, target, flags, ones).merged())
    found = _Branches.concat(parts).merged()

    decode, functions = cache(snapshot.details.branch_flags), symbolizer.functions
    names, comms = comm_names(snapshot, found.context)
    labels = {
        "type": Label.of(found.flags, lambda word: decode(word).type),
        "speculation": Label.of(found.flags, lambda word: decode(word).speculation),
        "privilege": Label.of(found.flags, lambda word: decode(word).privilege),
        "comm": Label(names, comms),
    }
    for end, addresses in (("from", found.source), ("to", found.target)):
        numbers = functions_at(snapshot, symbolizer, found.view, addresses)
        labels[end] = Label.of(numbers, lambda number: functions[number].name)
        labels[f"{end}_dso"] = Label.of(numbers, lambda number: functions[number].binary.name)
    words, inverse = np.unique(found.flags, return_inverse=True)
    figures = np.array([decode(word)[3:] for word in words.tolist()], np.int64).reshape(-1, 3)
    mispredicted, predicted, cycles = figures[inverse].T
    sums = {"count": 1, "mispredicted": mispredicted, "judged": mispredicted | predicted}
    sums |= {"cycles": cycles, "timed": cycles > 0}
    return Tally(labels, {name: found.count * values for name, values in sums.items()})
