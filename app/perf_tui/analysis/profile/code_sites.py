"""Where samples fall: in which binaries, and at which instructions of a function."""

from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column, bounds_of
from perf_parsers.interning import group_rows
from perf_tui.analysis.hardware.branches import branches
from perf_tui.analysis.profile.headline import headline, measure_of
from perf_tui.analysis.profile.stacks import Weights, located, weigh
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.binary import Binary
from perf_tui.symbols.symbolizer import Sites, Symbolizer


class Hits(NamedTuple):
    """The innermost frame of each distinct stack."""

    sites: Sites
    weight: Column
    samples: Column


def innermost(
    snapshot: Snapshot, selection: Selection, event: str | None, symbolizer: Symbolizer
) -> Hits:
    measure = measure_of(snapshot, event, with_off_cpu=False)
    weights = weigh(snapshot, selection, headline(snapshot, selection, measure))
    sites, depths = symbolizer.stacks(snapshot, weights.view, weights.stack)
    rows = np.flatnonzero(depths)
    return Hits(sites[bounds_of(depths)[rows]], weights.weight[rows], weights.samples[rows])


def call_sites(snapshot: Snapshot, weights: Weights, symbolizer: Symbolizer, function: int) -> Hits:
    """The function's innermost frame in each stack that has it."""
    sites, depths = symbolizer.stacks(snapshot, weights.view, weights.stack)
    frames = np.flatnonzero(sites.function == function)
    owners = bounds_of(depths).searchsorted(frames, "right") - 1
    owners, firsts = np.unique(owners, return_index=True)
    return Hits(sites[frames[firsts]], weights.weight[owners], weights.samples[owners])


def binary_shares(
    snapshot: Snapshot, selection: Selection, symbolizer: Symbolizer
) -> list[tuple[Binary, float]]:
    """Each binary that a stack has, with the percent of the samples that are in it."""
    hits = innermost(snapshot, selection, None, symbolizer)
    shares = dict.fromkeys(symbolizer.catalogue.binaries.values(), 0.0)
    counts = np.bincount(hits.sites.function, hits.samples)
    for number in np.flatnonzero(counts).tolist():
        binary = symbolizer.functions[number].binary
        shares[binary] = shares.get(binary, 0) + 100 * counts[number] / hits.samples.sum()
    return sorted(shares.items(), key=lambda share: -share[1])


def resolve_every_stack(snapshot: Snapshot, symbolizer: Symbolizer) -> None:
    """Looks up all that any view could ask for, so that the symbolizer knows what is needed."""
    for segment in snapshot.segments:
        samples = segment.samples[segment.samples.event >= 0]
        weights = located(snapshot, samples.tid, samples.time, stack=samples.stack)
        firsts = group_rows(weights.view, weights.stack)[1]
        symbolizer.stacks(snapshot, weights.view[firsts], weights.stack[firsts])
    if snapshot.can.branches:
        branches(snapshot, Selection(), symbolizer)
