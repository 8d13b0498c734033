from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from perf_tui.analysis.code_sites import resolve_every_stack
from perf_tui.cli.inputs import open_input
from perf_tui.cli.output import emit, refuse_to_overwrite_recording
from perf_tui.errors import UserError
from perf_tui.loading.options import Detail
from perf_tui.present.sheet import Sheet
from perf_tui.present.units import size
from perf_tui.symbols.binary import Binary, Symbol
from perf_tui.symbols.pack import encode_pack, pack_path


def run(arguments: Namespace) -> None:
    if arguments.file == "-":
        raise UserError("A pack lies next to its recording, so save the recording to a file first.")
    path = pack_path(Path(arguments.file))
    refuse_to_overwrite_recording(path, arguments.file)
    given = open_input(arguments, Detail.RECORDS)
    symbolizer = given.symbolizer
    resolve_every_stack(given.snapshot, symbolizer)
    used: dict[Binary, set[Symbol]] = defaultdict(set)
    for number, symbols in symbolizer.extents.items():
        used[symbolizer.functions[number].binary] |= symbols
    binaries = symbolizer.catalogue.binaries
    entries = [
        (key, each, used[each])
        for key, each in binaries.items()
        if used[each] or any(each.rules.values())
    ]
    packed = encode_pack(given.snapshot.recording, entries)
    try:
        path.write_bytes(packed)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    rows = [
        {"path": b.path, "status": b.standing.value, "functions": len(used[b])}
        for b in binaries.values()
    ]
    cells = [[str(row[key]) for key in ("functions", "status", "path")] for row in rows]
    emit(
        arguments,
        {
            "complete": given.snapshot.recording.complete,
            "path": str(path),
            "bytes": len(packed),
            "binaries": rows,
        },
        given.hints(),
        lambda: [
            Sheet([">Functions", "Status", "Binary"], cells),
            f"Wrote {path} ({size(len(packed))}).",
        ],
        rows,
        ("path", "status", "functions"),
    )
