"""What the rows of an `EventBatch` mean, and what comes with them."""

from enum import Enum, IntEnum
from typing import NamedTuple, TypeAlias

from perf_parsers.native.structs import Int8, Int16, Int32, Int64, Struct, laid_out

NO_TASK = -1
INTERRUPT = -2
NO_STACK = -1
NO_SAMPLE = -(1 << 15)
NO_PRIORITY = -128
PRIORITY_BASE = 100  # taken off the kernel's priority, which leaves real-time ones negative
ANY_CPU = -1
FIRST_COPY = 1 << 30  # added to the number of a stack that ends in a copy of the user stack
TRACE_FLAG_HARDIRQ, TRACE_FLAG_SOFTIRQ, TRACE_FLAG_NMI = 0x08, 0x10, 0x40  # of common_flags
IN_INTERRUPT = TRACE_FLAG_HARDIRQ | TRACE_FLAG_SOFTIRQ | TRACE_FLAG_NMI


@laid_out
class EventRow(Struct):
    """An event of some `Kind`, or a sample, or both: a tracepoint is sampled too."""

    time: Int64
    tid: Int32
    other: Int32
    cpu: Int16
    kind: Int8
    remark: Int8
    priority_in: Int8
    priority_out: Int8
    has_extra: Int8  # else its `ExtraRow` has not been written
    has_callers: Int8  # the stack there is more than the instruction


@laid_out
class ExtraRow(Struct):
    """What most of the scheduler's events do without."""

    value: Int64  # for a sample, its period
    label: Int64  # of a reading
    address: Int64  # of the raw record, or -1
    sampled_tid: Int32
    stack: Int32
    sampled_cpu: Int16
    event: Int16  # or NO_SAMPLE; for a record that is only listed, minus its type
    flags: Int16
    role: Int16  # of a reading


class Kind:
    """In a pid namespace, tids from tracepoints' payloads are global. The others are local."""

    NONE = 0  # only a sample
    SWITCH = 1  # `tid` leaves `cpu`, and `other` takes it (global)
    SWITCH_IN = 2  # `tid` takes `cpu`
    SWITCH_OUT = 3  # `tid` leaves `cpu`
    OUT_STACK = 4  # the sample's stack is the one with which `tid` switches out
    WAKE = 5  # `other` wakes `tid`, whose last CPU was `cpu` (global)
    WAKE_NEW = 6  # the same, for the first time
    MIGRATE = 7  # `tid` moves from CPU `other` to `cpu` (global)
    READING = 8  # of `tid`, for a `Wish` of series `remark`; `value` is its key, `other` its amount
    COMM = 9  # `tid`, of process `value`, gets the name numbered `other`
    FORK = 10  # `other` makes `tid`; `value` has the parent's pid in its high half, and the child's
    EXIT = 11  # `tid`, of process `value`
    IN_PROCESS = 12  # `tid` belongs to process `value`
    IN_CGROUP = 13  # `tid` is in cgroup `value`
    TRACED_NAME = 14  # a tracepoint calls `tid` by the name numbered `other` (global)
    SAME_TASK = 15  # the local `tid` and the global `other` are one task
    MAPPING = 16  # the note `value` is a map of process `other`, or for -1 of the kernel
    NOTE = 17  # the note `value` is any other, made while `tid` ran
    TAKE_OVER = 18  # what the index makes of a COMM with which `tid` takes its leader's place


class Remark:
    NONE = 0  # of a SWITCH: the thread stays runnable
    SLEEPS = 1
    BLOCKS = 2
    DIES = 3
    STOPPED = 4  # it sleeps because a signal or a debugger has stopped it (state T or t)
    FLAGGED = 5  # of a SWITCH_OUT; `Capabilities.switch_bit` says what that means
    IN_SOFTIRQ = 6  # of a wake-up: `other` is the task on whose stack the softirq ran
    EXEC = 7  # of a COMM
    SYNTHESIZED = 8  # of a FORK: it describes a task that was there already
    COUNT = 9


class Flag:
    OFF_CPU = 1
    UNTIMED = 2  # the time only keeps the row in its place


class Mode:
    """Whose code a frame is in."""

    OTHER = 0  # a hypervisor's or a guest's
    KERNEL = 1
    USER = 2
    # Placeholders for the user frames, which end a stack.
    DEFERRED = 3  # the address is the key of a chain that was recorded later
    COPIED = 4  # the address stands for the frames that a copy of the stack unwinds to
    TRUNCATED = 5  # unwinding had to stop here
    LINK = 6  # arm64's link register: the caller, unless the frame before has saved it


class Sampling(Enum):
    """Which samples become rows. All are counted."""

    NONE = "none"
    THINNED = "all, but only a few of those of the scheduler's tracepoints that have no stack"
    ALL = "all"


class Mmap(NamedTuple):
    time: int
    pid: int  # -1 for the kernel and its modules
    start: int
    end: int
    file_offset: int
    path: str
    build_id: bytes
    inode: int = 0
    is_generated: bool = False  # simpleperf's stand-in for a JIT's code


# In a cut, the only map of a process whose code was left out. Its samples lie in it.
LEFT_OUT = Mmap(0, 0, 0x1000, 0x2000, 0, "[left out]", b"")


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


Note: TypeAlias = Mmap | Ksymbol | CgroupPath | AuxData


class Blindness(IntEnum):
    LOSS = 0
    OVERWRITTEN = 1  # the ring buffer of --overwrite does not reach so far back
    PAUSE = 2  # perf may have had its events turned off
    CUT = 3  # the recording ends before it has this time for every CPU


class Gap(NamedTuple):
    """A stretch in which a CPU's events are missing."""

    until: int
    since: int
    cpu: int
    kind: Blindness = Blindness.LOSS

    @property
    def is_loss(self) -> bool:
        return self.kind is Blindness.LOSS


class Ending(NamedTuple):
    """How far silence at the end of a recording is evidence."""

    blind_after: int | None = None  # some CPUs' events may be missing from then on
    is_cut: bool = False  # more was recorded than we have
