"""The latency table as rows and as text."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from perf_parsers.columns import Column
from perf_tui.analysis.hints import NO_CGROUPS, schedule_hints
from perf_tui.analysis.latency import SORT_KEYS, LatencyTable
from perf_tui.cli.inputs import Input, selection_of
from perf_tui.cli.output import emit
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import shown_name
from perf_tui.present.units import DASH, duration

_ALIASES = {"switches": "switch", "yields": "yield", "preempts": "preempt", "name": "comm"}


def print_latency(arguments: Namespace, finish_loading: Callable[[], Snapshot]) -> None:
    keys = [_ALIASES.get(key.strip(), key.strip()) for key in arguments.sort]
    if unknown := [key for key in keys if key not in SORT_KEYS]:
        raise UserError(f"Cannot sort by {unknown[0]!r}. Choose from: {', '.join(SORT_KEYS)}")
    snapshot = finish_loading()
    given = Input(arguments.file, snapshot, selection_of(arguments, snapshot), arguments)
    table = LatencyTable(snapshot, given.selection, arguments.group)
    rows = list(latency_rows(table, table.order(keys)[: arguments.limit]))
    hints = given.hints() + schedule_hints(snapshot, given.selection)
    if arguments.group == "cgroup" and not snapshot.can.cgroups:
        hints.append(NO_CGROUPS)
    emit(
        arguments,
        {
            "complete": snapshot.recording.complete,
            "wakeups_recorded": snapshot.can.wakeups,
            "threads": rows,
        },
        hints,
        lambda: [latency_sheet(table, rows, given.clock)] if rows else [],
        rows,
        ("tid", "pid", "comm"),
    )


def latency_rows(table: LatencyTable, rows: Column) -> Iterator[dict[str, Any]]:
    """A group has the tid and pid of its member with the longest wait."""
    snapshot = table.snapshot
    figures = {
        **{"threads": table.sizes, "switches": table.switches, "yields": table.yields},
        **{"preempts": table.preempts, "delays": table.delays, "delay_total_ns": table.delay_total},
        **{"delay_avg_ns": table.average, "delay_p50_ns": table.p50_and_p99[0]},
        **{"delay_p99_ns": table.p50_and_p99[1], "delay_max_ns": table.worst},
        "delay_max_start_ns": (table.worst_end - table.worst) - (table.worst < 0),
        **{"delay_max_end_ns": table.worst_end, "open_wait_ns": table.open_wait},
        "migrations": table.migrations,
    }
    columns = [
        values[rows].tolist() for values in (table.last_cpu, table.states, *figures.values())
    ]
    for row, last_cpu, states, *values in zip(rows.tolist(), *columns, strict=True):
        number = int(table.thread[row])
        thread = snapshot.threads[number]
        yield {
            **{"tid": thread.tid, "pid": thread.pid, "comm": table.name(row)},
            **{
                key: None if value < 0 else value
                for key, value in zip(figures, values, strict=True)
            },
            **{"last_cpu": last_cpu, "cgroup": snapshot.cgroup_of(number)},
            "states_ns": dict(zip(State.NAMES, states, strict=True)),
        }


def latency_sheet(
    table: LatencyTable, rows: list[dict[str, Any]], clock: Callable[[int], str]
) -> Sheet:
    can = table.snapshot.can

    def known(value: object, is_known: bool) -> str:
        return str(value) if is_known else DASH

    number = {"thread": "tid", "process": "pid"}.get(table.grouping, "threads")
    columns: dict[str, Callable[[dict[str, Any]], str]] = {
        table.grouping.capitalize(): lambda row: shown_name(row["comm"]),
        ">" + (number.capitalize() if number == "threads" else number.upper()): lambda row: str(
            row[number] or DASH
        ),
        ">CPU": lambda row: known(row["last_cpu"], row["last_cpu"] >= 0),
        ">Runtime": lambda row: known(duration(row["states_ns"]["running"]), can.states),
        ">Switches": lambda row: str(row["switches"]),
        ">Yields": lambda row: known(row["yields"], can.tells_kinds),
        ">Preempts": lambda row: known(row["preempts"], can.tells_kinds),
        ">Avg": lambda row: duration(row["delay_avg_ns"]),
        ">p99": lambda row: duration(row["delay_p99_ns"]),
        ">Max": lambda row: duration(row["delay_max_ns"]),
        ">Max at": lambda row: clock(row["delay_max_end_ns"] or -1),
    }
    if any(row["open_wait_ns"] for row in rows):
        columns[">Open wait"] = lambda row: duration(row["open_wait_ns"])
    return Sheet(list(columns), [[cell(row) for cell in columns.values()] for row in rows])
