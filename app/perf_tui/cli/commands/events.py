from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from typing import Any

from perf_tui.analysis.events.listing import EventList, EventPage, EventRow
from perf_tui.analysis.events.search import matching
from perf_tui.api import Opening
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import Lines, emit
from perf_tui.present.events import EventTable

_FIRST_PAGE, _LARGEST_PAGE = 1 << 10, 1 << 13  # the first is small, for `| head`
_CSV_COLUMNS = (
    *("time_ns", "cpu", "tid", "comm", "event", "switch"),
    *("wait_ns", "delay_ns", "run_ns", "fields"),
)


def run(arguments: Namespace, opening: Opening) -> None:
    given = Input(opening, arguments)
    pages = _pages(given.events(), arguments.grep, arguments.limit)
    rows = chain.from_iterable(page.rows() for page in pages)

    def table() -> Iterator[str | Lines]:
        layout = EventTable(given.snapshot, given.wall_clock_offset)
        yield layout.heading()
        yield from (Lines(layout.text(page)) for page in pages)

    emit(
        arguments,
        {
            "complete": given.snapshot.recording.complete,
            "events": (_values(given, row) for row in rows),
        },
        given.hints(),
        table,
        (
            {**_values(given, row), "fields": " ".join(f"{n}={v}" for n, v in row.fields.items())}
            for row in rows
        ),
        _CSV_COLUMNS,
    )


def _pages(events: EventList, query: str | None, limit: int | None) -> Iterator[EventPage]:
    first, size, left = 0, _FIRST_PAGE, len(events) if limit is None else limit
    while first < len(events) and left > 0:
        samples = events.samples(first, first + size)
        samples = (samples[matching(events, samples, query)] if query else samples)[:left]
        if len(samples):
            yield events.page(samples)
        first, size, left = first + size, min(4 * size, _LARGEST_PAGE), left - len(samples)


def _values(given: Input, row: EventRow) -> dict[str, Any]:
    return {
        **{"time_ns": row.time, "cpu": row.cpu if row.cpu >= 0 else None},
        "tid": given.snapshot.threads[row.thread].tid if row.thread >= 0 else -1,
        **{"comm": row.comm, "event": row.name, "switch": row.switch or None},
        **{"wait_ns": row.wait, "delay_ns": row.delay, "run_ns": row.run, "fields": row.fields},
    }
