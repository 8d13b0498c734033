"""The latency table as rows and as text."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from perf_parsers.columns import Column
from perf_tui.analysis.hints import NO_CGROUPS, schedule_hints
from perf_tui.analysis.sched.latency import SORT_KEYS, LatencyTable
from perf_tui.cli.inputs import Input, selection_of
from perf_tui.cli.output import emit, sort_keys
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import shown_name
from perf_tui.present.units import DASH, duration

_ALIASES = {"switches": "switch", "yields": "yield", "preempts": "preempt", "name": "comm"}
_CSV_COLUMNS = (
    *("tid", "pid", "comm", "threads", "switches", "yields", "preempts", "delays"),
    *(f"delay_{figure}_ns" for figure in ("total", "avg", "p50", "p99", "max")),
    *("delay_max_start_ns", "delay_max_end_ns", "open_wait_ns", "migrations", "last_cpu", "cgroup"),
    *(f"states_ns.{state}" for state in State.NAMES),
)


def print_latency(arguments: Namespace, finish_loading: Callable[[], Snapshot]) -> None:
    keys = sort_keys(arguments.sort, SORT_KEYS, _ALIASES, "sort")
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
        _CSV_COLUMNS,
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
    numbers = table.thread[rows].tolist()
    threads = [snapshot.threads[number] for number in numbers]
    columns = {
        "tid": [thread.tid for thread in threads],
        "pid": [thread.pid for thread in threads],
        "comm": list(map(table.name, rows.tolist())),
        **{key: _or_none(values[rows]) for key, values in figures.items()},
        "last_cpu": table.last_cpu[rows].tolist(),
        "cgroup": list(map(snapshot.cgroup_of, numbers)),
        "states_ns": [
            dict(zip(State.NAMES, each, strict=True)) for each in table.states[rows].tolist()
        ],
    }
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _or_none(figures: Column) -> list[int | None]:
    values = figures.astype(object)
    values[figures < 0] = None
    return list(values.tolist())


def _runtime(states: dict[str, int]) -> str:
    return DASH if states["unknown"] and not states["running"] else duration(states["running"])


def latency_sheet(
    table: LatencyTable, rows: list[dict[str, Any]], clock: Callable[[int], str]
) -> Sheet:
    can = table.snapshot.can

    def cells(key: str, show: Callable[[Any], str] = str, is_known: bool = True) -> list[str]:
        return [show(row[key]) for row in rows] if is_known else [DASH] * len(rows)

    number = {"thread": "tid", "process": "pid"}.get(table.grouping, "threads")
    heading = number.capitalize() if number == "threads" else number.upper()
    columns = {
        table.grouping.capitalize(): cells("comm", shown_name),
        f">{heading}": cells(number, lambda value: str(value or DASH)),
        ">CPU": cells("last_cpu", lambda cpu: str(cpu) if cpu >= 0 else DASH),
        ">Runtime": cells("states_ns", _runtime, can.states),
        ">Switches": cells("switches"),
        ">Yields": cells("yields", is_known=can.tells_kinds),
        ">Preempts": cells("preempts", is_known=can.tells_kinds),
        ">Avg": cells("delay_avg_ns", duration),
        ">p99": cells("delay_p99_ns", duration),
        ">Max": cells("delay_max_ns", duration),
        ">Max at": cells("delay_max_end_ns", lambda time: clock(time or -1)),
    }
    if any(row["open_wait_ns"] for row in rows):
        columns[">Open wait"] = cells("open_wait_ns", duration)
    return Sheet(list(columns), list(zip(*columns.values(), strict=True)))
