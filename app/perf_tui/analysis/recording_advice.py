"""What to record next. It is never what made the recording at hand, which would change nothing."""

from perf_tui.families import FAMILIES
from perf_tui.index.snapshot import Snapshot

_LEAST_BUFFER_MIB, _BUFFER_GROWTH = 64, 4


def default_recording(snapshot: Snapshot, lead: str = "Record") -> str:
    """Empty if it has all that `perf-tui record` would give."""
    info, can = snapshot.recording, snapshot.can
    if can.all_wakeups and can.switch_stacks and any(event.is_clock for event in info.events):
        return ""
    if not info.is_from_own_recorder:
        return f"{lead} with: sudo perf-tui record -- COMMAND"
    if not can.all_wakeups:
        return f"{lead} as root, on a machine that allows tracepoints."
    return f"{lead} without --light."


def more_events(snapshot: Snapshot, lead: str, *families: str) -> list[str]:
    """Empty if they were recorded, as far as the kernel had their events."""
    recorded = {event.tracepoint for event in snapshot.recording.events}
    wanted = [
        name
        for name in families
        if recorded.isdisjoint(event.tracepoint for event in FAMILIES[name].RECORDED)
    ]
    return [f"{lead}: sudo perf-tui record --with {','.join(wanted)} -- COMMAND"] * bool(wanted)


def larger_buffers(snapshot: Snapshot) -> str:
    """As an option."""
    return f"-m {max(_BUFFER_GROWTH * snapshot.recording.buffer_bytes >> 20, _LEAST_BUFFER_MIB)}M"
