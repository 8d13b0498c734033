"""Works out from perf's attrs, and from what has been read, what a recording can show."""

from typing import NamedTuple

from perf_parsers.model.capabilities import Capabilities, Source
from perf_parsers.model.events import Kind
from perf_parsers.model.wishes import Wishing
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description, Event
from perf_parsers.perf.roles import has_stacks, sched_kind, usable_tracepoints

_FIRST_KERNEL_WITH_PREEMPT_BIT = (4, 17)


class Seen(NamedTuple):
    """What the records so far have shown."""

    samples: list[int]  # by event
    off_cpu_samples: list[int]
    has_task_switches: bool
    has_cpu_switches: bool
    has_flagged_switches: bool
    highest_cpu: int


def capabilities_of(
    description: Description, seen: Seen, switch_bit: str | None, wishing: Wishing
) -> Capabilities:
    """`switch_bit` is the user's word on what the flag of a switch record means."""
    events = description.events
    kinds = [(sched_kind(description, event), event) for event in reversed(events)]
    by_kind = {kind: event for kind, event in kinds if not event.attr.is_thinned}
    thinned = {event.tracepoint for kind, event in kinds if kind not in (Kind.NONE, *by_kind)}
    wished = [events[wish.event] for wish in wishing(usable_tracepoints(description, True))]
    thinned |= {event.tracepoint for event in wished if event.attr.is_thinned}
    tracepoint, waking = by_kind.get(Kind.SWITCH), by_kind.get(Kind.WAKE)
    recorder = next((event for event in events if "context_switch" in event.attr.flags), None)
    event: Event | None
    if tracepoint and _covers_cpus(description, seen, tracepoint):
        source, event = Source.TRACEPOINT, tracepoint
    elif seen.has_cpu_switches:
        source, event = Source.CPU_RECORDS, recorder or events[0]
    elif seen.has_task_switches or (recorder and not tracepoint):
        source, event = Source.TASK_RECORDS, recorder or events[0]
    else:
        source, event = (Source.TASK_TRACEPOINT, tracepoint) if tracepoint else (Source.NONE, None)

    is_backported = description.is_distribution_kernel and seen.has_flagged_switches
    is_recent = (description.kernel_version or (9,)) >= _FIRST_KERNEL_WITH_PREEMPT_BIT
    if switch_bit is None and (is_recent or is_backported):
        switch_bit = "preempt"
    whole_cpus = source in (Source.TRACEPOINT, Source.CPU_RECORDS)
    some_cpus_only = bool(event and _leaves_out_cpus(description, seen, event, whole_cpus))
    if event is None and wished:
        some_cpus_only = _leaves_out_cpus(description, seen, wished[0], False)
    sampled = [each.attr for each, count in zip(events, seen.samples, strict=True) if count]
    weights = abi.PERF_SAMPLE_WEIGHT | abi.PERF_SAMPLE_WEIGHT_STRUCT
    return Capabilities(
        source=source,
        switch_bit=switch_bit,
        tells_kinds=bool(tracepoint or switch_bit),
        tells_blocked=bool(tracepoint),
        switch_times=bool(event and event.attr.has(abi.PERF_SAMPLE_TIME)),
        some_cpus_only=some_cpus_only,
        wakeups=bool(waking),
        all_wakeups=bool(waking and _covers_cpus(description, seen, waking)) and not some_cpus_only,
        migrations=Kind.MIGRATE in by_kind,
        switch_stacks=any(event.marks_switch_out and has_stacks(event) for event in events),
        off_cpu_samples=any(seen.off_cpu_samples)
        or any(event.is_injected or event.is_bpf_off_cpu for event in events),
        cgroups=any(attr.has(abi.PERF_SAMPLE_CGROUP) for attr in sampled),
        branches=any(attr.has(abi.PERF_SAMPLE_BRANCH_STACK) for attr in sampled),
        # perf asks for the data source with every copy of the stack; `perf mem` adds weights.
        memory=any(
            attr.has(abi.PERF_SAMPLE_DATA_SRC)
            and (attr.has(weights) or not attr.has(abi.PERF_SAMPLE_STACK_USER))
            for attr in sampled
        ),
        thinned=tuple(sorted(thinned)),
    )


def attached_tids(description: Description) -> frozenset[int]:
    """The threads that were traced from the start, unless perf started its own command."""
    if any("enable_on_exec" in event.attr.flags for event in description.events):
        return frozenset()
    tids = {place.tid for place in description.placements.values()} or description.target_tids
    return frozenset(tids) - {-1, 0}


def _covers_cpus(description: Description, seen: Seen, event: Event) -> bool:
    if event.ids and (placement := description.placements.get(event.ids[0])):
        return placement.tid == -1
    if description.target_tids:  # older perf writes no ID_INDEX
        return description.target_tids[0] == -1
    return not (
        seen.has_task_switches or "enable_on_exec" in event.attr.flags or description.names_tasks
    )


def _leaves_out_cpus(description: Description, seen: Seen, event: Event, whole_cpus: bool) -> bool:
    places = description.placements
    cpus = {places[number].cpu for number in event.ids if number in places}
    if not cpus:
        return whole_cpus and 0 < len(event.ids) < description.cpus_online
    if -1 in cpus:
        return False
    # An unfinished file does not say how many CPUs there are, but its events can.
    online = description.cpus_online or 1 + max(seen.highest_cpu, *(p.cpu for p in places.values()))
    return len(cpus) < online
