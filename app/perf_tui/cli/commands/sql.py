import math
from argparse import Namespace
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from perf_tui.api import Detail
from perf_tui.cli.inputs import open_input
from perf_tui.cli.output import Part, emit
from perf_tui.present.sheet import Sheet
from perf_tui.present.units import DASH
from perf_tui.tables.catalogue import table_hints, tables_of
from perf_tui.tables.database import database
from perf_tui.tables.schema import SCHEMAS, Schema


def run(arguments: Namespace) -> None:
    if arguments.schema:
        _describe(arguments)
        return
    given = cache(lambda: open_input(arguments, Detail.RECORDS))
    with database(given, arguments.max_memory) as tables:
        names, rows = tables.query(arguments.query)
        names = _distinct(names)
        records = (dict(zip(names, map(_plain, row), strict=True)) for row in rows)
        hints = [hint for name in tables.built for hint in table_hints(given(), name)]
        emit(
            arguments,
            {
                "complete": not tables.built or given().snapshot.recording.complete,
                "columns": names,
                "rows": records,
            },
            (given().hints() if tables.built else []) + hints,
            lambda: [_sheet(names, list(records))],
            ({name: _flat(value) for name, value in each.items()} for each in records),
            names,
        )


def _distinct(names: list[str]) -> list[str]:
    """A join can give two columns one name, and an object has room for only one of them."""
    found: list[str] = []
    for name in names:
        others = (f"{name}_{number}" for number in range(1, len(names) + 1))
        found.append(next(n for n in others if n not in names + found) if name in found else name)
    return found


def _plain(value: Any) -> Any:
    """As JSON can have it."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _flat(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{key}={_flat(each)}" for key, each in value.items()]
    return ", ".join(map(_text, value)) if isinstance(value, list) else value


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 0.1 else f"{value:.3g}"
    return (
        DASH if value is None else str(value).lower() if type(value) is bool else str(_flat(value))
    )


def _sheet(names: list[str], records: list[dict[str, Any]]) -> Sheet:
    headings = [
        ">" * any(type(each[name]) in (int, float) for each in records) + name for name in names
    ]
    return Sheet(headings, [list(map(_text, each.values())) for each in records])


def _describe(arguments: Namespace) -> None:
    """Without a recording, the tables that every one has."""
    schemas, hints = SCHEMAS, ["Name a recording to see the tables of its tracepoints too."]
    if arguments.file:
        given = open_input(arguments, Detail.STATES)
        schemas = {name: source.schema for name, source in tables_of(given).items()}
        hints = given.hints()
    rows = [
        {"table": table, "column": name, "type": kind.sql, "meaning": meaning}
        for table, schema in schemas.items()
        for name, kind, meaning in schema.columns
    ]
    emit(arguments, {"rows": rows}, hints, lambda: _schema_lines(schemas), rows, list(rows[0]))


def _schema_lines(schemas: dict[str, Schema]) -> Iterator[Part]:
    for table, schema in schemas.items():
        cells = [[name, kind.sql, meaning] for name, kind, meaning in schema.columns]
        yield Sheet(["", "", ""], cells, f"{table}: {schema.meaning}")
