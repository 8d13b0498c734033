"""Fills in the user frames that a sample lacks: deferred chains, copied stacks, leaves' callers."""

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.interning import group_rows
from perf_parsers.model.events import Mode
from perf_parsers.model.stacks import Stacks
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.catalogue import Catalogue, Frames
from perf_tui.symbols.unwinder import Unwinder

_X30 = 30


def stale_links(
    snapshot: Snapshot, catalogue: Catalogue, views: Column, addresses: Column
) -> Column:
    """For code at these addresses, whether the link register may no longer hold its caller."""
    groups, firsts = group_rows(views, addresses)
    pairs = zip(views[firsts].tolist(), addresses[firsts].tolist(), strict=True)
    rules = (catalogue.rule_at(snapshot, view, address) for view, address in pairs)
    is_fresh = [
        bool(rule and rule.return_register == _X30 and _X30 not in dict(rule.saved + rule.computed))
        for rule in rules
    ]
    return ~np.array(is_fresh)[groups]


def is_placeholder(frames: Frames) -> Column:
    return np.asarray((frames.mode == Mode.DEFERRED) | (frames.mode == Mode.COPIED))


def complete_stacks(
    snapshot: Snapshot, frames: Frames, unwinder: Unwinder
) -> tuple[Frames, Column]:
    """Replaces each placeholder with its frames. Also returns how many each frame became."""
    plain = np.flatnonzero(~is_placeholder(frames))
    parts = [
        (plain, frames[plain]),
        _deferred(snapshot, frames),
        _unwound(frames, unwinder),
    ]
    origins = np.concatenate([origin for origin, _ in parts])
    joined = Frames.joined([part for _, part in parts])
    return joined[np.argsort(origins, kind="stable")], np.bincount(origins, minlength=len(frames))


def _deferred(snapshot: Snapshot, frames: Frames) -> tuple[Column, Frames]:
    table, rows = snapshot.stacks, np.flatnonzero(frames.mode == Mode.DEFERRED)
    return _replaced(frames, rows, table, table.deferred_chains(frames.address[rows]))


def _unwound(frames: Frames, unwinder: Unwinder) -> tuple[Column, Frames]:
    rows = np.flatnonzero(frames.mode == Mode.COPIED)
    return _replaced(frames, rows, Stacks(unwinder.walks), frames.address[rows])


def _replaced(frames: Frames, rows: Column, table: Stacks, chains: Column) -> tuple[Column, Frames]:
    members, depths = table.frames(chains)
    origins = np.repeat(rows, depths)
    modes = np.where(table.mode[members] == Mode.TRUNCATED, Mode.TRUNCATED, Mode.USER)
    return origins, Frames.build(
        view=frames.view[origins], address=table.address[members], mode=modes
    )
