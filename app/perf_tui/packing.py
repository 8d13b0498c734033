"""Saves the names that a recording needs in the pack beside it."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from perf_tui.analysis.profile.code_sites import resolve_every_stack
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.sources.files import rotated_pieces
from perf_tui.symbols.binary import Binary, Symbol
from perf_tui.symbols.pack import encode_pack, is_pack, pack_path, save_pack
from perf_tui.symbols.symbolizer import Symbolizer


class Packed(NamedTuple):
    size: int
    functions: dict[Binary, int]


def write_pack(recording: Path, snapshot: Snapshot, symbolizer: Symbolizer) -> Packed:
    path = pack_path(recording)
    _refuse_to_lose(path, snapshot)
    resolve_every_stack(snapshot, symbolizer)
    used: dict[Binary, set[Symbol]] = defaultdict(set)
    for number, symbols in symbolizer.extents.items():
        used[symbolizer.functions[number].binary] |= symbols
    binaries = symbolizer.catalogue.binaries
    entries = [
        (key, each, used[each])
        for key, each in binaries.items()
        if used[each] or any(each.rules.values())
    ]
    packed = encode_pack(snapshot.recording, entries)
    # A folder has its header in `data`, and a rotating perf leaves only its pieces.
    files = [recording / "data", recording, *reversed(rotated_pieces(recording))]
    try:
        save_pack(path, packed, next(filter(Path.exists, files), recording).stat())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    return Packed(len(packed), {each: len(used[each]) for each in binaries.values()})


def _refuse_to_lose(path: Path, snapshot: Snapshot) -> None:
    if is_pack(path):
        if snapshot.recording.diagnostics.is_abandoned or snapshot.is_trimmed:
            raise UserError(
                f"Only a part of the recording was loaded, and {path} may have the only copy of "
                "other parts' names. Load it whole, or move that file away."
            )
    elif path.is_file() and not path.is_symlink() and path.stat().st_size:
        raise UserError(f"{path} is no pack, and will not be overwritten. Move it away.")
