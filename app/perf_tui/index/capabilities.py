"""What a recording can show. Every view and hint reads this one value."""

from enum import Enum
from typing import NamedTuple

from perf_parsers.abi import Record, Sample
from perf_parsers.batch import Kind
from perf_parsers.recording import Event, Recording
from perf_parsers.sched_decoder import sched_kind

_FIRST_KERNEL_WITH_PREEMPT_BIT = (4, 17)
_TASK_OPTIONS = ("-p", "-t", "-u", "--pid", "--tid", "--uid", "--app", "--per-thread")


class Source(Enum):
    """Where switches come from, best first."""

    TRACEPOINT = "sched:sched_switch on whole CPUs"
    CPU_RECORDS = "switch records of whole CPUs"
    TASK_RECORDS = "switch records of the traced tasks"
    TASK_TRACEPOINT = "sched:sched_switch of the traced tasks"
    NONE = "none"


class Capabilities(NamedTuple):
    source: Source
    switch_bit: str | None  # what a switch record's flag means; None if it cannot tell
    tells_kinds: bool  # yields from preempts
    tells_blocked: bool
    switch_times: bool
    some_cpus_only: bool
    wakeups: bool
    all_wakeups: bool
    migrations: bool
    interrupts: bool
    switch_stacks: bool
    off_cpu_samples: bool
    cgroups: bool
    branches: bool
    memory: bool
    thinned: tuple[str, ...]  # tracepoints that kept only some of their hits, and go unused

    @property
    def switches(self) -> bool:
        return self.source is not Source.NONE

    @property
    def states(self) -> bool:
        return self.switches and self.switch_times

    @property
    def whole_cpus(self) -> bool:
        return self.source in (Source.TRACEPOINT, Source.CPU_RECORDS)

    @property
    def from_tracepoint(self) -> bool:
        return self.source in (Source.TRACEPOINT, Source.TASK_TRACEPOINT)


def capabilities_of(recording: Recording, switch_bit: str | None) -> Capabilities:
    """`switch_bit` is the user's word on what the flag of a switch record means."""
    events = recording.events
    kinds = [(sched_kind(recording, event), event) for event in reversed(events)]
    by_kind = {kind: event for kind, event in kinds if not event.attr.is_thinned}
    thinned = {event.tracepoint for kind, event in kinds if kind not in (None, *by_kind)}
    tracepoint, waking = by_kind.get(Kind.SWITCH_RUNNABLE), by_kind.get(Kind.WAKE)
    recorder = next((event for event in events if "context_switch" in event.attr.flags), None)
    event: Event | None
    if tracepoint and _covers_cpus(recording, tracepoint):
        source, event = Source.TRACEPOINT, tracepoint
    elif recording.records[Record.SWITCH_CPU_WIDE]:
        source, event = Source.CPU_RECORDS, recorder or events[0]
    elif recording.records[Record.SWITCH] or (recorder and not tracepoint):
        source, event = Source.TASK_RECORDS, recorder or events[0]
    else:
        source, event = (Source.TASK_TRACEPOINT, tracepoint) if tracepoint else (Source.NONE, None)

    is_backported = recording.is_distribution_kernel and recording.has_flagged_switches
    is_recent = (recording.kernel_version or (9,)) >= _FIRST_KERNEL_WITH_PREEMPT_BIT
    if switch_bit is None and (is_recent or is_backported):
        switch_bit = "preempt"
    whole_cpus = source in (Source.TRACEPOINT, Source.CPU_RECORDS)
    some_cpus_only = bool(event and _leaves_out_cpus(recording, event, whole_cpus))

    def sampled(field: int) -> bool:
        return any(event.samples and event.attr.has(field) for event in events)

    return Capabilities(
        source=source,
        switch_bit=switch_bit,
        tells_kinds=bool(tracepoint or switch_bit),
        tells_blocked=bool(tracepoint),
        switch_times=bool(event and event.attr.has(Sample.TIME)),
        some_cpus_only=some_cpus_only,
        wakeups=bool(waking),
        all_wakeups=bool(waking and _covers_cpus(recording, waking)) and not some_cpus_only,
        migrations=Kind.MIGRATE in by_kind,
        interrupts=(Kind.IRQ_ENTRY in by_kind or Kind.SOFTIRQ_ENTRY in by_kind)
        and not any(name.startswith("irq") for name in thinned),
        switch_stacks=any(
            event.marks_switch_out and event.attr.has(Sample.CALLCHAIN | Sample.STACK_USER)
            for event in events
        ),
        off_cpu_samples=any(event.off_cpu_samples or event.is_off_cpu_time for event in events),
        cgroups=sampled(Sample.CGROUP),
        branches=sampled(Sample.BRANCH_STACK),
        # perf asks for the data source with every copy of the stack; `perf mem` adds weights.
        memory=any(
            event.samples
            and event.attr.has(Sample.DATA_SRC)
            and not (
                event.attr.has(Sample.STACK_USER)
                and not event.attr.has(Sample.WEIGHT | Sample.WEIGHT_STRUCT)
            )
            for event in events
        ),
        thinned=tuple(sorted(thinned)),
    )


def attached_tids(recording: Recording) -> set[int]:
    """The threads that were traced from the start, unless perf started its own command."""
    if any("enable_on_exec" in event.attr.flags for event in recording.events):
        return set()
    tids = {place.tid for place in recording.placements.values()} or set(recording.target_tids)
    return tids - {-1, 0}


def _covers_cpus(recording: Recording, event: Event) -> bool:
    if event.ids and (placement := recording.placements.get(event.ids[0])):
        return placement.tid == -1
    if recording.target_tids:  # older perf writes no ID_INDEX
        return recording.target_tids[0] == -1
    options = recording.command
    if "--" in options:
        options = options[: options.index("--")]
    return not (
        recording.records[Record.SWITCH]
        or "enable_on_exec" in event.attr.flags
        or any(option.partition("=")[0] in _TASK_OPTIONS for option in options)
    )


def _leaves_out_cpus(recording: Recording, event: Event, whole_cpus: bool) -> bool:
    places = recording.placements
    cpus = {places[number].cpu for number in event.ids if number in places}
    if not cpus:
        return whole_cpus and 0 < len(event.ids) < recording.cpus_online
    if -1 in cpus:
        return False
    # An unfinished file does not say how many CPUs there are, but its events can.
    seen = max(recording.highest_cpu, *(place.cpu for place in places.values())) + 1
    return len(cpus) < (recording.cpus_online or seen)
