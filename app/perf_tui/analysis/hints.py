"""What a recording cannot show, and the command that would."""

from perf_parsers.abi import Sample
from perf_parsers.format_finder import FROM_PAYLOADS
from perf_tui.analysis.selection import Selection
from perf_tui.index.capabilities import Source
from perf_tui.index.snapshot import Snapshot

RECORD_DEFAULT = "sudo perf-tui record -- COMMAND"
RECORD_ALL = "perf sched record -- COMMAND"
RECORD_SWITCHES = "perf record --switch-events -- COMMAND"
RECORD_SAMPLES = "perf record -g --switch-events -- COMMAND"
RECORD_STACKS = "perf record -a -g -e cpu-clock -e sched:sched_switch -e sched:sched_waking"
NO_SWITCHES = (
    "This recording has no context switches, so it cannot tell when threads ran or waited. "
    f"Record them with: {RECORD_SWITCHES}"
)
NO_SAMPLES = f"This recording has no samples of running code. Record them with: {RECORD_SAMPLES}"
NO_WAKEUPS = (
    "Wake-ups were not recorded, so a wait for the CPU after a sleep counts as sleep. "
    f"Record them, as root, with: {RECORD_ALL}"
)
NO_SWITCH_STACKS = (
    "Switch-outs have no stacks, so where threads wait is unknown. "
    f"Record them, as root, with: {RECORD_STACKS}"
)
NO_MATCH = "No thread matches the selection."
NO_CGROUPS = "Cgroups were not recorded. Record them with: perf record -a --all-cgroups"
NO_WHOLE_CPUS = (
    "Only the traced tasks were recorded, so others that woke them or took their CPU are unseen. "
    f"Record whole CPUs, as root, with: {RECORD_ALL}"
)
NO_CLOCK = "This recording has no tie to the time of day. Record one with: perf record -k mono"
_NEARLY_ALL = 0.95


def warnings(snapshot: Snapshot) -> list[str]:
    """What is wrong with the recording itself."""
    recording, found = snapshot.recording, []
    if recording.damage:
        found.append(f"Partial result: {recording.damage}. All before that is shown.")
    if recording.memory_limit:
        found.append(
            f"Partial result: loading stopped at the memory limit of {recording.memory_limit >> 20}"
            " MiB. Pick a part with --time START,END, or raise --max-memory."
        )
    if not recording.finished:
        found.append("perf has not finished this file: it is still recording, or was killed.")
    if recording.lost_events:
        found.append(
            f"{recording.lost_events} events were lost, and time that they may hide is unknown. "
            "Record with larger buffers: perf record -m 64M"
        )
    if recording.late_events:
        found.append(
            f"{recording.late_events} events came too late to be put in order. "
            "Open the finished file, which is sorted as a whole."
        )
    if recording.malformed_records:
        found.append(f"{recording.malformed_records} malformed records were skipped.")
    return found + recording.warnings


def schedule_hints(snapshot: Snapshot, selection: Selection) -> list[str]:
    """What limits the states and delays."""
    recording, can, found = snapshot.recording, snapshot.can, []
    if selection.cgroups and not can.cgroups:
        found.append(NO_CGROUPS)
    if not recording.finished and any(event.attr.is_tracepoint for event in recording.events):
        origin = recording.formats_from
        found.append(
            f"Tracepoint formats come from {origin}."
            + (" Pass --formats DIR to be certain." if origin == FROM_PAYLOADS else "")
            if origin
            else "Tracepoints cannot be decoded yet. Pass --formats with a copy of events/."
        )
    if not can.switches:
        return [*found, NO_SWITCHES]
    if not can.switch_times:
        found.append(
            "The switches have no times, so there are only counts. "
            "Record times with: perf record -T --switch-events -- COMMAND"
        )
    if not can.tells_kinds:
        found.append(
            "Switch records from before Linux 4.17 do not tell a yield from a preempt. Record "
            f"with: {RECORD_ALL}; or, for a patched kernel, pass --switch-bit preempt or yield."
        )
    if not can.wakeups:
        found.append(NO_WAKEUPS)
    elif not can.whole_cpus:
        found.append(NO_WHOLE_CPUS)
    if can.source is Source.TASK_TRACEPOINT:
        found.append(
            "A task's own sched_switch misses most of its switch-ins, so much time is unknown. "
            "Add --switch-events to the perf record command."
        )
    if can.some_cpus_only:
        found.append(
            "Only some CPUs were recorded, so a wait that may have ended elsewhere is unknown. "
            "Record all with: perf record -a"
        )
    if recording.written_backward:
        found.append(
            "With --overwrite each CPU reaches back a different way, so the start is patchy."
        )
    if can.from_tracepoint and _has_wrong_states(recording.kernel_version):
        found.append(f"Linux {recording.kernel} stores wrong task states, so kinds may be wrong.")
    return found


