"""The title line, the parts of the off-CPU share, and the samples that it leaves out."""

import re
from collections import Counter

from perf_tui.analysis.profile.headline import Headline, Measure, OffCpu
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import State
from perf_tui.present.units import duration, perf_count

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


def other_events(snapshot: Snapshot, measure: Measure) -> list[str]:
    """Names the samples that a profile leaves out."""
    counts: Counter[str] = Counter()
    for number, event in enumerate(snapshot.recording.events):
        is_shown = event.is_off_cpu_time and measure.off_cpu is OffCpu.SAMPLES
        if (
            event.samples
            and number not in measure.events
            and not (is_shown or event.is_recorders_own)
        ):
            counts[event.name] += event.samples
    names = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    return [f"Other events have samples too: {names}. See one with --event NAME."] * bool(counts)
