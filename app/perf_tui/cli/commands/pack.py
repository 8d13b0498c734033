from argparse import Namespace
from pathlib import Path

from perf_tui.api import Detail
from perf_tui.cli.inputs import open_input
from perf_tui.cli.output import emit
from perf_tui.errors import UserError
from perf_tui.present.sheet import Sheet
from perf_tui.present.units import size
from perf_tui.symbols.pack_files import refuse_other_file
from perf_tui.writing import is_stream


def run(arguments: Namespace) -> None:
    if arguments.file == "-" or is_stream(Path(arguments.file)):
        raise UserError("A pack lies next to its recording, so save the recording to a file first.")
    refuse_other_file(Path(arguments.file))
    given = open_input(arguments, Detail.RECORDS)
    packed = given.write_pack(Path(arguments.file))
    path, length = packed.path, packed.path.stat().st_size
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
            "bytes": length,
            "binaries": rows,
        },
        given.hints(),
        lambda: [
            Sheet([">Functions", "Status", "Binary"], cells),
            f"Wrote {path} ({size(length)}).",
        ],
        rows,
        ("path", "status", "functions"),
    )
