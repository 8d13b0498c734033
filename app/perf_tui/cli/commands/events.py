from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from perf_parsers.model.details import Samples
from perf_tui.analysis.accumulate import on_both_cores
from perf_tui.analysis.events.listing import EventList, EventRow, has_own_rule
from perf_tui.analysis.events.search import matching, no_event_text
from perf_tui.api import Opening
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import Part, emit, say
from perf_tui.present.event_fields import field_pieces, field_texts
from perf_tui.present.events import EventTable

_FIRST_PAGE, _LARGEST_PAGE = 1 << 10, 1 << 14  # the first is small, for `| head`
_CSV_COLUMNS = (
    *("time_ns", "cpu", "tid", "comm", "event", "switch"),
    *("wait_ns", "delay_ns", "run_ns", "fields", "text"),
)


def run(arguments: Namespace, opening: Opening) -> None:
    given = Input(opening, arguments)
    events = given.events()
    pages = _pages(given, events, arguments.grep, arguments.limit)
    rows = (
        _values(given, *pair)
        for page in map(events.page, pages)
        for pair in zip(page.rows(), field_texts(given.code(), page), strict=True)
    )

    def table() -> Iterator[Part]:
        layout = EventTable(given.code(), given.wall_clock_offset)
        yield layout.heading()
        # The next match may be long in coming, and print rules keep the interpreter to themselves.
        recorded = (event.tracepoint for event in given.snapshot.recording.events if event.samples)
        at_once = 1 if arguments.grep or any(map(has_own_rule, recorded)) else 2
        while pair := list(islice(pages, at_once)):
            yield from on_both_cores(lambda each: layout.lines(events.page(each)), pair, True, 2)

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


def _pages(
    given: Input, events: EventList, query: str | None, limit: int | None
) -> Iterator[Samples]:
    word = partial(field_pieces, given.code())
    first, size, left = 0, _FIRST_PAGE, len(events) if limit is None else limit
    wanted = left
    while first < len(events) and left > 0:
        samples = events.samples(first, first + size)
        samples = (samples[matching(events, samples, query, word)] if query else samples)[:left]
        if len(samples):
            yield samples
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
