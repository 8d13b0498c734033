"""Threads and their priorities in words."""

from collections import Counter

from perf_parsers.model.events import INTERRUPT, NO_TASK, PRIORITY_BASE
from perf_tui.index.priorities import policy_of, priority_name
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE
from perf_tui.present.text import shown_name
from perf_tui.present.units import DASH


def thread_name(snapshot: Snapshot, thread: int) -> str:
    special = {INTERRUPT: "an interrupt", NO_TASK: "[unknown]", IDLE: "[idle]"}
    return special.get(thread) or shown_name(snapshot.threads[thread].name)


def namesakes(snapshot: Snapshot) -> Counter[str]:
    return snapshot.memo("namesakes", lambda: Counter(each.name for each in snapshot.threads))


def identity(snapshot: Snapshot, thread: int) -> str:
    """What tells it from its namesakes: a process's pid, or a thread's tid. Empty with none."""
    if thread <= IDLE or namesakes(snapshot)[(known := snapshot.threads[thread]).name] < 2:
        return ""
    return str(known.tid) if known.tid == known.pid else f"tid {known.tid}"


def unique_name(snapshot: Snapshot, thread: int, *remarks: str) -> str:
    """As in "postgres (9730)"."""
    return with_remarks(thread_name(snapshot, thread), identity(snapshot, thread), *remarks)


def with_remarks(name: str, *remarks: str) -> str:
    said = ", ".join(filter(None, remarks))
    return f"{name} ({said})" if said else name


def priority_text(priority: int | None) -> str:
    return DASH if priority is None else priority_name(priority) or DASH


def priority_values(priority: int) -> dict[str, str | int | None]:
    """For JSON, with the kernel's own number."""
    policy = policy_of(priority)
    return {"policy": policy, "priority": priority + PRIORITY_BASE if policy else None}
