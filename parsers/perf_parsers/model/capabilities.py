"""What a recording can show. Every view and hint reads this one value."""

from enum import Enum
from typing import NamedTuple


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
