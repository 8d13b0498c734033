"""The state rules, one switch or wake-up of one thread at a time.

An interval's state depends on the edge that opens it and on the switch that closes it. So a
thread's last switch, and a wake-up after that, stay open until its next switch settles both.
"""

from perf_parsers.limits import MAX_TIME
from perf_parsers.model.events import NO_STACK, NO_TASK
from perf_parsers.native import Allocate
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers, Rows
from perf_parsers.native.structs import structs
from perf_tui.index.life_rows import Life
from perf_tui.index.states import Closer, Edge, State
from perf_tui.index.unsealed import NewIntervals

NO_EDGE = -1  # of a thread that has nothing open
_TWINS_APART_NS = 100_000
_MOST_CARRIED = 3  # two intervals can be open, and the recording's end can split one


class Lives(Rows):
    """A row for each thread."""

    def __init__(self, allocate: Allocate, settled: NewIntervals) -> None:
        super().__init__(allocate, rows=Life)
        self.rows = structs(Life)
        self.settled = settled
        self.latest_start = MAX_TIME  # intervals that begin after it are not wanted

    def begin_segment(self, thread_count: int) -> None:
        known = self.count
        self.resize(thread_count)
        for thread in range(thread_count):
            self.rows[thread].room = 0
            if thread >= known:
                self.clear(thread)

    def make_room(self) -> None:
        """Gives each thread rows of its own, for what is open and the `room` that it has asked."""
        total = 0
        for thread in range(self.count):
            life = cython.address(self.rows[thread])
            if life.room or self.is_open(life):
                life.room += _MOST_CARRIED
            life.next_row, total = total, total + life.room
        self.settled.start_over(total)

    def close_up(self, threads: Numbers, bounds: Numbers) -> None:
        """Of the rows that were used. Lists the threads that have some, and where those begin."""
        first = 0
        for thread in range(self.count):
            life = cython.address(self.rows[thread])
            assert life.next_row - first <= life.room
            if life.next_row > first:
                threads.append(thread)
                bounds.append(self.settled.count)
                self.settled.keep(first, life.next_row - first)
            first += life.room
        bounds.append(self.settled.count)

    def clear(self, thread: int) -> None:
        life = cython.address(self.rows[thread])
        life.thread, life.edge, life.cpu, life.wakeups = thread, NO_EDGE, -1, 0
        life.peer, life.stack, life.waker, life.waker_stack = NO_TASK, NO_STACK, NO_TASK, NO_STACK
        self._forget_told(life)

    def is_open(self, life: Life) -> bool:
        return life.edge not in (NO_EDGE, Edge.DEATH) or life.wakeups > 0

    def is_running(self, life: Life) -> bool:
        return life.edge in (Edge.IN, Edge.MIGRATED_IN)

    def is_out(self, life: Life) -> bool:
        return life.edge in (Edge.PREEMPT, Edge.SLEEP, Edge.BLOCK, Edge.OUT)

    def switch_in(self, life: Life, time: int, cpu: int) -> None:
        edge = Edge.MIGRATED_IN if _differ(life.cpu, cpu) else Edge.IN
        self.settle(life, time, Closer.SWITCH_IN, cpu)
        self.open(life, time, edge, cpu)
        self._forget_told(life)

    def switch_out(self, life: Life, time: int, edge: int, cpu: int, peer: int, stack: int) -> None:
        if life.told_edge != Edge.OUT:
            edge = life.told_edge
        if life.told_stack != NO_STACK:
            stack = life.told_stack
        self._forget_told(life)
        # A wake-up can overtake the yield that it is meant for. A preempt drops it.
        is_early = life.wakeups > 0 and edge in (Edge.SLEEP, Edge.BLOCK)
        is_early = is_early and not self.is_out(life)
        self.settle(life, time, Closer.SWITCH_OUT, cpu)
        self.open(life, time, edge, cpu)
        life.was_woken_early = is_early
        life.peer, life.stack = life.waker if is_early else peer, stack
        if edge == Edge.DEATH:
            self.bury(life)

    def bury(self, life: Life) -> None:
        """Its last switch-out was its death."""
        life.edge, life.wakeups = Edge.DEATH, 0
        self._add_switched(life, life.since, State.UNKNOWN, life.cpu)

    def open(self, life: Life, time: int, edge: int, cpu: int) -> None:
        life.edge, life.since, life.cpu = edge, time, cpu
        life.was_woken_early = False
        life.peer, life.stack = NO_TASK, NO_STACK

    def tell_of_next_switch_out(self, life: Life, edge: int, stack: int) -> None:
        """A switch record comes after the samples that know its state and its stack."""
        if edge != Edge.OUT:
            life.told_edge = edge
        if stack != NO_STACK:
            life.told_stack = stack

    def _forget_told(self, life: Life) -> None:
        life.told_edge, life.told_stack = Edge.OUT, NO_STACK

    def tell_of_last_switch_out(self, life: Life, stack: int) -> None:
        """sched_switch comes before them."""
        if stack != NO_STACK and self.is_out(life):
            life.stack = stack

    def wake(self, life: Life, time: int, cpu: int, waker: int, stack: int) -> None:
        if life.wakeups:
            self._wake_again(life, time, cpu, waker, stack)
        elif life.edge not in (Edge.PREEMPT, Edge.OUT, Edge.DEATH):
            life.wakeups, life.woken_at, life.wake_cpu = 1, time, cpu
            life.waker, life.waker_stack = waker, stack

    def _wake_again(self, life: Life, time: int, cpu: int, waker: int, stack: int) -> None:
        """One event can record a wake-up, and another its stack. The kernel fires either first."""
        is_twin = (
            life.wakeups == 1
            and (stack == NO_STACK) != (life.waker_stack == NO_STACK)
            and time - life.woken_at < _TWINS_APART_NS
        )
        life.wakeups = 2
        if not is_twin:  # it must have run in between, so the first one's CPU says nothing
            life.wake_cpu = -1
        elif stack != NO_STACK:
            life.waker_stack = stack
        else:
            life.woken_at, life.wake_cpu, life.waker = time, cpu, waker

    def settle(self, life: Life, time: int, closer: int, cpu: int) -> None:
        """Ends the thread's open intervals. The caller opens the next, or clears the thread."""
        was_woken = life.wakeups > 0 and not self.is_running(life)
        if life.edge not in (NO_EDGE, Edge.DEATH):
            end = life.woken_at if was_woken else time
            self._add_switched(life, end, self._state(life, closer, cpu), cpu)
        if was_woken:
            is_sure = closer in (Closer.SWITCH_IN, Closer.SILENCE)
            self._add_woken(life, time, State.WOKEN if is_sure else State.UNKNOWN, cpu)
        life.wakeups = 0

    def _state(self, life: Life, closer: int, cpu: int) -> int:
        edge = life.edge
        if self.is_running(life):
            if closer in (Closer.SWITCH_OUT, Closer.SILENCE) and not _differ(life.cpu, cpu):
                return State.RUNNING
        elif closer in (Closer.SWITCH_IN, Closer.SILENCE):
            if edge == Edge.PREEMPT:
                return State.PREEMPTED
            if life.was_woken_early and closer == Closer.SWITCH_IN and not life.wakeups:
                return State.WOKEN
            if edge == Edge.SLEEP:
                return State.SLEEPING
            if edge == Edge.BLOCK:
                return State.BLOCKED
        return State.UNKNOWN  # switches are missing, or their kind is

    def _add_switched(self, life: Life, end: int, state: int, end_cpu: int) -> None:
        if life.since <= self.latest_start:
            row = self._add(life, life.since, end, state, end_cpu)
            self.settled.edge[row], self.settled.cpu[row] = life.edge, life.cpu
            if self.settled.with_causes:
                self.settled.peer[row], self.settled.stack[row] = life.peer, life.stack

    def _add_woken(self, life: Life, end: int, state: int, end_cpu: int) -> None:
        if life.woken_at <= self.latest_start:
            row = self._add(life, life.woken_at, end, state, end_cpu)
            self.settled.edge[row], self.settled.cpu[row] = Edge.WAKE, life.wake_cpu
            if self.settled.with_causes:
                self.settled.peer[row], self.settled.stack[row] = life.waker, life.waker_stack

    def _add(self, life: Life, start: int, end: int, state: int, end_cpu: int) -> int:
        row = life.next_row
        life.next_row += 1
        self.settled.start[row], self.settled.length[row] = start, max(end - start, 0)
        self.settled.state[row], self.settled.end_cpu[row] = state, end_cpu
        return row

    def open_count(self) -> int:
        count = 0
        for thread in range(self.count):
            count += self.is_open(cython.address(self.rows[thread]))
        return count

    def is_settled_until(self, time: int) -> bool:
        """Whether every run, and every wait for a CPU, that had begun by then has ended."""
        for thread in range(self.count):
            life = cython.address(self.rows[thread])
            if life.wakeups and life.woken_at <= time:
                return False
            is_runnable = self.is_running(life) or life.edge == Edge.PREEMPT
            if (is_runnable or life.was_woken_early) and life.since <= time:
                return False
        return True


def _differ(cpu: int, other: int) -> bool:
    """Both are known, and are not the same."""
    return cpu != other and cpu >= 0 and other >= 0
