"""The state rules, one switch or wake-up of one thread at a time.

An interval's state depends on the edge that opens it and on the switch that closes it. So a
thread's last switch, and a wake-up after that, stay open until its next switch settles both.
"""

from typing import TYPE_CHECKING

from perf_parsers.limits import MAX_TIME
from perf_parsers.model.events import NO_STACK, NO_TASK
from perf_parsers.native import Allocate, zeros
from perf_parsers.native.rows import Numbers, Rows
from perf_tui.index.states import Closer, Edge, State

if TYPE_CHECKING:
    import cython
else:
    from perf_parsers.native import uncompiled as cython

NO_EDGE = -1  # of a thread that has nothing open
_TWINS_APART_NS = 100_000


class Settled(Rows):
    """Intervals, in the order in which they were settled. See `segment.Intervals`."""

    def __init__(self, allocate: Allocate) -> None:
        super().__init__(allocate)
        self.thread = zeros("i")
        self.start = zeros("q")
        self.length = zeros("q")
        self.state = zeros("b")
        self.edge = zeros("b")
        self.cpu = zeros("h")
        self.end_cpu = zeros("h")
        self.peer = zeros("i")
        self.stack = zeros("i")


class Lives(Rows):
    """A row for each thread."""

    def __init__(self, allocate: Allocate, settled: Settled, with_causes: bool) -> None:
        super().__init__(allocate)
        self.settled = settled
        self._with_causes = with_causes
        self.latest_start = MAX_TIME  # intervals that begin after it are not wanted
        self.edge = zeros("b")  # of its last switch
        self.since = zeros("q")
        self.cpu = zeros("h")
        self.peer = zeros("i")
        self.stack = zeros("i")
        self.was_woken_early = zeros("b")  # a wake-up came before that yield
        self.wakeups = zeros("b")  # since then: 0, 1, or 2 for more
        self.woken_at = zeros("q")
        self.wake_cpu = zeros("h")
        self.waker = zeros("i")
        self.waker_stack = zeros("i")
        # What samples have said of a switch-out whose record is still to come.
        self.has_been_told = False
        self.told_edge = zeros("b")
        self.told_stack = zeros("i")

    def cover(self, thread_count: int) -> None:
        known = self.count
        self.resize(thread_count)
        for thread in range(known, thread_count):
            self.clear(thread)

    def clear(self, thread: int) -> None:
        self.edge[thread], self.cpu[thread], self.wakeups[thread] = NO_EDGE, -1, 0
        self.told_edge[thread], self.told_stack[thread] = Edge.OUT, NO_STACK
        self.peer[thread] = self.waker[thread] = NO_TASK
        self.stack[thread] = self.waker_stack[thread] = NO_STACK

    def is_open(self, thread: int) -> bool:
        return self.edge[thread] not in (NO_EDGE, Edge.DEATH) or self.wakeups[thread] > 0

    def is_running(self, thread: int) -> bool:
        return self.edge[thread] in (Edge.IN, Edge.MIGRATED_IN)

    def is_out(self, thread: int) -> bool:
        return self.edge[thread] in (Edge.PREEMPT, Edge.SLEEP, Edge.BLOCK, Edge.OUT)

    def switch_in(self, thread: int, time: int, cpu: int) -> None:
        edge = Edge.MIGRATED_IN if _differ(self.cpu[thread], cpu) else Edge.IN
        self.settle(thread, time, Closer.SWITCH_IN, cpu)
        self.open(thread, time, edge, cpu)
        self._forget_told(thread)

    def switch_out(
        self, thread: int, time: int, edge: int, cpu: int, peer: int, stack: int
    ) -> None:
        if self.has_been_told and self.told_edge[thread] != Edge.OUT:
            edge = self.told_edge[thread]
        if self.has_been_told and self.told_stack[thread] != NO_STACK:
            stack = self.told_stack[thread]
        self._forget_told(thread)
        # A wake-up can overtake the yield that it is meant for. A preempt drops it.
        is_early = self.wakeups[thread] > 0 and edge in (Edge.SLEEP, Edge.BLOCK)
        is_early = is_early and not self.is_out(thread)
        self.settle(thread, time, Closer.SWITCH_OUT, cpu)
        self.open(thread, time, edge, cpu)
        self.was_woken_early[thread] = is_early
        if self._with_causes:
            self.peer[thread], self.stack[thread] = self.waker[thread] if is_early else peer, stack
        if edge == Edge.DEATH:
            self.bury(thread)

    def bury(self, thread: int) -> None:
        """Its last switch-out was its death."""
        self.edge[thread], self.wakeups[thread] = Edge.DEATH, 0
        self._add_switched(thread, self.since[thread], State.UNKNOWN, self.cpu[thread])

    def open(self, thread: int, time: int, edge: int, cpu: int) -> None:
        self.edge[thread], self.since[thread], self.cpu[thread] = edge, time, cpu
        self.was_woken_early[thread] = False
        if self._with_causes:
            self.peer[thread], self.stack[thread] = NO_TASK, NO_STACK

    def tell_of_next_switch_out(self, thread: int, edge: int, stack: int) -> None:
        """A switch record comes after the samples that know its state and its stack."""
        self.has_been_told = True
        if edge != Edge.OUT:
            self.told_edge[thread] = edge
        if stack != NO_STACK:
            self.told_stack[thread] = stack

    def _forget_told(self, thread: int) -> None:
        if self.has_been_told:
            self.told_edge[thread], self.told_stack[thread] = Edge.OUT, NO_STACK

    def tell_of_last_switch_out(self, thread: int, stack: int) -> None:
        """sched_switch comes before them."""
        if stack != NO_STACK and self.is_out(thread):
            self.stack[thread] = stack

    def wake(self, thread: int, time: int, cpu: int, waker: int, stack: int) -> None:
        if self.wakeups[thread]:
            self._wake_again(thread, time, cpu, waker, stack)
        elif self.edge[thread] not in (Edge.PREEMPT, Edge.OUT, Edge.DEATH):
            self.wakeups[thread], self.woken_at[thread], self.wake_cpu[thread] = 1, time, cpu
            self.waker[thread], self.waker_stack[thread] = waker, stack

    def _wake_again(self, thread: int, time: int, cpu: int, waker: int, stack: int) -> None:
        """One event can record a wake-up, and another its stack. The kernel fires either first."""
        is_twin = (
            self.wakeups[thread] == 1
            and (stack == NO_STACK) != (self.waker_stack[thread] == NO_STACK)
            and time - self.woken_at[thread] < _TWINS_APART_NS
        )
        self.wakeups[thread] = 2
        if not is_twin:  # it must have run in between, so the first one's CPU says nothing
            self.wake_cpu[thread] = -1
        elif stack != NO_STACK:
            self.waker_stack[thread] = stack
        else:
            self.woken_at[thread], self.wake_cpu[thread], self.waker[thread] = time, cpu, waker

    def settle(self, thread: int, time: int, closer: int, cpu: int) -> None:
        """Ends the thread's open intervals. The caller opens the next, or clears the thread."""
        was_woken = self.wakeups[thread] > 0 and not self.is_running(thread)
        if self.edge[thread] not in (NO_EDGE, Edge.DEATH):
            end = self.woken_at[thread] if was_woken else time
            self._add_switched(thread, end, self._state(thread, closer, cpu), cpu)
        if was_woken:
            is_sure = closer in (Closer.SWITCH_IN, Closer.SILENCE)
            self._add_woken(thread, time, State.WOKEN if is_sure else State.UNKNOWN, cpu)
        self.wakeups[thread] = 0

    def _state(self, thread: int, closer: int, cpu: int) -> int:
        edge = self.edge[thread]
        if self.is_running(thread):
            if closer in (Closer.SWITCH_OUT, Closer.SILENCE) and not _differ(self.cpu[thread], cpu):
                return State.RUNNING
        elif closer in (Closer.SWITCH_IN, Closer.SILENCE):
            if edge == Edge.PREEMPT:
                return State.PREEMPTED
            if (
                self.was_woken_early[thread]
                and closer == Closer.SWITCH_IN
                and not self.wakeups[thread]
            ):
                return State.WOKEN
            if edge == Edge.SLEEP:
                return State.SLEEPING
            if edge == Edge.BLOCK:
                return State.BLOCKED
        return State.UNKNOWN  # switches are missing, or their kind is

    def _add_switched(self, thread: int, end: int, state: int, end_cpu: int) -> None:
        if self.since[thread] <= self.latest_start:
            row = self._add(thread, self.since[thread], end, state, end_cpu)
            self.settled.edge[row], self.settled.cpu[row] = self.edge[thread], self.cpu[thread]
            if self._with_causes:
                self.settled.peer[row], self.settled.stack[row] = (
                    self.peer[thread],
                    self.stack[thread],
                )

    def _add_woken(self, thread: int, end: int, state: int, end_cpu: int) -> None:
        if self.woken_at[thread] <= self.latest_start:
            row = self._add(thread, self.woken_at[thread], end, state, end_cpu)
            self.settled.edge[row], self.settled.cpu[row] = Edge.WAKE, self.wake_cpu[thread]
            if self._with_causes:
                self.settled.peer[row] = self.waker[thread]
                self.settled.stack[row] = self.waker_stack[thread]

    def _add(self, thread: int, start: int, end: int, state: int, end_cpu: int) -> int:
        row = self.settled.count  # the caller has reserved the room
        self.settled.count += 1
        self.settled.thread[row], self.settled.start[row] = thread, start
        self.settled.length[row] = max(end - start, 0)
        self.settled.state[row], self.settled.end_cpu[row] = state, end_cpu
        return row

    def open_count(self) -> int:
        count = 0
        for thread in range(self.count):
            count += self.is_open(thread)
        return count

    def is_settled_until(self, time: int) -> bool:
        """Whether every run, and every wait for a CPU, that had begun by then has ended."""
        for thread in range(self.count):
            if self.wakeups[thread] and self.woken_at[thread] <= time:
                return False
            is_runnable = self.is_running(thread) or self.edge[thread] == Edge.PREEMPT
            if (is_runnable or self.was_woken_early[thread]) and self.since[thread] <= time:
                return False
        return True

    def group_settled(self, threads: Numbers, bounds: Numbers, rows: Numbers) -> None:
        """The settled rows by thread: which threads have any, and where each one's begin."""
        threads.count = bounds.count = 0
        rows.resize(self.settled.count)
        places, total = zeros("Q", self.count), 0
        owners = memoryview(self.settled.thread)[: self.settled.count].cast("B").cast("I")
        order = rows.values
        with cython.nogil:
            for row in range(len(owners)):
                places[owners[row]] += 1
            for thread in range(self.count):
                if places[thread]:
                    threads.append(thread)
                    bounds.append(total)
                    places[thread], total = total, total + places[thread]
            bounds.append(total)
            for row in range(len(owners)):
                owner = owners[row]
                place = places[owner]
                order[place], places[owner] = row, place + 1


def _differ(cpu: int, other: int) -> bool:
    """Both are known, and are not the same."""
    return cpu != other and cpu >= 0 and other >= 0
