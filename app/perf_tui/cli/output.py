"""Prints a result as a table, JSON or CSV, and its hints on standard error."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from perf_parsers.header import MAGICS
from perf_tui.errors import UserError
from perf_tui.present.sheet import Sheet, sheet_lines
from perf_tui.present.text import safe

Row = Mapping[str, Any]
_FORMULA_STARTS = ("=", "+", "-", "@")


def emit(
    arguments: Namespace,
    values: Mapping[str, Any],
    hints: Iterable[str],
    table: Callable[[], Iterable[str | Sheet]],
    csv_rows: Iterable[Row],
    csv_columns: Sequence[str] = (),
) -> None:
    """An iterator is written as it is read. `csv_columns` serves if there is no row."""
    hints = list(dict.fromkeys(hints))
    if arguments.json:
        write_lines(_json_lines({**values, "hints": hints}))
        return
    if arguments.csv:
        _write_csv(csv_rows, csv_columns)
    else:
        write_table(table())
    print_hints(hints)


def refuse_to_overwrite_recording(output: Path, recording: str) -> None:
    if output.is_file():
        with output.open("rb") as file:
            is_recording = file.read(8) in MAGICS
        folder = output.resolve().parent
        if is_recording or (
            os.path.exists(recording) and any(map(Path(recording).samefile, (output, folder)))
        ):
            raise UserError(f"{output} is a recording, and will not be overwritten.")


def print_hints(hints: Iterable[str]) -> None:
    sys.stdout.flush()
    for hint in hints:
        print(f"Note: {safe(hint)}", file=sys.stderr)


def write_table(parts: Iterable[str | Sheet]) -> None:
    write_lines(_table_lines(parts))


def write_lines(lines: Iterable[str]) -> None:
    _escape_what_cannot_be_encoded()
    sys.stdout.writelines(line + "\n" for line in lines)


def _escape_what_cannot_be_encoded() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _table_lines(parts: Iterable[str | Sheet]) -> Iterator[str]:
    is_first = True
    for part in parts:
        if isinstance(part, Sheet):
            if part.title:
                yield from [part.title] if is_first else ["", part.title]
            yield from ("  " * bool(part.title) + line for line in sheet_lines(part))
        else:
            yield safe(part)
        is_first = False


def _json_lines(values: Mapping[str, Any]) -> Iterator[str]:
    """A list has an item on each line, which suits both grep and a huge result."""
    import json

    yield "{"
    for place, (key, value) in enumerate(values.items(), 1):
        comma = "," * (place < len(values))
        if not isinstance(value, list | Iterator):
            yield f' "{key}": {json.dumps(value)}{comma}'
            continue
        waiting = f' "{key}": ['
        for number, item in enumerate(value):
            yield waiting + "," * (number > 0)
            waiting = f"  {json.dumps(item)}"
        yield f"{waiting}]{comma}"
    yield "}"


def _write_csv(rows: Iterable[Row], columns: Sequence[str]) -> None:
    import csv

    _escape_what_cannot_be_encoded()
    writer, has_heading = csv.writer(sys.stdout, lineterminator="\n"), False
    for row in rows:
        cells = dict(_flattened(row))
        if not has_heading:
            writer.writerow(cells)
            has_heading = True
        writer.writerow(map(_cell, cells.values()))
    if not has_heading:
        writer.writerow(columns)


def _flattened(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = safe(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text  # no formulas
