from argparse import Namespace
from pathlib import Path

from perf_tui.api import Detail
from perf_tui.cli.inputs import open_input
from perf_tui.cli.output import emit, refuse_to_overwrite_recording
from perf_tui.errors import UserError
from perf_tui.present.sheet import Sheet
from perf_tui.present.units import size
from perf_tui.symbols.pack import pack_path


def run(arguments: Namespace) -> None:
    if arguments.file == "-":
        raise UserError("A pack lies next to its recording, so save the recording to a file first.")
    path = pack_path(Path(arguments.file))
    refuse_to_overwrite_recording(path, arguments.file, is_for_pack=True)
    given = open_input(arguments, Detail.RECORDS)
    packed = given.write_pack(Path(arguments.file))
    rows = [
        {"path": binary.path, "status": binary.status()[0].value, "functions": count}
        for binary, count in packed.functions.items()
    ]
    cells = [[str(row[key]) for key in ("functions", "status", "path")] for row in rows]
    emit(
        arguments,
        {
            "complete": given.snapshot.recording.complete,
            "path": str(path),
            "bytes": packed.size,
            "binaries": rows,
        },
        given.hints(),
        lambda: [
            Sheet([">Functions", "Status", "Binary"], cells),
            f"Wrote {path} ({size(packed.size)}).",
        ],
        rows,
        ("path", "status", "functions"),
    )
