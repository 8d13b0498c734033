"""The files that commands make of the recordings that they have loaded."""

from collections.abc import Iterable
from pathlib import Path

from perf_tui.cli.inputs import Input
from perf_tui.errors import UserError
from perf_tui.writing import Access, Kind, is_stream, refuse_to_replace, write_file


def check_output(path: Path, kind: Kind) -> None:
    """So that a refusal does not wait for the load."""
    if not is_stream(path):
        refuse_to_replace(path, kind)


def refuse_if_abandoned(path: Path, *sources: Input) -> None:
    """The file would look whole, and could take the place of one that is."""
    for wrong in (each.snapshot.recording.diagnostics for each in sources):
        if wrong.is_abandoned:
            raise UserError(f"{path} was not written, as loading stopped: {wrong.damage}.")


def save(path: Path, chunks: Iterable[bytes], kind: Kind, *sources: Input) -> None:
    refuse_if_abandoned(path, *sources)
    write_file(path, chunks, kind, Access.of(*(each.path for each in sources)))
