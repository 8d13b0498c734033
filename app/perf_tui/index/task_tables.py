"""What is known of threads and address spaces, as columns. `numbering` fills them."""

from perf_parsers.native import Allocate, zeros
from perf_parsers.native.rows import Numbers, Rows

KERNEL_SPACE = 0
NO_SPACE = -1
NO_NAME = -1
SWAPPER = -2  # the idle task's name
NO_PID = -1
NO_PARENT = -2
FORGOTTEN = -1  # the tid of a thread whose number is free again


class Threads(Rows):
    """Each row is one lifetime of a tid."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.tid = zeros("i")
        self.pid = zeros("i")  # unknown for a thread that only tracepoints' payloads mention
        self.parent_pid = zeros("i")  # of a process's leader
        self.name = zeros("i")
        self.is_named_by_record = zeros("b")
        self.space = zeros("i")
        self.cgroup = zeros("q")
        self.context = zeros("i")  # its latest
        self.exited = zeros("q")  # the time of its EXIT record
        self.ended = zeros("q")  # and that of its last moment
        self.is_traced = zeros("b")  # known to be, in a recording of some tasks
        self.priority = zeros("b")  # at most of its switches, less PRIORITY_BASE
        self.votes = zeros("q")  # for that priority, less those against
        self.unstarted_child = zeros("i")  # one that it has forked and not yet woken, or 0


class Contexts(Rows):
    """From `time` on, the thread had this name and address space."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.time = zeros("q")
        self.thread = zeros("i")
        self.name = zeros("i")
        self.space = zeros("i")


class Spaces(Rows):
    """An address space starts with the maps that its parent had at `born`."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.pid = zeros("i")
        self.parent = zeros("i")
        self.born = zeros("q")


class TidTable:
    """A number for each tid or pid; 0 for none. It is too large to copy, so it can be rewound."""

    def __init__(self, size: int) -> None:
        self.values = zeros("i", size)
        self._changes = Numbers()  # each key, followed by the value that it had
        self._is_marked = False

    def set(self, key: int, value: int) -> None:
        if self._is_marked:
            self._changes.append(key)
            self._changes.append(self.values[key])
        self.values[key] = value

    def mark(self) -> None:
        self._is_marked = True

    def rewind(self) -> None:
        """To the mark."""
        for place in range(self._changes.count - 2, -1, -2):
            self.values[self._changes.values[place]] = self._changes.values[place + 1]
        self._changes.count, self._is_marked = 0, False
