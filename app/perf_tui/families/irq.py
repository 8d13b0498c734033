"""Interrupt handlers, softirqs, and the work items to which they put off the rest."""

from collections.abc import Iterator

from perf_tui.families.rules import Events, Namer, Recorded, Rule, pair
from perf_tui.index.series import Scope, Series

HANDLER = Series("irq", Scope.CPU)
VECTOR = Series("vector", Scope.CPU)  # on x86, an interrupt that no device raises, as the timer's
SOFTIRQ = Series("softirq", Scope.CPU)
WORK = Series("work")
HARD = (HANDLER, VECTOR)

_VECTORS = ("local_timer", "reschedule", "call_function", "call_function_single")
_SOFTIRQS = (
    *("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK"),
    *("IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"),
)
_WORK_EVENTS = ("workqueue:workqueue_execute_start", "workqueue:workqueue_execute_end")

RECORDED = [
    Recorded(f"{name}_{side}")
    for name in ("irq:irq_handler", "irq:softirq", *(f"irq_vectors:{n}" for n in _VECTORS))
    for side in ("entry", "exit")
] + list(map(Recorded, _WORK_EVENTS))

NAMERS: dict[Series, Namer] = {
    HANDLER: lambda label, names: names.text(label),
    VECTOR: lambda label, names: names.tracepoint(label).partition(":")[2].removesuffix("_entry"),
    SOFTIRQ: lambda label, _: _SOFTIRQS[label] if 0 <= label < len(_SOFTIRQS) else str(label),
    WORK: lambda label, names: names.kernel_function(label),
}


def rules(events: Events) -> Iterator[Rule]:
    yield from pair(events, HANDLER, "irq:irq_handler_entry", "irq:irq_handler_exit", "irq", "name")
    yield from pair(events, SOFTIRQ, "irq:softirq_entry", "irq:softirq_exit", "vec", "vec")
    yield from pair(events, WORK, *_WORK_EVENTS, "work", "function")
    for name, number in events.items():
        if name.startswith("irq_vectors:") and name.endswith("_entry"):
            yield from pair(events, VECTOR, name, f"{name[:-5]}exit", number, number)
