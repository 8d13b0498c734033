from argparse import Namespace
from typing import Any

from perf_tui.analysis.family_hints import can_show_locks, lock_hints, nameless_lock_hints
from perf_tui.analysis.locks.table import UNKNOWN, Lock
from perf_tui.api import Opening
from perf_tui.cli.inputs import Input
from perf_tui.cli.output import Part, emit
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.locks import holder_name, holders_text
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import plural, short_symbol
from perf_tui.present.units import DASH, duration

_DEFAULT_LIMIT = 20
_NAME_CELLS = 40
_HEADINGS = ("Lock", "Kind", ">Waiters", ">Waits", ">Total", ">Max", "Waits in", "Held by")
_COLUMNS = (
    *("name", "kind", "pid", "address", "waiters", "waits", "unanswered"),
    *("wait_total_ns", "wait_max_ns", "waits_in", "held_by"),
)


def run(arguments: Namespace, opening: Opening) -> None:
    given = Input(opening, arguments)
    snapshot, found = given.snapshot, given.locks()
    is_for_people = not (arguments.json or arguments.csv)
    shown = found[: arguments.limit or (_DEFAULT_LIMIT if is_for_people else None)]
    rows = [_values(snapshot, lock) for lock in shown]

    def table() -> list[Part]:
        if not found:
            return ["No selected thread waited for a lock."] * can_show_locks(snapshot)
        left = f"{plural(len(found) - len(shown), 'lesser lock')} left out; see -n {len(found)}."
        cells = [_cells(snapshot, lock) for lock in shown]
        return [Sheet(_HEADINGS, cells), *[left] * (len(shown) < len(found))]

    emit(
        arguments,
        {"complete": snapshot.recording.complete, "locks": rows},
        given.hints()
        + lock_hints(snapshot)
        + nameless_lock_hints(snapshot) * any(lock.name == UNKNOWN for lock in shown),
        table,
        (
            row | {"held_by": holders_text(snapshot, lock)}
            for row, lock in zip(rows, shown, strict=True)
        ),
        _COLUMNS,
    )


def _values(snapshot: Snapshot, lock: Lock) -> dict[str, Any]:
    return {
        **{"name": lock.name, "kind": lock.kind, "pid": lock.identity.pid, "address": lock.address},
        **{"waiters": len(lock.waiters), "waits": len(lock.waits)},
        "unanswered": int(lock.waits.is_unanswered.sum()),
        **{"wait_total_ns": lock.total, "wait_max_ns": int(lock.waits.length.max())},
        "wait_max_start_ns": int(lock.waits.start[lock.waits.length.argmax()]),
        "waits_in": lock.waits_in and lock.waits_in.name,
        "held_by": [
            {
                "comm": holder_name(snapshot, holder),
                "function": holder.function and holder.function.name,
                "percent": round(holder.percent, 3),
                "tids": snapshot.tids[holder.threads].tolist(),
            }
            for holder in lock.holders
        ],
    }


def _cells(snapshot: Snapshot, lock: Lock) -> list[str]:
    return [
        *(lock.name, lock.kind, f"{len(lock.waiters):,}", f"{len(lock.waits):,}"),
        *(duration(lock.total), duration(lock.waits.length.max())),
        short_symbol(lock.waits_in.name, _NAME_CELLS) if lock.waits_in else DASH,
        holders_text(snapshot, lock) or DASH,
    ]
