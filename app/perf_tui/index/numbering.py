"""Replaces a batch's tids with the numbers of the threads that had them at the time."""

from perf_parsers.limits import MAX_TID, MAX_TIME
from perf_parsers.model.batch import EventBatch
from perf_parsers.model.capabilities import Capabilities, Source
from perf_parsers.model.events import NO_PRIORITY, NO_SAMPLE, EventRow, Kind, Remark
from perf_parsers.native import LOW_HALF, Allocate
from perf_parsers.native import uncompiled as cython
from perf_parsers.native.rows import Numbers
from perf_tui.index.states import IDLE
from perf_tui.index.task_tables import (
    KERNEL_SPACE,
    NO_NAME,
    NO_PARENT,
    NO_PID,
    NO_SPACE,
    SWAPPER,
    Contexts,
    Spaces,
    Threads,
    TidTable,
)

UNSEEN = -3


class Numbering:
    """A tid is looked up by a key: twice itself, plus one for a global tid in a pid namespace."""

    def __init__(self, allocate: Allocate) -> None:
        self.threads = Threads(allocate)
        self.contexts = Contexts(allocate)
        self.spaces = Spaces(allocate)
        self.by_key = TidTable(2 * MAX_TID + 2)
        self.space_of = TidTable(MAX_TID + 1)
        self.free_threads = Numbers()  # the numbers of those that have been forgotten
        # Of the last batch: threads that ended with no switch to tell of it, and the rows of notes.
        self.silent_ends = Numbers()
        self.note_rows = Numbers()
        self._child_of_unseen = 0
        self._global = 0
        self._has_whole_switches = self._exit_ends_thread = self._switches_are_global = False

    def begin(self) -> None:
        """With the idle task, and the kernel's address space."""
        self._create(0, 0)
        self.threads.pid[IDLE], self.threads.is_named_by_record[IDLE] = 0, True
        self.threads.name[IDLE] = self.contexts.name[IDLE] = SWAPPER
        self._new_space(-1, NO_SPACE, 0)

    def fork(self) -> "Numbering":
        """A copy to go on with for a while. This one cannot be used until that one's `rewind`."""
        twin = Numbering(self.threads.allocate)
        twin.threads.replace(self.threads.columns())
        twin.contexts.replace(self.contexts.columns())
        twin.spaces.replace(self.spaces.columns())
        twin.free_threads.replace(self.free_threads.columns())
        twin.by_key, twin.space_of = self.by_key, self.space_of
        twin._child_of_unseen = self._child_of_unseen
        self.by_key.mark()
        self.space_of.mark()
        return twin

    def rewind(self) -> None:
        self.by_key.rewind()
        self.space_of.rewind()

    def number(self, batch: EventBatch, can: Capabilities, in_pid_namespace: bool) -> None:
        """In place. A MAPPING gets its address space as `other`."""
        self._global = 1 if in_pid_namespace else 0
        self._has_whole_switches = can.source is Source.TRACEPOINT
        self._exit_ends_thread = can.switches and not can.whole_cpus
        self._switches_are_global = can.from_tracepoint
        self.silent_ends.count = self.note_rows.count = 0
        events = batch.events
        with cython.nogil:
            for row in range(batch.count):
                event = cython.address(events[row])
                if event.kind == Kind.SWITCH:
                    self._switch(event)
                elif event.kind in (Kind.WAKE, Kind.WAKE_NEW):
                    self._wake(event)
                elif event.kind in (Kind.SWITCH_IN, Kind.SWITCH_OUT, Kind.OUT_STACK, Kind.READING):
                    event.tid = self._thread(event.time, event.tid, 0)
                elif event.kind != Kind.NONE:
                    self._other(event, batch.extras[row].value if event.has_extra else 0, row)
                if event.has_extra and batch.extras[row].event != NO_SAMPLE:
                    sample = cython.address(batch.extras[row])
                    sample.sampled_tid = self._thread(event.time, sample.sampled_tid, 0)

    def _switch(self, event: EventRow) -> None:
        leaving = self._switching(event.time, event.tid)
        entering = self._switching(event.time, event.other)
        event.tid, event.other = leaving, entering
        if leaving > IDLE:
            self._vote(leaving, event.priority_out)
        if entering > IDLE and not self.threads.votes[entering]:
            self.threads.priority[entering] = event.priority_in
        if event.remark == Remark.DIES and self._has_whole_switches and leaving > IDLE:
            self.threads.ended[leaving] = event.time

    def _vote(self, thread: int, priority: int) -> None:
        """Boyer and Moore's majority, as neither a boost nor a reset at exit is its priority."""
        if self.threads.priority[thread] == priority:
            self.threads.votes[thread] += 1
        elif self.threads.votes[thread]:
            self.threads.votes[thread] -= 1
        else:
            self.threads.priority[thread], self.threads.votes[thread] = priority, 1

    def _switching(self, time: int, global_tid: int) -> int:
        """A dead thread's tid that switches again has gone to a task that was born unseen."""
        thread = self._thread(time, global_tid, self._global)
        if self._has_whole_switches and thread > IDLE and self.threads.ended[thread] < time:
            return self._create(time, 2 * global_tid + self._global)
        return thread

    def _wake(self, event: EventRow) -> None:
        if event.kind == Kind.WAKE_NEW and event.tid > 0:
            self._start(event.time, event.tid, event.other)
        event.tid = self._thread(event.time, event.tid, self._global)
        event.other = self._thread(event.time, event.other, self._global)

    def _other(self, event: EventRow, value: int, row: int) -> None:
        kind, time, tid, other = event.kind, event.time, event.tid, event.other
        if kind == Kind.MIGRATE:
            event.tid = self._thread(time, tid, self._global)
        elif kind == Kind.IN_PROCESS:
            self._join(time, self._thread(time, tid, 0), value)
        elif kind == Kind.IN_CGROUP:
            thread = self._thread(time, tid, 0)
            self.threads.cgroup[thread] = value
        elif kind == Kind.TRACED_NAME:
            self._name_by_tracepoint(time, self._thread(time, tid, self._global), other)
        elif kind == Kind.SAME_TASK:
            self._link(time, tid, other)
        elif kind == Kind.COMM:
            self._comm(event, value)
        elif kind == Kind.FORK:
            self._fork(event, value)
        elif kind == Kind.EXIT:
            self._exit(time, self._thread(time, tid, 0), value)
        elif kind == Kind.MAPPING:
            event.other = self._space(other)
            self.note_rows.append(row)
        elif kind == Kind.NOTE:
            event.tid = self._thread(time, tid, 0)
            self.note_rows.append(row)

    def _find(self, tid: int, is_global: int) -> int:
        """The idle task, and the numbers for no task, stay what they are."""
        if tid <= 0:
            return tid
        thread = self.by_key.values[2 * tid + is_global]
        return thread if thread else UNSEEN

    def _thread(self, time: int, tid: int, is_global: int) -> int:
        """It is made if there is none."""
        if tid <= 0:
            return tid
        key = 2 * tid + is_global
        thread = self.by_key.values[key]
        return thread if thread else self._create(time, key)

    def _create(self, time: int, key: int) -> int:
        if self.free_threads.count:
            self.free_threads.count -= 1
            thread = self.free_threads.values[self.free_threads.count]
        else:
            thread = self.threads.add()
        self.threads.tid[thread], self.threads.pid[thread] = key >> 1, NO_PID
        self.threads.parent_pid[thread] = NO_PARENT
        self.threads.name[thread], self.threads.is_named_by_record[thread] = NO_NAME, False
        self.threads.space[thread], self.threads.cgroup[thread] = NO_SPACE, 0
        self.threads.exited[thread] = self.threads.ended[thread] = MAX_TIME
        self.threads.is_traced[thread], self.threads.unstarted_child[thread] = False, 0
        self.threads.priority[thread], self.threads.votes[thread] = NO_PRIORITY, 0
        self._new_context(time, thread)
        self.by_key.set(key, thread)
        return thread

    def _new_context(self, time: int, thread: int) -> None:
        context = self.contexts.add()
        self.contexts.time[context], self.contexts.thread[context] = time, thread
        self.contexts.name[context] = self.threads.name[thread]
        self.contexts.space[context] = self.threads.space[thread]
        self.threads.context[thread] = context

    def _change(self, time: int, thread: int, name: int, space: int) -> None:
        old_name, old_space = self.threads.name[thread], self.threads.space[thread]
        self.threads.name[thread], self.threads.space[thread] = name, space
        if old_name in (NO_NAME, name) and old_space in (NO_SPACE, space):
            # Nothing changed: we only learned what had been so from the start.
            context = self.threads.context[thread]
            self.contexts.name[context], self.contexts.space[context] = name, space
        else:
            self._new_context(time, thread)

    def _space(self, pid: int) -> int:
        if pid < 0:
            return KERNEL_SPACE
        space = self.space_of.values[pid]
        return space if space else self._new_space(pid, NO_SPACE, 0)

    def _new_space(self, pid: int, parent: int, born: int) -> int:
        space = self.spaces.add()
        self.spaces.pid[space], self.spaces.parent[space] = pid, parent
        self.spaces.born[space] = born
        if pid >= 0:
            self.space_of.set(pid, space)
        return space

    def _join(self, time: int, thread: int, pid: int) -> None:
        if self.threads.pid[thread] == NO_PID and pid > 0:
            self.threads.pid[thread] = pid
            self._change(time, thread, self.threads.name[thread], self._space(pid))

    def _name_by_tracepoint(self, time: int, thread: int, name: int) -> None:
        is_over = self.threads.ended[thread] < time and self.threads.name[thread] != NO_NAME
        if not self.threads.is_named_by_record[thread] and not is_over:
            self._change(time, thread, name, self.threads.space[thread])

    def _fork(self, event: EventRow, pids: int) -> None:
        time, tid = event.time, event.tid
        pid, parent_pid = pids & LOW_HALF, pids >> 32
        if event.remark == Remark.SYNTHESIZED:
            child = self._thread(time, tid, 0)
        else:
            parent = self._find(event.other, 0)
            if pid == tid:
                inherited = self.space_of.values[parent_pid] if parent_pid >= 0 else 0
                self._new_space(pid, inherited if inherited else NO_SPACE, time)
            child = self._find(tid, 0)
            if not self._has_just_appeared(child, time):
                child = self._create(time, 2 * tid)
            self.threads.is_traced[child] = True
            self._inherit(time, child, parent)
        self._join(time, child, pid)
        if pid == tid:
            self.threads.parent_pid[child] = parent_pid

    def _has_just_appeared(self, thread: int, time: int) -> bool:
        """Where a first wake-up has the time of its FORK record, it can come before it."""
        return (
            thread > IDLE
            and self.threads.pid[thread] == NO_PID
            and self.contexts.time[self.threads.context[thread]] == time
        )

    def _inherit(self, time: int, child: int, parent: int) -> None:
        if parent >= IDLE:
            self._change(time, child, self.threads.name[parent], NO_SPACE)
            self.threads.is_named_by_record[child] = self.threads.is_named_by_record[parent]
            self.threads.cgroup[child] = self.threads.cgroup[parent]
            self.threads.unstarted_child[parent] = child
        elif parent == UNSEEN:
            self._child_of_unseen = child

    def _start(self, time: int, global_tid: int, parent_tid: int) -> None:
        """A first wake-up. It is all that tells of a birth where there is no FORK record."""
        parent, child = self._find(parent_tid, self._global), 0
        if parent >= IDLE:
            child, self.threads.unstarted_child[parent] = self.threads.unstarted_child[parent], 0
        elif parent == UNSEEN:
            child, self._child_of_unseen = self._child_of_unseen, 0
        known = self._find(global_tid, self._global)
        if child and self._global:
            self.by_key.set(2 * global_tid + 1, child)
        elif known > IDLE and self.threads.ended[known] < time:
            self._create(time, 2 * global_tid + self._global)

    def _comm(self, event: EventRow, pid: int) -> None:
        time, tid = event.time, event.tid
        thread = self._thread(time, tid, 0)
        if event.remark == Remark.EXEC and self.threads.exited[thread] < time:
            # A thread that execs kills the others, and goes on under its leader's tid.
            self._end_process(time, pid)
            thread = self._create(time, 2 * tid)
            self.threads.is_traced[thread] = True
            event.kind, event.tid = Kind.TAKE_OVER, thread
        elif self.threads.ended[thread] < time:
            thread = self._create(time, 2 * tid)
        self._join(time, thread, pid)
        space = self.threads.space[thread]
        if event.remark == Remark.EXEC and pid > 0:
            # perf lays the new program's maps over the old ones, which the kernel is still leaving.
            space = self._new_space(pid, space, time)
        self.threads.is_named_by_record[thread] = True
        self._change(time, thread, event.other, space)

    def _end_process(self, time: int, pid: int) -> None:
        for thread in range(self.threads.count if pid > 0 else 0):
            if self.threads.pid[thread] == pid and self.threads.exited[thread] == MAX_TIME:
                self._end_silently(time, thread)

    def _exit(self, time: int, thread: int, pid: int) -> None:
        self._join(time, thread, pid)
        self.threads.exited[thread] = min(self.threads.exited[thread], time)
        if self._exit_ends_thread:
            self._end_silently(time, thread)

    def _end_silently(self, time: int, thread: int) -> None:
        if self.threads.ended[thread] == MAX_TIME:
            self.threads.ended[thread] = time
            self.silent_ends.append(thread)

    def _link(self, time: int, tid: int, global_tid: int) -> None:
        local, traced = self._thread(time, tid, 0), self._find(global_tid, 1)
        if (
            self._switches_are_global
            and IDLE < traced != local
            and self.threads.pid[traced] == NO_PID
            and self.threads.ended[traced] == MAX_TIME
        ):
            # It has switched under its global number already, so that thread lives on.
            self.threads.tid[traced], self.threads.pid[traced] = tid, self.threads.pid[local]
            self.threads.is_named_by_record[traced] = self.threads.is_named_by_record[local]
            self.threads.cgroup[traced] = self.threads.cgroup[local]
            self._change(time, traced, self.threads.name[local], self.threads.space[local])
            self.by_key.set(2 * tid, traced)
        else:
            self.by_key.set(2 * global_tid + 1, local)
