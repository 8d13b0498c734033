"""What the decoder produces: columns for common records, and tuples for rare ones."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from perf_parsers.columns import Column, Table, column
from perf_parsers.limits import MAX_TIME

NO_TASK = -1
INTERRUPT = -2
NO_STACK = -1
NO_PRIORITY = -128
PRIORITY_BASE = 100  # taken off the kernel's priority, which leaves real-time ones negative


class Kind:
    """What a row of `SchedEvents` is, and what its `tid`, `other` and `cpu` mean."""

    # sched_switch: `tid` leaves `cpu` in this state, and `other` takes it.
    SWITCH_RUNNABLE = 0
    SWITCH_SLEEP = 1
    SWITCH_BLOCK = 2
    SWITCH_DEAD = 3
    # Switch records of `tid`. What the flag means depends on the kernel.
    RECORD_IN = 4
    RECORD_OUT = 5
    RECORD_OUT_FLAGGED = 6
    # `other` wakes `tid`, whose last CPU was `cpu`.
    WAKE = 7
    WAKE_NEW = 8
    # A sample that gives only the stack with which `tid` switches out.
    OUT_STACK = 9
    # `tid` moves from CPU `other` to `cpu`.
    MIGRATE = 10
    IRQ_ENTRY = 11
    IRQ_EXIT = 12
    SOFTIRQ_ENTRY = 13
    SOFTIRQ_EXIT = 14
    COUNT = 15

    @staticmethod
    def is_switch(kinds: Column) -> Column:
        return kinds <= Kind.RECORD_OUT_FLAGGED


class Remark:
    """What is rare enough about a row of `SchedEvents` not to need a kind of its own."""

    NONE = 0
    IN_SOFTIRQ = 1  # of a wake-up: `other` is the task on whose stack the softirq ran
    STOPPED = 2  # of a sleep: a signal or a debugger has stopped the thread (state T or t)


class SchedEvents(Table):
    """Tids from tracepoint payloads are global; the others are as perf's namespace sees them."""

    time: Column = column("i8")
    kind: Column = column("u1", Kind.COUNT)
    cpu: Column = column("i2", -1)
    tid: Column = column("i4", NO_TASK)
    other: Column = column("i4", NO_TASK)
    priority_in: Column = column("i1", NO_PRIORITY)
    priority_out: Column = column("i1", NO_PRIORITY)
    stack: Column = column("i4", NO_STACK)
    remark: Column = column("u1", Remark.NONE)


class Flag:
    OFF_CPU = 1
    UNTIMED = 2  # the time only keeps the row in its place


class Samples(Table):
    """Samples, and for each other timed record a row whose `event` is minus its type."""

    time: Column = column("i8")
    event: Column = column("i2")
    tid: Column = column("i4", NO_TASK)
    cpu: Column = column("i2", -1)
    period: Column = column("i8")
    stack: Column = column("i4", NO_STACK)
    flags: Column = column("u1")
    address: Column = column("i8", -1)  # of the raw record


class Comm(NamedTuple):
    time: int
    pid: int
    tid: int
    name: str
    is_exec: bool


class Fork(NamedTuple):
    time: int
    pid: int
    tid: int
    parent_pid: int
    parent_tid: int
    synthesized: bool


class Exit(NamedTuple):
    time: int
    pid: int
    tid: int


class Mmap(NamedTuple):
    time: int
    pid: int  # -1 for the kernel and its modules
    start: int
    end: int
    file_offset: int
    path: str
    build_id: bytes
    inode: int = 0


class Lost(NamedTuple):
    time: int
    cpu: int
    events: int
    since: int = 0  # that CPU's last switch before the loss


class Pause(NamedTuple):
    """perf may have had its events turned off from `since` to `time`."""

    time: int
    since: int


class Ksymbol(NamedTuple):
    time: int
    start: int
    end: int
    name: str


class CgroupPath(NamedTuple):
    time: int
    cgroup: int
    path: str


class AuxData(NamedTuple):
    """The hardware finished this much trace."""

    time: int
    offset: int
    size: int
    tid: int
    cpu: int


class InProcess(NamedTuple):
    """A sample showed which process a thread belongs to."""

    time: int
    tid: int
    pid: int


class InCgroup(NamedTuple):
    time: int
    tid: int
    cgroup: int


class TracedName(NamedTuple):
    """A tracepoint named a thread that no COMM record has."""

    time: int
    global_tid: int
    name: str


class SameTask(NamedTuple):
    """In a pid namespace, a sample showed both numbers of a task."""

    time: int
    global_tid: int
    tid: int


Rare: TypeAlias = (Comm | Fork | Exit | Mmap | Lost | Pause | Ksymbol | CgroupPath) | (
    AuxData | InProcess | InCgroup | TracedName | SameTask
)


@dataclass(eq=False, repr=False)
class Batch:
    """The events of a block as they were decoded, or those of a stretch in time order."""

    sched: SchedEvents
    samples: Samples
    rare: list[Rare] = field(default_factory=list)
    round_times: list[int] = field(default_factory=list)  # the latest time at the last rounds' ends
    latest: int = 0
    # Rows come event by event. These number them as the file does, for rows of the same time.
    sched_places: Column = field(default_factory=lambda: np.zeros(0, np.int64))
    sample_places: Column = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return max(len(self.sched), len(self.samples)) + len(self.rare)

    @property
    def cost(self) -> int:
        """The work of folding it, in events. A rare record takes a Python step."""
        return len(self) + 30 * len(self.rare)

    @cached_property
    def earliest(self) -> int:
        rare = min((record.time for record in self.rare), default=MAX_TIME)
        return min([rare, *(int(t.time.min()) for t in (self.sched, self.samples) if len(t))])