def profile_hints(snapshot: Snapshot, selection: Selection) -> list[str]:
    events, can = snapshot.recording.events, snapshot.can
    found = schedule_hints(snapshot, selection)
    found = [hint for hint in found if hint not in (NO_WAKEUPS, NO_WHOLE_CPUS)]
    if not has_code_samples(snapshot):
        found.append(NO_SAMPLES)
    if can.off_cpu_samples:
        found = [hint for hint in found if hint != NO_SWITCHES]
        if not any(event.attr.is_clock for event in events) and not can.states:
            found.append(
                "Off-CPU time cannot be set against cycles. See it with --event offcpu-time, "
                "or record with: perf record --off-cpu -e cpu-clock"
            )
        if selection.has_range and any(event.is_off_cpu_time for event in events):
            found.append(
                "--off-cpu adds up short sleeps without times, so a range leaves them out."
            )
    elif can.states and not can.switch_stacks:
        found.append(NO_SWITCH_STACKS)
    return found


def diagnosis_hints(snapshot: Snapshot, selection: Selection) -> list[str]:
    found, can = schedule_hints(snapshot, selection), snapshot.can
    if can.states and not can.switch_stacks:
        found.append(
            "Switch-outs have no stacks, so a lock cannot be told from other sleeps. "
            f"Record them with: {RECORD_DEFAULT}"
        )
    elif can.states:
        found += _stepped_down(snapshot)
    if can.states and not has_code_samples(snapshot):
        found.append(NO_SAMPLES)
    return found


def nothing_sampled(snapshot: Snapshot, selection: Selection) -> str:
    """Why a profile is empty."""
    if selection.has_threads and not selection.thread_mask(snapshot).any():
        return NO_MATCH
    is_narrowed = selection != Selection() or snapshot.is_trimmed
    return (
        "The selection has no samples."
        if is_narrowed and has_code_samples(snapshot)
        else NO_SAMPLES
    )


def has_code_samples(snapshot: Snapshot) -> bool:
    return any(
        event.samples and not event.attr.is_tracepoint and not event.marks_switch_out
        for event in snapshot.recording.events
    )


def has_all_wait_stacks(snapshot: Snapshot) -> bool:
    return snapshot.can.switch_stacks and not _stepped_down(snapshot)


def _stepped_down(snapshot: Snapshot) -> list[str]:
    events = [event for event in snapshot.recording.events if event.marks_switch_out]
    switches = max(event.samples for event in events)
    stacks = max(e.samples for e in events if e.attr.has(Sample.CALLCHAIN | Sample.STACK_USER))
    if stacks >= _NEARLY_ALL * switches:
        return []
    return [
        f"Only {stacks / switches:.0%} of switch-outs have stacks, as when the recorder steps down "
        "on a busy machine. To keep them all, record with: --call-graph fp"
    ]


def _has_wrong_states(version: tuple[int, ...] | None) -> bool:
    if version is None or not (4, 14) <= version < (4, 20):
        return False
    return not (version >= (4, 19, 9) or (4, 14, 102) <= version < (4, 15))
