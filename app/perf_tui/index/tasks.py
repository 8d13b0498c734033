"""Threads by lifetime, and what each was called and had mapped over time."""

import copy
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from perf_parsers.batch import (
    INTERRUPT,
    NO_TASK,
    AuxData,
    CgroupPath,
    Comm,
    Exit,
    Fork,
    InCgroup,
    InProcess,
    Ksymbol,
    Mmap,
    Rare,
    SameTask,
    TracedName,
)
from perf_parsers.columns import Column, grown
from perf_parsers.limits import MAX_TID, MAX_TIME
from perf_tui.index.states import IDLE

KERNEL_SPACE = 0
NO_SPACE = -1
UNSEEN = -3


class Thread(NamedTuple):
    tid: int
    pid: int | None = None  # unknown for a thread that only tracepoints' payloads mention
    comm: str | None = None
    named_by_record: bool = False
    space: int = NO_SPACE
    cgroup: int = 0
    context: int = -1  # its latest

    @property
    def name(self) -> str:
        return f":{self.tid}" if self.comm is None else self.comm

    @property
    def pool(self) -> str:
        """The name that it shares with threads that differ only by a number."""
        return self.name if self.comm is None else re.sub(r"\d+", "*", self.comm)


class Context(NamedTuple):
    """From `time` on, the thread had this name and address space."""

    time: int
    thread: int
    comm: str | None
    space: int


class Space(NamedTuple):
    """An address space. It starts with the maps that its parent had at `born`."""

    pid: int
    parent: int = NO_SPACE
    born: int = 0


