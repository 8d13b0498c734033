from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from perf_tui.analysis.hints import profile_hints
from perf_tui.analysis.profile.headline import Headline
from perf_tui.analysis.profile.histogram import SORT_KEYS, Histogram, Row
from perf_tui.analysis.profile.wait_reasons import WaitSites
from perf_tui.api import Opening
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import emit, known_words
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import shown_name
from perf_tui.present.title import off_cpu_parts, other_events, parts_text, titles
from perf_tui.present.units import percent

_HEADINGS = {"comm": "Thread", "dso": "Binary", "symbol": "Function"}


def run(arguments: Namespace, opening: Opening) -> None:
    keys = known_words(arguments.sort, SORT_KEYS, "group")
    given = Input(opening, arguments)
    snapshot, selection = given.snapshot, given.selection
    title = given.headline(given.measure(arguments.event, not arguments.no_offcpu))
    rows, parts = report_rows(given, title, keys, arguments.limit), off_cpu_parts(title, snapshot)

    def table() -> Iterator[str | Sheet]:
        yield from title_lines(title, snapshot)
        if rows:
            yield ""
            yield report_sheet(rows, keys)

    values = {
        **{"complete": snapshot.recording.complete, "title": titles(title)[0]},
        **{"event": title.event_name, "event_count": title.total},
        **{"offcpu_percent": title.off_cpu_percent, "offcpu_parts": parts, "rows": rows},
    }
    emit(
        arguments,
        values,
        given.hints() + profile_hints(snapshot, selection) + other_events(snapshot, title.measure),
        table,
        rows,
        (*SORT_KEYS, "offcpu", "samples", "period", "self_percent", "children_percent", "waits_on"),
    )


def title_lines(title: Headline, snapshot: Snapshot) -> Iterator[str]:
    yield titles(title)[0]
    if parts := off_cpu_parts(title, snapshot):
        yield f"Off the CPU: {parts_text(parts)}"


def report_rows(
    given: Input, title: Headline, keys: list[str], limit: int | None
) -> list[dict[str, Any]]:
    sites = WaitSites(given.profile(title))
    histogram, labels = Histogram(sites.from_user_frame(), keys), sites.labels()
    pairs = zip(histogram.rows(limit), histogram.heaviest_stack.tolist(), strict=False)
    return [_values(row, labels.get(stack) if "symbol" in keys else None) for row, stack in pairs]


def _values(row: Row, waits_on: str | None) -> dict[str, Any]:
    return {
        **{"comm": row.comm, "dso": row.dso, "symbol": row.symbol, "offcpu": row.offcpu},
        **{"samples": row.samples, "period": row.self_weight},
        "self_percent": round(row.self_percent, 4),
        "children_percent": round(row.children_percent, 4),
        "waits_on": waits_on,
    }


def report_sheet(rows: list[dict[str, Any]], keys: list[str]) -> Sheet:
    has_waits = any(row["waits_on"] for row in rows)
    cells = [
        [
            *(percent(row["self_percent"], 2), percent(row["children_percent"], 2)),
            *(str(row["samples"]), "off" if row["offcpu"] else "on"),
            *(shown_name(row[key]) for key in keys),
            *[row["waits_on"] or ""] * has_waits,
        ]
        for row in rows
    ]
    names = [_HEADINGS[key] for key in keys]
    return Sheet([">Self", ">Children", ">Samples", "CPU", *names, *["Mostly"] * has_waits], cells)
