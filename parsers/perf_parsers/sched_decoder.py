"""The scheduler's tracepoints, read by the recording's own format text."""

from functools import cache
from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Sample
from perf_parsers.batch import INTERRUPT, NO_TASK, PRIORITY_BASE, Kind, SchedEvents
from perf_parsers.columns import Column
from perf_parsers.layout import SampleFields
from perf_parsers.recording import Event, Recording
from perf_parsers.task_facts import TaskFacts, clean_cpus, clean_tids
from perf_parsers.tracing import IN_INTERRUPT, Field

_WAKE_FIELDS = ("common_flags", "common_pid", "pid")


class _Tracepoint(NamedTuple):
    kind: int
    numbers: tuple[str, ...] = ()  # the integer fields that it cannot do without


_TRACEPOINTS = {
    "sched:sched_switch": _Tracepoint(Kind.SWITCH_RUNNABLE, ("prev_pid", "prev_state", "next_pid")),
    "sched:sched_waking": _Tracepoint(Kind.WAKE, _WAKE_FIELDS),
    "sched:sched_wakeup": _Tracepoint(Kind.WAKE, _WAKE_FIELDS),
    "sched:sched_wakeup_new": _Tracepoint(Kind.WAKE_NEW, _WAKE_FIELDS),
    "sched:sched_migrate_task": _Tracepoint(Kind.MIGRATE, ("pid", "orig_cpu", "dest_cpu")),
    "irq:irq_handler_entry": _Tracepoint(Kind.IRQ_ENTRY),
    "irq:irq_handler_exit": _Tracepoint(Kind.IRQ_EXIT),
    "irq:softirq_entry": _Tracepoint(Kind.SOFTIRQ_ENTRY),
    "irq:softirq_exit": _Tracepoint(Kind.SOFTIRQ_EXIT),
}


def sched_kind(recording: Recording, event: Event) -> int | None:
    """The kind of row that an event's samples give. Nothing counts twice."""
    name = event.tracepoint
    known = _TRACEPOINTS.get(name)
    if known and event.format and recording.tracepoint(name) is event:
        fields = event.format.fields
        if name == "sched:sched_wakeup" and recording.tracepoint("sched:sched_waking"):
            return None
        if all(number in fields and fields[number].dtype for number in known.numbers):
            return known.kind
    has_stack = event.attr.has(Sample.CALLCHAIN | Sample.STACK_USER)
    return Kind.OUT_STACK if event.marks_switch_out and has_stack else None


@cache
def _switch_kinds(states: tuple[tuple[int, str], ...]) -> Column:
    """The kind for each value of prev_state's low 16 bits."""

    def has(letters: str) -> Column:
        bits = sum({bit & 0xFFFF for bit, letter in states if letter in letters})
        return np.asarray(np.arange(1 << 16) & bits > 0)

    every = "".join(letter for _, letter in states)
    # Before 4.14 an idle kernel thread is D and N, which later became I.
    cases = [has("XZx"), has("D") & ~has("N"), has(every)]
    kinds = [Kind.SWITCH_DEAD, Kind.SWITCH_BLOCK, Kind.SWITCH_SLEEP]
    return np.select(cases, kinds, Kind.SWITCH_RUNNABLE).astype(np.uint8)


def whole_payloads(event: Event, fields: SampleFields) -> SampleFields:
    """Those of the samples whose payload has all of the format's fields."""
    assert event.format
    needed = max((field.offset + field.size for field in event.format.fields.values()), default=0)
    whole = fields.payloads()[1] >= needed
    return fields if whole.all() else SampleFields(fields.block, fields.attr, fields.rows[whole])


def decode_tracepoint(
    event: Event,
    kind: int,
    fields: SampleFields,
    times: Column,
    facts: TaskFacts,
    table: SchedEvents,
    into: Column,
) -> None:
    """Fills the rows `into` of `table`."""
    assert event.format
    layout = event.format.fields
    payloads = fields.place(Sample.RAW)

    def number(field: Field) -> Column:
        return fields.block.read(field.dtype or "i4", payloads, 4 + field.offset)

    def task(tid: str, comm: str) -> Column:
        tids = clean_tids(number(layout[tid]))
        if comm in layout and layout[comm].is_text:
            facts.note_names(fields, times, tids, layout[comm])
        return tids

    def note_running(global_tids: Column) -> None:
        facts.note_numbering(times, facts.note_samples(fields, times), global_tids)

    table.kind[into] = kind
    if kind == Kind.SWITCH_RUNNABLE:
        note_running(clean_tids(number(layout["prev_pid"])))
        kinds = _switch_kinds(tuple(event.format.states.items()))
        table.kind[into] = kinds.take(number(layout["prev_state"]).astype(np.uint16))
        table.tid[into] = task("prev_pid", "prev_comm")
        table.other[into] = task("next_pid", "next_comm")
        if "next_prio" in layout and "prev_prio" in layout:
            table.priority_in[into] = number(layout["next_prio"]) - PRIORITY_BASE
            table.priority_out[into] = number(layout["prev_prio"]) - PRIORITY_BASE
    elif kind in (Kind.WAKE, Kind.WAKE_NEW):
        wakers = clean_tids(number(layout["common_pid"]))
        note_running(wakers)
        # sched_wakeup often fires in an interrupt that only relays another CPU's wake-up.
        bystander = NO_TASK if event.tracepoint == "sched:sched_wakeup" else INTERRUPT
        in_interrupt = number(layout["common_flags"]) & IN_INTERRUPT != 0
        table.other[into] = np.where(in_interrupt | (wakers == 0), bystander, wakers)
        table.tid[into] = task("pid", "comm")
        if target := layout.get("target_cpu", layout.get("cpu")):
            table.cpu[into] = clean_cpus(number(target))
        return
    elif kind == Kind.MIGRATE:
        table.tid[into] = clean_tids(number(layout["pid"]))
        table.other[into] = clean_cpus(number(layout["orig_cpu"]))
        table.cpu[into] = clean_cpus(number(layout["dest_cpu"]))
        return
    table.cpu[into] = clean_cpus(fields.number(Sample.CPU, "i4", missing=-1))
