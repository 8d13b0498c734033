from argparse import Namespace
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from perf_tui.analysis.events.listing import EventList, EventRow
from perf_tui.analysis.events.search import matching
from perf_tui.cli.inputs import Input, open_input
from perf_tui.cli.output import emit
from perf_tui.loading.options import Detail
from perf_tui.present.events import fields_text
from perf_tui.present.sheet import aligned
from perf_tui.present.text import safe, shown_name
from perf_tui.present.units import DASH, duration

_EVENTS_AT_ONCE = 4096
_HEADINGS = (
    ">Time",
    ">CPU",
    "Thread",
    ">TID",
    "Event",
    "Switch",
    ">Wait",
    ">Delay",
    ">Run",
    "Fields",
)
_WIDTHS = (15, 3, 16, 7, 26, 11, 8, 8, 8, 6)


def run(arguments: Namespace) -> None:
    given = open_input(arguments, Detail.RECORDS)
    rows = islice(
        _rows(EventList(given.snapshot, given.selection), arguments.grep), arguments.limit
    )
    heading = [[heading.lstrip(">") for heading in _HEADINGS]]
    emit(
        arguments,
        {
            "complete": given.snapshot.recording.complete,
            "events": (_values(given, row) for row in rows),
        },
        given.hints(),
        lambda: aligned(chain(heading, (_cells(given, row) for row in rows)), _HEADINGS, _WIDTHS),
        (
            {**_values(given, row), "fields": " ".join(f"{n}={v}" for n, v in row.fields.items())}
            for row in rows
        ),
        (
            "time_ns",
            "cpu",
            "tid",
            "comm",
            "event",
            "switch",
            "wait_ns",
            "delay_ns",
            "run_ns",
            "fields",
        ),
    )


def _rows(events: EventList, query: str | None) -> Iterator[EventRow]:
    step = _EVENTS_AT_ONCE * (16 if query else 1)
    for first in range(0, len(events), step):
        samples = events.samples(first, first + step)
        yield from events.page(
            samples[matching(events, samples, query)] if query else samples
        ).rows()


def _tid(given: Input, row: EventRow) -> int:
    return given.snapshot.threads[row.thread].tid if row.thread >= 0 else -1


def _values(given: Input, row: EventRow) -> dict[str, Any]:
    return {
        **{"time_ns": row.time, "cpu": row.cpu if row.cpu >= 0 else None},
        "tid": _tid(given, row),
        **{"comm": row.comm, "event": row.name, "switch": row.switch or None},
        **{"wait_ns": row.wait, "delay_ns": row.delay, "run_ns": row.run, "fields": row.fields},
    }


def _cells(given: Input, row: EventRow) -> list[str]:
    times = [
        duration(time) if row.run is not None else "" for time in (row.wait, row.delay, row.run)
    ]
    return [
        *(
            DASH if row.time is None else given.clock(row.time),
            str(row.cpu) if row.cpu >= 0 else DASH,
        ),
        *(
            shown_name(row.comm),
            str(_tid(given, row)),
            safe(row.name),
            row.switch,
            *times,
            fields_text(row),
        ),
    ]
