from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from perf_tui.analysis.hints import diagnosis_hints
from perf_tui.api import Opening
from perf_tui.cli.findings import finding_lines, finding_values
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import emit, wrap
from perf_tui.present.finding import nothing_found, unexamined_hint
from perf_tui.present.text import plural

_DEFAULT_LIMIT = 5
_CULPRIT_COLUMNS = ("tid", "pid", "comm", "function")
_COLUMNS = ("verdict", "cause", "start_ns", "duration_ns", "count", "advice")


def run(arguments: Namespace, opening: Opening) -> None:
    given = Input(opening, arguments)
    snapshot, selection, clock = given.snapshot, given.selection, given.clock
    found = given.diagnose(arguments.longer_than)
    is_for_people = not (arguments.json or arguments.csv)
    shown = found.findings[: arguments.limit or (_DEFAULT_LIMIT if is_for_people else None)]
    code = given.code()

    def lines() -> Iterator[str]:
        yield from finding_lines(code, shown, clock)
        if left := len(found.findings) - len(shown):
            yield from (
                "",
                f"{plural(left, 'shorter finding')} left out; see -n {len(found.findings)}.",
            )
        if not shown:
            yield from wrap(nothing_found(snapshot, selection, found))

    rows = [] if is_for_people else [finding_values(code, each, clock) for each in shown]
    emit(
        arguments,
        {"complete": snapshot.recording.complete, "unexamined": found.unexamined, "findings": rows},
        given.hints({frame.binary for each in shown for frame in each.blame.place.stack})
        + [unexamined_hint(found)] * bool(found.unexamined)
        + diagnosis_hints(snapshot, selection),
        lines,
        map(_csv_row, rows),
        (*_COLUMNS, "victims", *(f"culprit.{key}" for key in _CULPRIT_COLUMNS)),
    )


def _csv_row(row: dict[str, Any]) -> dict[str, Any]:
    return {
        **{key: row[key] for key in _COLUMNS},
        "victims": " ".join(str(victim["tid"]) for victim in row["victims"]),
        "culprit": {key: (row["culprit"] or {}).get(key) for key in _CULPRIT_COLUMNS},
    }
