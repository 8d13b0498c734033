"""Waits for the kernel's own locks, and what tells one futex or file lock from another."""

from collections.abc import Iterator

from perf_parsers.model.wishes import Role
from perf_tui.families.rules import Events, Namer, Recorded, Rule, pair
from perf_tui.index.series import Repeat, Series

# A mutex begins again each time that it changes between spinning and sleeping.
CONTENTION = Series("lock", repeat=Repeat.IS_IGNORED)
NAMED_CONTENTION = Series("lock", repeat=Repeat.IS_IGNORED, name="lockdep")
KERNEL_SERIES = (CONTENTION, NAMED_CONTENTION)
FUTEX_CALL = Series("futex call")
FILE_LOCK = Series("file lock")  # a reading at each try

_CONTENTION_EVENTS = ("lock:contention_begin", "lock:contention_end")
_FUTEX_EVENTS = ("syscalls:sys_enter_futex", "syscalls:sys_exit_futex")
_FILE_EVENTS = ("filelock:flock_lock_inode", "filelock:posix_lock_inode")
# The kernel's LCB_F_ flags. The first that are all set give the kind.
_SPIN, READ, _WRITE, _RT, _PERCPU, _MUTEX = (1 << bit for bit in range(6))
_KINDS = {
    **{_MUTEX: "mutex", _PERCPU: "percpu rwsem", _SPIN | READ: "rwlock", _SPIN | _WRITE: "rwlock"},
    **{_SPIN: "spinlock", _RT: "rtmutex", READ: "rwsem", _WRITE: "rwsem", 0: "semaphore"},
}

RECORDED = [
    Recorded(_CONTENTION_EVENTS[0], has_stack=True),
    *map(Recorded, (_CONTENTION_EVENTS[1], *_FILE_EVENTS)),
    *(Recorded(name, leaves_out_recorder=True) for name in _FUTEX_EVENTS),
]


def kind_of(flags: int) -> str:
    return next(kind for bits, kind in _KINDS.items() if flags & bits == bits)


NAMERS: dict[Series, Namer] = {
    CONTENTION: lambda label, _: kind_of(label),
    NAMED_CONTENTION: lambda label, names: names.text(label),
}


def rules(events: Events) -> Iterator[Rule]:
    if not (own := list(pair(events, CONTENTION, *_CONTENTION_EVENTS, "lock_addr", "flags"))):
        older = ("lock:lock_contended", "lock:lock_acquired")
        own = list(pair(events, NAMED_CONTENTION, *older, "lockdep_addr", "name"))
    yield from own
    yield from pair(events, FUTEX_CALL, *_FUTEX_EVENTS, label="uaddr")
    for name in filter(events.__contains__, _FILE_EVENTS):
        yield Rule(FILE_LOCK, name, Role.POINT, "i_ino", "s_dev")
