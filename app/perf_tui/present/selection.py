"""The selection in words, and what is wrong with it."""

from perf_tui.analysis import hints
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.text import listed, shown_name
from perf_tui.present.units import duration, seconds


def selection_text(selection: Selection, snapshot: Snapshot) -> str:
    names = [shown_name(t.name) for n in selection.threads[:9] for t in snapshot.threads[n : n + 1]]
    parts = [listed(names) if len(selection.threads) <= 3 else f"{len(selection.threads)} threads"]
    for word, values in (
        ("pid", selection.pids),
        ("tid", selection.tids),
        ("comm", selection.comms),
        ("cgroup", selection.cgroups),
        ("policy", selection.policies),
        ("prio", selection.priorities),
        ("CPU", selection.cpus),
    ):
        parts.append(f"{word} {listed([shown_name(str(v)) for v in values], 4)}" if values else "")
    if selection.trees:
        parts.append(f"pid {listed(list(map(str, selection.trees)), 4)} and descendants")
    if selection.has_range:
        start, end = selection.span(snapshot)
        parts.append(f"{seconds(start)} to {seconds(end)} ({duration(end - start)})")
    return ", ".join(filter(None, parts))


def selection_problems(snapshot: Snapshot, selection: Selection) -> list[str]:
    found = []
    if selection.has_threads and not selection.thread_mask(snapshot).any():
        found.append(hints.NO_MATCH)
    if (selection.policies or selection.priorities) and not snapshot.can.tells_blocked:
        found.append(hints.NO_PRIORITIES)
    first, last = selection.limits(snapshot)
    recording = snapshot.recording
    if selection.has_range and (
        first > (recording.last_time or 0) or last < (recording.first_time or 0)
    ):
        span = f"{seconds(recording.first_time)} to {seconds(recording.last_time)}"
        found.append(f"The selected time is outside the recording, which runs from {span}.")
    if selection.cpus and snapshot.can.switches and not len(snapshot.cpus):
        found.append("The recording has no CPU numbers. Record them with: perf record --sample-cpu")
    return found
