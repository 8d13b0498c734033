"""Branch stacks, counted by type and by the functions at their two ends."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from perf_parsers.abi import Sample
from perf_parsers.columns import Column, Table, column, spans
from perf_parsers.hardware_words import branch_flags
from perf_parsers.interning import group_rows
from perf_tui.analysis.hardware import functions_at, raw_samples
from perf_tui.analysis.profile import comm_names
from perf_tui.analysis.selection import Selection
from perf_tui.analysis.tally import Label, Tally
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.symbolizer import Symbolizer

_ENTRY_BYTES = 24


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
    parts = []
    for fields, _, contexts, views in raw_samples(snapshot, selection, Sample.BRANCH_STACK):
        first, counts = fields.branches()
        at = spans(first, counts, _ENTRY_BYTES)
        source, target, flags = (fields.block.read("u8", at, offset) for offset in (0, 8, 16))
        places = {"context": np.repeat(contexts, counts), "view": np.repeat(views, counts)}
        parts.append(
            _Branches.build(len(at), source=source, target=target, flags=flags, **places).merged()
        )
    found = _Branches.concat(parts).merged()

    recording, functions = snapshot.recording, symbolizer.functions
    decode = cache(partial(branch_flags, order=recording.order, arch=recording.arch))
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
