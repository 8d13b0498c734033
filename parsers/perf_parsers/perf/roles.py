"""What each event of a recording tells the index. Nothing counts twice."""

from perf_parsers.model.events import Kind
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description, Event

_WAKE_FIELDS = ("common_flags", "common_pid", "pid")
# Each one's kind, and the integer fields that it cannot do without.
_TRACEPOINTS = {
    "sched:sched_switch": (Kind.SWITCH, ("prev_pid", "prev_state", "next_pid")),
    "sched:sched_waking": (Kind.WAKE, _WAKE_FIELDS),
    "sched:sched_wakeup": (Kind.WAKE, _WAKE_FIELDS),
    "sched:sched_wakeup_new": (Kind.WAKE_NEW, _WAKE_FIELDS),
    "sched:sched_migrate_task": (Kind.MIGRATE, ("pid", "orig_cpu", "dest_cpu")),
}


def sched_kind(description: Description, event: Event) -> int:
    """The kind of row that an event's samples give."""
    name = event.tracepoint
    if (
        name in _TRACEPOINTS
        and event.format
        and (description.tracepoint(name) is event or adds_waker_stacks(description, event))
    ):
        if name == "sched:sched_wakeup" and description.tracepoint("sched:sched_waking"):
            return Kind.NONE
        kind, needed = _TRACEPOINTS[name]
        fields = event.format.fields
        if has_integers(event, needed) and all(
            fields[each].size >= 4 for each in needed if each != "common_flags"
        ):
            return kind
    return Kind.OUT_STACK if event.marks_switch_out and has_stacks(event) else Kind.NONE


def usable_tracepoints(description: Description, with_thinned: bool = False) -> tuple[str, ...]:
    """By event: its name, if it is the first of that name that can be decoded; or else none."""
    names: dict[int | str, None] = {}
    for number, event in enumerate(description.events):
        is_usable = event.format and event.attr.has(abi.PERF_SAMPLE_RAW) and not event.is_injected
        is_usable = is_usable and (with_thinned or not event.attr.is_thinned)
        names[event.tracepoint if is_usable and event.tracepoint not in names else number] = None
    return tuple(name if isinstance(name, str) else "" for name in names)


def has_integers(event: Event, names: tuple[str, ...]) -> bool:
    fields = event.format.fields if event.format else {}
    return all(name in fields and fields[name].dtype for name in names)


def adds_waker_stacks(description: Description, event: Event) -> bool:
    """Whether it is a second sched_waking, which repeats wake-ups to give them their stacks."""
    first = description.tracepoint("sched:sched_waking")
    is_twin = first and first.tracepoint == event.tracepoint and event.attr.has(abi.PERF_SAMPLE_RAW)
    return bool(first and is_twin and has_stacks(event) and not has_stacks(first))


def has_stacks(event: Event) -> bool:
    return event.attr.has(abi.PERF_SAMPLE_CALLCHAIN | abi.PERF_SAMPLE_STACK_USER)


def has_stack_numbers(description: Description, event: Event) -> bool:
    """Our recorder numbers these stacks, in the address field, and need not repeat their frames."""
    is_of_scheduler = event.marks_switch_out or event.tracepoint == "sched:sched_waking"
    has_field = event.attr.has(abi.PERF_SAMPLE_ADDR) and event.attr.has(abi.PERF_SAMPLE_CALLCHAIN)
    return description.own_version > 0 and is_of_scheduler and has_field
