"""What the events beyond the scheduler's would add, and how to record them."""

from collections.abc import Sequence

from perf_tui.analysis import hints
from perf_tui.analysis.recording_advice import default_recording, more_events
from perf_tui.analysis.spans.naming import architecture, is_listed
from perf_tui.families import FAMILIES, custom, lock, syscall, timer
from perf_tui.index.snapshot import Snapshot

_HOW_TO_RECORD = {
    custom.PROBE.kind: "Add both probes with: perf probe -x FILE FUNCTION, and FUNCTION%return",
    custom.KIND: "Name their two events with: --span NAME=BEGIN,END",
}


def span_hints(snapshot: Snapshot, kinds: Sequence[str] = ()) -> list[str]:
    recorded = {each.kind for each in snapshot.series if is_listed(each)}
    found = [
        " ".join([f"No {kind} spans were recorded.", *_how(snapshot, kind)])
        for kind in kinds
        if kind not in recorded
    ]
    if not recorded and not kinds:
        advice = more_events(snapshot, "Record some with", "syscalls", "disk", "irqs")
        found.append(
            "This recording has no events that pair into spans. Name two with --span. "
            + "".join(advice)
        )
    if thinned := [name for name in snapshot.can.thinned if not name.startswith("sched:")]:
        found.append(
            f"Only some hits of {', '.join(thinned)} were sampled, as -F or -c makes perf do, "
            "so they cannot be paired. Leave those options out."
        )
    counts = zip(snapshot.series, snapshot.unpaired, strict=False)
    if unpaired := sum(
        n for each, n in counts if is_listed(each) and each.kind in (kinds or recorded)
    ):
        found.append(
            f"Events whose other end was not recorded, as at the start, give no span: {unpaired:,}."
        )
    if recorded and snapshot.gaps:
        found.append("Spans that overlap a gap in the recording are left out.")
    if recorded and snapshot.can.some_cpus_only:
        found.append(
            "Only some CPUs were recorded. If a thread left them and came back, two of its spans "
            "can look like one. Record all with: perf record -a"
        )
    if syscall.BY_NUMBER in snapshot.series and not syscall.calls_of(
        arch := architecture(snapshot)
    ):
        found.append(f"System calls on {arch} go by number. For names, record: -e 'syscalls:*'")
    return found


def _how(snapshot: Snapshot, kind: str) -> list[str]:
    owners = [name for name, each in FAMILIES.items() if any(s.kind == kind for s in each.NAMERS)]
    return more_events(snapshot, "Record them with", *owners) if owners else [_HOW_TO_RECORD[kind]]


def can_show_locks(snapshot: Snapshot) -> bool:
    can = snapshot.can
    return (can.states and can.switch_stacks) or bool(snapshot.series_numbers(*lock.KERNEL_SERIES))


def lock_hints(snapshot: Snapshot) -> list[str]:
    can, found = snapshot.can, []
    if not (can.states and can.switch_stacks):
        found.append(
            "Switch-outs have no stacks, so a wait for a futex or a file lock cannot be told from "
            f"other sleeps. {default_recording(snapshot, 'Record them')}"
        )
    elif not hints.has_all_wait_stacks(snapshot) and lock.FUTEX_CALL not in snapshot.series:
        found += _lacking(
            "Some switch-outs have no stacks, so some waits are not counted.",
            more_events(snapshot, "Count all of a futex's with", "locks"),
        )
    if can.states and not can.wakeups:
        found.append(f"Without wake-ups, holders are unknown. {default_recording(snapshot)}")
    if not snapshot.series_numbers(*lock.KERNEL_SERIES):
        found += _lacking(
            "The kernel's locks show only where a thread slept on one.",
            more_events(snapshot, "Record its spinlocks too with", "locks"),
        )
    return found


def nameless_lock_hints(snapshot: Snapshot) -> list[str]:
    return _lacking(
        "Locks named [unknown] are told apart only by where threads wait.",
        more_events(snapshot, "Record their addresses with", "locks"),
    )


def timer_hints(snapshot: Snapshot) -> list[str]:
    return _lacking(
        "A timer's expiry was not recorded, so the time until its wake-up is unknown.",
        more_events(snapshot, "Record it with", "timers"),
    ) * (timer.FIRING not in snapshot.series)


def _lacking(fact: str, advice: list[str]) -> list[str]:
    return [" ".join([fact, *advice])]
