"""Interrupt handlers and softirqs: the time that they take from each CPU."""

from typing import TYPE_CHECKING

from perf_parsers.model.info import TraceInfo

if TYPE_CHECKING:
    from perf_tui.index.snapshot import Snapshot
    from perf_tui.index.spans import Spans

EVENTS = ("irq:irq_handler_entry", "irq:irq_handler_exit", "irq:softirq_entry", "irq:softirq_exit")
_VECTORS = "irq_vectors:"  # x86 has a pair for each interrupt that no device raises, as the timer's


def wanted_fields(tracepoint: str) -> tuple[str, ...] | None:
    is_vector = tracepoint.startswith(_VECTORS) and tracepoint.endswith(("_entry", "_exit"))
    return () if is_vector or tracepoint in EVENTS else None


def is_recorded(recording: TraceInfo) -> bool:
    return any(_pairs(recording).values())


def spans(snapshot: "Snapshot", first: int, last: int) -> dict[str, "Spans"]:
    """By kind. A handler counts only where its entry and its exit were both recorded."""
    from perf_tui.index.spans import pair_on_cpus  # a load begins without numpy

    pairs = _pairs(snapshot.recording)
    return {kind: pair_on_cpus(snapshot, first, last, own) for kind, own in pairs.items()}


def _pairs(recording: TraceInfo) -> dict[str, list[tuple[int, int]]]:
    """By kind, the events that begin and end each of its spans."""
    found: dict[str, list[tuple[int, int]]] = {"irq": [], "softirq": []}
    if any(name.startswith("irq") for name in recording.can.thinned):
        return found
    for name in {event.tracepoint for event in recording.events}:
        if name.endswith("_entry") and wanted_fields(name) is not None:
            begin = recording.tracepoint(name)
            end = recording.tracepoint(name.removesuffix("entry") + "exit")
            if begin is not None and end is not None:
                found["softirq" if name == "irq:softirq_entry" else "irq"].append((begin, end))
    return found
