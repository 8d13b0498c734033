"""Prints a tally in all of its cuts."""

from collections.abc import Sequence
from typing import Any

from perf_tui.analysis.hardware.tally import Tally
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import emit
from perf_tui.present.hardware import Cut, cut_columns, cut_rows, cut_sheet, tally_summary

_ROWS_SHOWN = 20


def emit_tally(
    given: Input, tally: Tally, cuts: Sequence[Cut], values: dict[str, Any], hints: list[str]
) -> None:
    """CSV has the first cut."""
    limit = given.arguments.limit
    rows = {cut.key: cut_rows(tally, cut, limit) for cut in cuts}
    telling = [cut for cut in cuts if any(row[cut.labels[0]] != "N/A" for row in rows[cut.key])]
    emit(
        given.arguments,
        {"complete": given.snapshot.recording.complete, **values, **rows},
        given.hints() + hints,
        lambda: [
            tally_summary(tally),
            *(cut_sheet(tally, c, rows[c.key][: limit or _ROWS_SHOWN]) for c in telling),
        ],
        rows[cuts[0].key],
        cut_columns(tally, cuts[0]),
    )
