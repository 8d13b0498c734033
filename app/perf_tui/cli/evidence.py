"""What stands behind a verdict, as text."""

from collections.abc import Iterator

from perf_tui.analysis.explain.explanation import Evidence
from perf_tui.cli.output import wrap
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.evidence import evidence_notes, holder_sheet, path_sheet
from perf_tui.present.sheet import sheet_lines


def evidence_lines(snapshot: Snapshot, evidence: Evidence, indent: str) -> Iterator[str]:
    for sheet in (path_sheet(snapshot, evidence), holder_sheet(snapshot, evidence)):
        yield from (indent + line for line in sheet_lines(sheet) if sheet.rows)
    for note in evidence_notes(snapshot, evidence):
        yield from wrap(note, indent)
