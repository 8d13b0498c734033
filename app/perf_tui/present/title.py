"""The title line, the parts of the off-CPU share, and the selection in words."""

import re

from perf_tui.analysis import hints
from perf_tui.analysis.profile.headline import Headline, OffCpu
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State
from perf_tui.present.text import listed, shown_name
from perf_tui.present.units import duration, perf_count, seconds

# Of a profile's stacks, where the last is an off-CPU sample.
STATE_WORDS = ("on CPU", "preempted", "woken", "sleeping", "blocked", "off CPU")


def titles(title: Headline) -> list[str]:
    """The full title, then ever shorter ones. The last is the percentage alone."""
    counts = []
    if title.event_name is not None:
        counts.append(f"{perf_count(title.on_samples)} of '{title.event_name}'")
    if title.measure.off_cpu is not OffCpu.NONE:
        counts.append(f"{perf_count(title.off_samples)} of 'offcpu'")
    elif title.off_samples:  # the event is offcpu-time itself
        counts = [f"{perf_count(title.off_samples)} of '{title.event_name}'"]
    share = "" if title.off_cpu_percent is None else f" ({title.off_cpu_percent}% offcpu)"
    samples = f"Samples: {', '.join(counts) or 0}"
    plain = re.sub(r"/[^']*/\w*'", "'", samples)  # without the event's options
    total = f", Event count: ~{title.total}"
    shorter = [samples + total, plain + total, plain, plain.partition(",")[0], ""]
    return [(start + share).strip() for start in shorter]


def amount_text(title: Headline, snapshot: Snapshot, weight: float, unit: str = " events") -> str:
    is_time = title.measure.weighs_time(snapshot)
    return duration(weight) if is_time else perf_count(round(weight)) + unit


def off_cpu_parts(title: Headline, snapshot: Snapshot) -> dict[str, float] | None:
    """Percentages of the same total as the off-CPU share, so they add up to it."""
    states = title.off_by_state
    if states is None or title.off_cpu_percent is None:
        return None
    parts = {
        "runnable": states[State.PREEMPTED] + states[State.WOKEN],
        "blocked": states[State.BLOCKED],
        "sleeping": states[State.SLEEPING],
    }
    total = max(sum(parts.values()) + title.running.sum(), 1)
    if not snapshot.can.tells_blocked:
        del parts["blocked"]
    return {name: float(100 * time / total) for name, time in parts.items()}


def parts_text(parts: dict[str, float] | None) -> str:
    shares = (parts or {}).items()
    return ", ".join(f"{'<1' if 0 < n < 1 else round(n)}% {name}" for name, n in shares)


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
