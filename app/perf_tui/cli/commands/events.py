from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

from perf_tui.analysis.events.listing import EventPage, EventRow
from perf_tui.analysis.events.search import matching, no_event_text
from perf_tui.api import Opening
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import Lines, emit, say
from perf_tui.present.event_fields import field_pieces, field_texts
from perf_tui.present.events import EventTable

_FIRST_PAGE, _LARGEST_PAGE = 1 << 10, 1 << 13  # the first is small, for `| head`
_CSV_COLUMNS = (
    *("time_ns", "cpu", "tid", "comm", "event", "switch"),
    *("wait_ns", "delay_ns", "run_ns", "fields", "text"),
)


def run(arguments: Namespace, opening: Opening) -> None:
    given = Input(opening, arguments)
    pages = _pages(given, arguments.grep, arguments.limit)
    rows = (
        _values(given, *pair)
        for page in pages
        for pair in zip(page.rows(), field_texts(given.code(), page), strict=True)
    )

    def table() -> Iterator[str | Lines]:
        layout = EventTable(given.code(), given.wall_clock_offset)
        yield layout.heading()
        yield from (Lines(layout.text(page)) for page in pages)

    emit(
        arguments,
        {
            "complete": given.snapshot.recording.complete,
            "events": rows,
        },
        given.hints(),
        table,
        (row | {"fields": " ".join(f"{n}={v}" for n, v in row["fields"].items())} for row in rows),
        _CSV_COLUMNS,
    )


def _pages(given: Input, query: str | None, limit: int | None) -> Iterator[EventPage]:
    events, word = given.events(), partial(field_pieces, given.code())
    first, size, left = 0, _FIRST_PAGE, len(events) if limit is None else limit
    wanted = left
    while first < len(events) and left > 0:
        samples = events.samples(first, first + size)
        samples = (samples[matching(events, samples, query, word)] if query else samples)[:left]
        if len(samples):
            yield events.page(samples)
        first, size, left = first + size, min(4 * size, _LARGEST_PAGE), left - len(samples)
    if query and left == wanted:
        say(f"Note: {no_event_text(given.snapshot, query)}")


def _values(given: Input, row: EventRow, text: str) -> dict[str, Any]:
    return {
        **{"time_ns": row.time, "cpu": row.cpu if row.cpu >= 0 else None},
        "tid": given.snapshot.threads[row.thread].tid if row.thread >= 0 else -1,
        **{"comm": row.comm, "event": row.name, "switch": row.switch or None},
        **{"wait_ns": row.wait, "delay_ns": row.delay, "run_ns": row.run, "fields": row.fields},
        "text": text,
    }
