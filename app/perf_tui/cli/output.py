"""Prints a result as a table, JSON or CSV, and its hints on standard error."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from perf_tui.errors import UserError
from perf_tui.present.sheet import Sheet, sheet_lines
from perf_tui.present.text import safe

Row = Mapping[str, Any]
_WIDTH = 100
_LINES_AT_ONCE = 500
_FORMULA_STARTS = ("=", "+", "-", "@")


Part = str | Sheet | bytearray  # the last has whole lines of safe text, in UTF-8


def emit(
    arguments: Namespace,
    values: Mapping[str, Any],
    hints: Iterable[str],
    table: Callable[[], Iterable[Part]],
    csv_rows: Iterable[Row],
    csv_columns: Sequence[str],
) -> None:
    """An iterator is written as it is read. A column `a.b` is the key b under the key a."""
    hints = list(dict.fromkeys(hints))
    if arguments.json:
        write_lines(_json_lines({**values, "hints": hints}))
        return
    if arguments.csv:
        _write_csv(csv_rows, csv_columns)
    else:
        write_table(table())
    print_hints(hints)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """As `| head` does. The command's status is not changed by that."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except BrokenPipeError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def known_words(words: Iterable[str], known: Sequence[str], verb: str) -> list[str]:
    keys = list(dict.fromkeys(word.strip() for word in words))
    if unknown := [key for key in keys if key not in known]:
        raise UserError(f"Cannot {verb} by {unknown[0]!r}. Choose from: {', '.join(known)}")
    return keys


def encoded(lines: Iterable[str]) -> Iterator[bytes]:
    return (f"{line}\n".encode() for line in lines)


def wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """No name or path is broken, so that each can be searched for and copied."""
    import textwrap

    return textwrap.wrap(
        safe(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=first if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def print_hints(hints: Iterable[str]) -> None:
    sys.stdout.flush()
    for hint in hints:
        print(f"Note: {safe(hint)}", file=sys.stderr)


def say(*lines: str) -> None:
    """On standard error, where there still is one: a recording has to be finished regardless."""
    for line in filter(None, lines):
        with suppress(OSError):
            # In one write, or a workload's own output can land before the line's end.
            print(safe(line) + "\n", end="", file=sys.stderr, flush=True)


def write_table(parts: Iterable[Part]) -> None:
    _escape_what_cannot_be_encoded()
    for place, part in enumerate(parts):
        if isinstance(part, bytearray):
            _write_encoded(part)
        else:
            lines = _sheet_lines(part, not place) if isinstance(part, Sheet) else [safe(part)]
            sys.stdout.writelines(line + "\n" for line in lines)


def write_lines(lines: Iterable[str]) -> None:
    _escape_what_cannot_be_encoded()
    sys.stdout.writelines(line + "\n" for line in lines)


def _write_encoded(lines: bytearray) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding == "utf-8":
        sys.stdout.flush()
        sys.stdout.buffer.write(lines)
    else:
        sys.stdout.write(lines.decode())


def _escape_what_cannot_be_encoded() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _sheet_lines(sheet: Sheet, is_first: bool) -> Iterator[str]:
    """Several come as one, which is much quicker to write."""
    if sheet.title:
        yield from [sheet.title] if is_first else ["", sheet.title]
    every, indent = sheet_lines(sheet), "  " * bool(sheet.title)
    while lines := list(islice(every, _LINES_AT_ONCE)):
        yield indent + f"\n{indent}".join(lines)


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
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    for row in rows:
        cells = dict(_flattened(row))
        writer.writerow([_cell(cells[column]) for column in columns])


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
