"""Saves the names that a recording needs in the pack beside it."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perf_parsers.interning import group_rows
from perf_parsers.model.wishes import CALL_ARGUMENTS
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.locks.table import locks
from perf_tui.analysis.profile.code_sites import resolve_every_stack
from perf_tui.analysis.selection import Selection
from perf_tui.analysis.spans.table import span_groups
from perf_tui.errors import UserError
from perf_tui.families import irq, syscall
from perf_tui.index.snapshot import Snapshot
from perf_tui.sources.files import rotated_pieces
from perf_tui.symbols.binary import Binary, Standing, Symbol
from perf_tui.symbols.pack import encode_pack, is_pack, pack_path, save_pack
from perf_tui.symbols.sightings import MEMORY_CGROUP, Sighting
from perf_tui.symbols.symbolizer import Symbolizer


class Packed(NamedTuple):
    size: int
    functions: dict[Binary, int]


def write_pack(recording: Path, snapshot: Snapshot, symbolizer: Symbolizer) -> Packed:
    path = pack_path(recording)
    _refuse_to_lose(path, snapshot)
    entries, sightings = pack_contents(snapshot, symbolizer)
    packed = encode_pack(snapshot.recording, entries, sightings)
    # A folder has its header in `data`, and a rotating perf leaves only its pieces.
    files = [recording / "data", recording, *reversed(rotated_pieces(recording))]
    try:
        save_pack(path, packed, next(filter(Path.exists, files), recording).stat())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    counts = dict.fromkeys(symbolizer.catalogue.binaries.values(), 0)
    return Packed(len(packed), counts | {binary: len(used) for _, binary, used in entries})


def pack_contents(
    snapshot: Snapshot, symbolizer: Symbolizer
) -> tuple[list[tuple[str, Binary, set[Symbol]]], list[Sighting]]:
    resolve_every_stack(snapshot, symbolizer)
    code = Code(snapshot, symbolizer)
    span_groups(code, Selection(), [irq.WORK.kind])
    for lock in locks(code, Selection()):
        _ = lock.symbol
    used: dict[Binary, set[Symbol]] = defaultdict(set)
    for binary, symbols in symbolizer.variables.items():
        used[binary] |= symbols
    for number, symbols in symbolizer.extents.items():
        used[symbolizer.functions[number].binary] |= symbols
    # One that names nothing is listed too, or its receiver would be told to get a copy of it.
    stripped = {f.binary for f in symbolizer.functions if f.binary.standing is Standing.STRIPPED}
    binaries = symbolizer.catalogue.binaries
    entries = [
        (key, each, used[each])
        for key, each in binaries.items()
        if used[each] or any(each.rules.values()) or each in stripped
    ]
    return entries, _sightings_in_use(snapshot, symbolizer)


def _sightings_in_use(snapshot: Snapshot, symbolizer: Symbolizer) -> list[Sighting]:
    """A pack is passed on, so it tells of no file that no recorded call was for."""
    used, pids = set[tuple[int, int]](), np.append(snapshot.pids, [-1, -1])
    if not (every := list(symbolizer.catalogue.sightings(snapshot))):
        return []
    calls = snapshot.series_numbers(*syscall.NAMERS)
    for segment in snapshot.segments:
        readings = segment.readings[segment.readings.series == CALL_ARGUMENTS]
        spans = segment.spans[np.isin(segment.spans.series, calls)]
        for threads, values in ((readings.thread, readings.key), (spans.thread, spans.amount)):
            firsts = group_rows(threads, values)[1]
            used.update(zip(pids[threads[firsts]].tolist(), values[firsts].tolist(), strict=True))
    return [each for each in every if each.descriptor == MEMORY_CGROUP or each[:2] in used]


def _refuse_to_lose(path: Path, snapshot: Snapshot) -> None:
    if is_pack(path):
        if snapshot.recording.diagnostics.is_abandoned or snapshot.is_trimmed:
            raise UserError(
                f"Only a part of the recording was loaded, and {path} may have the only copy of "
                "other parts' names. Load it whole, or move that file away."
            )
    elif path.is_file() and not path.is_symlink() and path.stat().st_size:
        raise UserError(f"{path} is no pack, and will not be overwritten. Move it away.")
