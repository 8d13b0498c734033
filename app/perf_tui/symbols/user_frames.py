"""Fills in the user frames that a sample lacks: deferred chains, and copied stacks."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from perf_parsers.abi import Misc
from perf_parsers.columns import Column
from perf_parsers.layout import sample_groups
from perf_parsers.stacks import Mode
from perf_parsers.unwind import Rule, architecture_of, copied_stacks, unwind
from perf_tui.index.snapshot import Snapshot
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.catalogue import Catalogue, Frames

TRUNCATED = 5  # the mode of a frame that marks where unwinding had to stop
_RECORDS_AT_ONCE = 512


def complete_stacks(
    snapshot: Snapshot, frames: Frames, catalogue: Catalogue
) -> tuple[Frames, Column]:
    """Replaces each placeholder with its frames. Also returns how many each frame became."""
    plain = np.flatnonzero(frames.mode < Mode.DEFERRED)
    parts = [
        (plain, frames[plain]),
        _deferred(snapshot, frames),
        _unwound(snapshot, frames, catalogue),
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


def _unwound(snapshot: Snapshot, frames: Frames, catalogue: Catalogue) -> tuple[Column, Frames]:
    rows = np.flatnonzero(frames.mode == Mode.COPIED)
    records = frames.address[rows].view(np.int64)
    walks = catalogue.walks
    new = np.flatnonzero([record not in walks for record in records.tolist()])
    new = new[np.argsort(records[new])]
    walks.update(_walk(snapshot, records[new], frames.view[rows[new]], catalogue))
    found = [walks.get(record, (0,)) for record in records.tolist()]
    origins = np.repeat(rows, [len(walk) for walk in found])
    addresses = np.array([address for walk in found for address in walk], np.uint64)
    modes = np.where(addresses == 0, TRUNCATED, Mode.USER)
    return origins, Frames.build(view=frames.view[origins], address=addresses, mode=modes)


def _walk(
    snapshot: Snapshot, records: Column, views: Column, catalogue: Catalogue
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each record's address and its frames, which end in 0 if the stack is truncated."""
    recording, maps = snapshot.recording, address_maps(snapshot)

    @cache
    def rules(view: int, frame_pointer_rule: Rule) -> Callable[[int], Rule | None]:
        @cache
        def rule_at(address: int) -> Rule | None:
            if (mapping := maps.layout(view).at(address)) is None:
                return None
            binary, bias = catalogue.program(snapshot, mapping, maps.pid_of(view))
            rule = binary.rule_at((address - bias) % (1 << 64))
            return rule or (frame_pointer_rule if binary.keeps_frame_pointer else None)

        return rule_at

    for first in range(0, len(records) if snapshot.raw else 0, _RECORDS_AT_ONCE):
        assert snapshot.raw
        block = snapshot.raw.read(records[first : first + _RECORDS_AT_ONCE], recording.order)
        for _, fields in sample_groups(block, recording.events):
            machine = architecture_of(recording.arch, fields.attr.sample_regs_user)
            if machine is None:
                continue
            rows = (fields.rows + first).tolist()
            for row, stack in zip(rows, copied_stacks(fields, machine), strict=True):
                rule_at = rules(int(views[row]), machine.frame_pointer_rule)
                addresses, is_whole = unwind(stack, machine, recording.order, rule_at)
                # A sample taken in user space already has its own ip as its first frame.
                addresses = addresses[_is_in_user_space(block.misc[row - first]) :]
                yield int(records[row]), (*addresses, *(() if is_whole else (0,)))


def _is_in_user_space(misc: int) -> bool:
    return bool(misc & Misc.CPUMODE == Misc.USER)
