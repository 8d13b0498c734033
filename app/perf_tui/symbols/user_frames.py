"""Fills in the user frames that a sample lacks: deferred chains, and copied stacks."""

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.stacks import Mode
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.catalogue import Frames
from perf_tui.symbols.unwinder import Unwinder

TRUNCATED = 5  # the mode of a frame that marks where unwinding had to stop


def complete_stacks(
    snapshot: Snapshot, frames: Frames, unwinder: Unwinder
) -> tuple[Frames, Column]:
    """Replaces each placeholder with its frames. Also returns how many each frame became."""
    plain = np.flatnonzero(frames.mode < Mode.DEFERRED)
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
    stacks = [table.deferred.get(key, -1) for key in frames.address[rows].tolist()]
    members, depths = table.frames(np.array(stacks, np.int64))
    origins = np.repeat(rows, depths)
    addresses = table.address[members] - table.is_return[members]
    return origins, Frames.build(
        len(members), view=frames.view[origins], address=addresses, mode=Mode.USER
    )


def _unwound(frames: Frames, unwinder: Unwinder) -> tuple[Column, Frames]:
    rows = np.flatnonzero(frames.mode == Mode.COPIED)
    found = [unwinder.walks[number] for number in frames.address[rows].tolist()]
    origins = np.repeat(rows, [len(walk) for walk in found])
    addresses = np.array([address for walk in found for address in walk], np.uint64)
    modes = np.where(addresses == 0, TRUNCATED, Mode.USER)
    return origins, Frames.build(view=frames.view[origins], address=addresses, mode=modes)
