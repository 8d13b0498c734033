"""The scheduler's tracepoints, read by the recording's own format text."""

from functools import cache
from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Sample
from perf_parsers.batch import INTERRUPT, NO_TASK, PRIORITY_BASE, Kind, Remark, SchedEvents
from perf_parsers.columns import Column, blend
from perf_parsers.layout import SampleFields
from perf_parsers.recording import Event, Recording
from perf_parsers.task_facts import TaskFacts, clean_cpus, clean_tids
from perf_parsers.tracing import IN_INTERRUPT, TRACE_FLAG_SOFTIRQ, TraceFormat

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
    known = _TRACEPOINTS.get(name) or _vector(recording, name)
    if (
        known
        and event.format
        and (recording.tracepoint(name) is event or adds_waker_stacks(recording, event))
    ):
        fields = event.format.fields
        if name == "sched:sched_wakeup" and recording.tracepoint("sched:sched_waking"):
            return None
        if all(number in fields and fields[number].dtype for number in known.numbers):
            return known.kind
    return Kind.OUT_STACK if event.marks_switch_out and _has_stacks(event) else None


def _vector(recording: Recording, name: str) -> _Tracepoint | None:
    """x86 has a pair of tracepoints for each interrupt that no device raises, as the timer's."""
    stem, _, side = name.rpartition("_")
    pair = {"entry": Kind.IRQ_ENTRY, "exit": Kind.IRQ_EXIT}
    if name.startswith("irq_vectors:") and side in pair:
        is_paired = all(recording.tracepoint(f"{stem}_{each}") for each in pair)
        return _Tracepoint(pair[side]) if is_paired else None
    return None


def adds_waker_stacks(recording: Recording, event: Event) -> bool:
    """Whether it is a second sched_waking, which repeats wake-ups to give them their stacks."""
    first = recording.tracepoint("sched:sched_waking")
    is_twin = first and first.tracepoint == event.tracepoint and event.attr.has(Sample.RAW)
    return bool(first and is_twin and _has_stacks(event) and not _has_stacks(first))


def _has_stacks(event: Event) -> bool:
    return event.attr.has(Sample.CALLCHAIN | Sample.STACK_USER)


@cache
def _switch_kinds(states: tuple[tuple[int, str], ...]) -> Column:
    """The kind for each value of prev_state's low 15 bits."""

    values = np.arange(1 << 15, dtype=np.uint16)

    def has(letters: str) -> Column:
        bits = sum({bit & 0x7FFF for bit, letter in states if letter in letters})
        return np.asarray(values & bits > 0)

    every = "".join(letter for _, letter in states)
    # Before 4.14 an idle kernel thread is D and N, which later became I.
    cases = [has("XZx"), has("D") & ~has("N"), has(every)]
    kinds = [Kind.SWITCH_DEAD, Kind.SWITCH_BLOCK, Kind.SWITCH_SLEEP]
    return np.select(cases, list(map(np.uint8, kinds)), np.uint8(Kind.SWITCH_RUNNABLE))


class TracepointDecoder:
    """For one event. Without `with_causes` it leaves out wakers and priorities where it can."""

    def __init__(self, layout: TraceFormat, kind: int, facts: TaskFacts, with_causes: bool) -> None:
        self._fields, self._kind, self._facts = layout.fields, kind, facts
        self._with_causes = with_causes
        self._kinds = _switch_kinds(tuple(layout.states.items()))
        self._stop_bits = sum(bit & 0x7FFF for bit, name in layout.states.items() if name in "Tt")
        # sched_wakeup often fires in an interrupt that only relays another CPU's wake-up.
        self._bystander = NO_TASK if layout.name == "sched:sched_wakeup" else INTERRUPT
        self.payload_size = max((f.offset + f.size for f in layout.fields.values()), default=0)

    def fill(self, samples: SampleFields, table: SchedEvents, rows: slice) -> None:
        facts, kind, times = self._facts, self._kind, table.time[rows]

        def number(name: str) -> Column:
            """Every field that we use fits 32 bits, and the low half of a long is aligned."""
            field = self._fields[name]
            if field.size < 8:
                return samples.in_payload(field.dtype or "i4", field.offset)
            return samples.in_payload("i4", field.offset + 4 * (samples.block.order == ">"))

        def task(tid: str, comm: str) -> tuple[Column, Column]:
            """The tids, and the places of those that COMM or FORK records do not describe."""
            tids = number(tid).astype(np.int32, copy=False)
            if len(strangers := facts.strangers(tids)):
                tids[strangers] = cleaned = clean_tids(tids[strangers])
                if (name := self._fields.get(comm)) and name.is_text:
                    facts.note_names(samples[strangers], times[strangers], cleaned, name)
            return tids, strangers

        def note_running(global_tids: Column, strangers: Column) -> None:
            places = np.arange(len(times)) if samples.attr.has(Sample.CGROUP) else strangers
            if len(places):
                tids = facts.note_samples(samples[places], times[places])
                facts.note_numbering(times[places], tids, global_tids[places])

        if kind == Kind.SWITCH_RUNNABLE:
            states = number("prev_state") & 0x7FFF
            self._kinds.take(states, out=table.kind[rows], mode="wrap")
            leaving, strangers = task("prev_pid", "prev_comm")
            note_running(leaving, strangers)
            facts.note_states(states, leaving)
            table.tid[rows], table.other[rows] = leaving, task("next_pid", "next_comm")[0]
            if self._with_causes:
                table.remark[rows][states & self._stop_bits != 0] = Remark.STOPPED
            if self._with_causes and {"next_prio", "prev_prio"} <= self._fields.keys():
                table.priority_in[rows] = number("next_prio") - PRIORITY_BASE
                table.priority_out[rows] = number("prev_prio") - PRIORITY_BASE
        else:
            table.kind[rows] = kind
        if kind in (Kind.WAKE, Kind.WAKE_NEW):
            if self._with_causes or not facts.has_one_numbering:
                wakers = clean_tids(number("common_pid"))
                note_running(wakers, facts.strangers(wakers))
                context = number("common_flags") & IN_INTERRUPT
                is_bystander = (context != 0) | (wakers == 0)
                if self._with_causes and self._bystander == INTERRUPT:
                    in_softirq = context == TRACE_FLAG_SOFTIRQ
                    table.remark[rows][in_softirq] = Remark.IN_SOFTIRQ
                    is_bystander &= ~in_softirq
                table.other[rows] = blend(is_bystander, self._bystander, wakers)
            table.tid[rows] = task("pid", "comm")[0]
            for name in [name for name in ("target_cpu", "cpu") if name in self._fields][:1]:
                table.cpu[rows] = clean_cpus(number(name))
        elif kind == Kind.MIGRATE:
            table.tid[rows] = clean_tids(number("pid"))
            table.other[rows] = clean_cpus(number("orig_cpu"))
            table.cpu[rows] = clean_cpus(number("dest_cpu"))
        else:
            table.cpu[rows] = clean_cpus(samples.number(Sample.CPU, "i4", missing=-1))