class Tasks:
    """Threads are numbered in order of appearance. Each number is one lifetime of a tid.

    Tids become keys. In a pid namespace a task has two: an even one for the number that perf
    sees, and an odd one for the global number in tracepoints.
    """

    def __init__(self) -> None:
        self.threads = [Thread(0, 0, "swapper", True, context=0)]
        self.contexts = [Context(0, IDLE, "swapper", NO_SPACE)]
        self.spaces = [Space(-1)]
        self.parents: dict[int, int] = {}  # of processes, by pid
        self.maps: list[tuple[int, Mmap]] = []
        self.ksymbols: list[Ksymbol] = []
        self.cgroup_paths: dict[int, str] = {}
        self.aux: list[tuple[AuxData, int]] = []  # with the thread that was running
        self.exited: Column = np.full(1, MAX_TIME)  # by thread: the time of its EXIT record
        self.ended: Column = np.full(1, MAX_TIME)  # and that of its last moment
        self.in_namespace = False
        self.exit_ends_thread = False
        self.switches_are_global = False
        self.traced: set[int] = set()  # known to be, in a recording of some tasks
        # Threads that began or ended on a CPU with no switch to tell of it: time and thread.
        self.silent_starts: list[tuple[int, int]] = []
        self.silent_ends: list[tuple[int, int]] = []
        self.changes: list[tuple[int, int, int]] = []  # time, key, thread
        # Negative tids index from the end, and stay what they are.
        self._by_key: Column = np.array([IDLE, INTERRUPT, NO_TASK], np.int32)
        self._space_of: dict[int, int] = {-1: KERNEL_SPACE}
        self._unstarted_child: dict[int, int] = {}

    def fork(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def set_namespace(self, in_namespace: bool) -> None:
        """Only the first tracepoint shows this, and some threads may be known by then."""
        if in_namespace and not self.in_namespace:
            spread = np.full(2 * len(self._by_key), UNSEEN, np.int32)
            spread[:-4:2], spread[-2:] = self._by_key[:-2], self._by_key[-2:]
            self._by_key, self.in_namespace = spread, True

    def keys(self, tids: Column, is_global: Column | bool) -> Column:
        return np.where(tids > 0, tids * 2 + is_global, tids) if self.in_namespace else tids

    def current(self, keys: Column) -> Column:
        self._make_room(int(keys.max(initial=0)))
        return self._by_key.take(keys, mode="wrap")

    def apply(self, record: Rare) -> None:
        match record:
            case Mmap() if record.pid >= -1:
                self.maps.append((self._space(record.pid), record))
            case Ksymbol():
                self.ksymbols.append(record)
            case CgroupPath():
                self.cgroup_paths[record.cgroup] = record.path
            case AuxData():
                self.aux.append((record, self._local(record.time, record.tid)))
            case Fork() if 0 < record.tid <= MAX_TID:
                self._fork(record)
            case Comm() if 0 < record.tid <= MAX_TID:
                self._rename(record)
            case Exit() if 0 < record.tid <= MAX_TID:
                thread = self._local(record.time, record.tid)
                self._join(record.time, thread, record.pid)
                self.exited[thread] = min(self.exited[thread], record.time)
                if self.exit_ends_thread:
                    self._end_silently(record.time, thread)
            case InProcess():
                self._join(record.time, self._local(record.time, record.tid), record.pid)
            case InCgroup():
                thread = self._local(record.time, record.tid)
                self.threads[thread] = self.threads[thread]._replace(cgroup=record.cgroup)
            case TracedName():
                thread = self.appear(record.time, self._key(record.global_tid, True))
                known = self.threads[thread]
                is_over = self.ended[thread] < record.time and known.comm is not None
                if not known.named_by_record and not is_over:
                    self._change(record.time, thread, known._replace(comm=record.name))
            case SameTask() if record.tid > 0:
                self._link(record)

    def appear(self, time: int, key: int) -> int:
        """The key's thread, which is made if there is none."""
        thread = self._find(key)
        return self.create(time, key) if thread == UNSEEN else thread

    def create(self, time: int, key: int) -> int:
        number = len(self.threads)
        tid = key >> 1 if self.in_namespace else key
        self.threads.append(Thread(tid, context=len(self.contexts)))
        self.contexts.append(Context(time, number, None, NO_SPACE))
        if number == len(self.ended):
            self.exited = grown(self.exited, number + 1, MAX_TIME)
            self.ended = grown(self.ended, number + 1, MAX_TIME)
        self.point(time, key, number)
        return number

    def point(self, time: int, key: int, thread: int) -> None:
        self._make_room(key)
        self._by_key[key] = thread
        self.changes.append((time, key, thread))

    def end(self, time: int, thread: int) -> None:
        self.ended[thread] = min(self.ended[thread], time)

    def die(self, time: int, key: int) -> None:
        self.end(time, self.appear(time, key))

    def start(self, time: int, key: int, parent_key: int) -> None:
        """A first wake-up. It is all that tells of a birth where there is no FORK record."""
        child = self._unstarted_child.pop(self._find(parent_key), None)
        if child is not None and self.in_namespace:
            self.point(time, key, child)
        elif (thread := self._find(key)) > IDLE and self.ended[thread] < time:
            self.create(time, key)

    def forget_maps_except(self, threads: Iterable[int]) -> None:
        needed = {KERNEL_SPACE, NO_SPACE}
        living = set(threads)
        for context in self.contexts:
            space = context.space if context.thread in living else NO_SPACE
            while space not in needed:
                needed.add(space)
                space = self.spaces[space].parent
        self.maps = [entry for entry in self.maps if entry[0] in needed]

    def _end_silently(self, time: int, thread: int) -> None:
        if self.ended[thread] == MAX_TIME:
            self.end(time, thread)
            self.silent_ends.append((time, thread))

    def _key(self, tid: int, is_global: bool) -> int:
        return tid * 2 + is_global if self.in_namespace and tid > 0 else tid

    def _find(self, key: int) -> int:
        return self._by_key.item(key) if -2 <= key < len(self._by_key) - 2 else UNSEEN

    def _local(self, time: int, tid: int) -> int:
        return self.appear(time, self._key(tid, False))

    def _make_room(self, key: int) -> None:
        if key >= len(self._by_key) - 2:
            self._by_key = grown(self._by_key[:-2], key + 3, UNSEEN)
            self._by_key[-2:] = INTERRUPT, NO_TASK

    def _space(self, pid: int) -> int:
        return self._space_of[pid] if pid in self._space_of else self._new_space(Space(pid))

    def _new_space(self, space: Space) -> int:
        self._space_of[space.pid] = len(self.spaces)
        self.spaces.append(space)
        return len(self.spaces) - 1

    def _change(self, time: int, number: int, new: Thread) -> None:
        old = self.threads[number]
        if (old.comm, old.space) != (new.comm, new.space):
            if old.comm in (None, new.comm) and old.space in (NO_SPACE, new.space):
                # Nothing changed: we only learned what had been so from the start.
                time = self.contexts[old.context].time
                self.contexts[old.context] = Context(time, number, new.comm, new.space)
            else:
                new = new._replace(context=len(self.contexts))
                self.contexts.append(Context(time, number, new.comm, new.space))
        self.threads[number] = new

    def _join(self, time: int, thread: int, pid: int) -> None:
        known = self.threads[thread]
        if known.pid is None and pid > 0:
            self._change(time, thread, known._replace(pid=pid, space=self._space(pid)))

    def _fork(self, fork: Fork) -> None:
        if fork.pid == fork.tid:
            self.parents[fork.pid] = fork.parent_pid
        if fork.synthesized:  # it describes a task that was there already
            self._join(fork.time, self._local(fork.time, fork.tid), fork.pid)
            return
        parent_number = self._find(self._key(fork.parent_tid, False))
        parent = self.threads[parent_number] if parent_number >= IDLE else Thread(fork.parent_tid)
        if fork.pid == fork.tid:
            inherited = self._space_of.get(fork.parent_pid, NO_SPACE)
            self._new_space(Space(fork.pid, inherited, fork.time))
        child = self.create(fork.time, self._key(fork.tid, False))
        pid, space = (fork.pid, self._space(fork.pid)) if fork.pid > 0 else (None, NO_SPACE)
        context = self.threads[child].context
        self.contexts[context] = Context(fork.time, child, parent.comm, space)
        self.threads[child] = Thread(
            fork.tid, pid, parent.comm, parent.named_by_record, space, parent.cgroup, context
        )
        self._unstarted_child[parent_number] = child
        self.traced.add(child)

    def _rename(self, comm: Comm) -> None:
        thread = self._local(comm.time, comm.tid)
        if comm.is_exec and self.exited[thread] < comm.time:
            thread = self._take_over_leader(comm)
        elif self.ended[thread] < comm.time:
            thread = self.create(comm.time, self._key(comm.tid, False))
        self._join(comm.time, thread, comm.pid)
        new = self.threads[thread]._replace(comm=comm.name, named_by_record=True)
        if comm.is_exec and comm.pid > 0:
            # perf lays the new program's maps over the old ones, which the kernel is still leaving.
            new = new._replace(space=self._new_space(Space(comm.pid, new.space, comm.time)))
        self._change(comm.time, thread, new)

    def _take_over_leader(self, comm: Comm) -> int:
        """A thread that execs kills the others, and goes on under its leader's tid."""
        for number, thread in enumerate(self.threads):
            if thread.pid == comm.pid > 0 and self.exited[number] == MAX_TIME:
                self._end_silently(comm.time, number)
        heir = self.create(comm.time, self._key(comm.tid, False))
        self.silent_starts.append((comm.time, heir))
        self.traced.add(heir)
        return heir

    def _link(self, same: SameTask) -> None:
        local, key = self._local(same.time, same.tid), self._key(same.global_tid, True)
        traced = self._find(key)
        if traced == local:
            return
        is_stranger = traced > IDLE and self.threads[traced].pid is None
        if is_stranger and self.switches_are_global and self.ended[traced] == MAX_TIME:
            # It has switched under its global number already, so that thread lives on.
            context = self.threads[traced].context
            self._change(same.time, traced, self.threads[local]._replace(context=context))
            self.point(same.time, self._key(same.tid, False), traced)
        else:
            self.point(same.time, key, local)
