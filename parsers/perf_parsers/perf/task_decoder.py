"""Births, names and deaths. Of the facts that samples repeat, only a change becomes a row."""

from perf_parsers.cursor import text
from perf_parsers.limits import MAX_TID
from perf_parsers.model.events import Kind, Remark
from perf_parsers.model.ordering import Reorderer
from perf_parsers.native import zeros
from perf_parsers.native.hash_table import HashTable
from perf_parsers.perf.abi import (
    PERF_RECORD_MISC_COMM_EXEC,
    PERF_RECORD_MISC_FORK_EXEC,
    PERF_SAMPLE_CGROUP,
)
from perf_parsers.perf.layout import Record

TASK_COMM_LEN = 16


class TaskDecoder:
    def __init__(self, record: Record, order: Reorderer) -> None:
        self.names: list[str] = []
        self.in_pid_namespace = self.has_one_numbering = False  # neither, until a sample tells
        self._record = record
        self._order = order
        self._name_hashes = HashTable()
        # What was last said of each tid.
        self.has_comm = zeros("b", MAX_TID + 1)
        self._pids = zeros("i", MAX_TID + 1)
        self._cgroups = zeros("q", MAX_TID + 1)
        self._local_tids = zeros("i", MAX_TID + 1)
        self._linked_at = zeros("q", MAX_TID + 1)
        self._names = zeros("i", MAX_TID + 1)  # plus one
        self._raw_names = zeros("Q", MAX_TID + 1)  # hashed with the stale letters after the NUL

    def comm(self, time: int) -> bool:
        """False, like the next two, if the record is too short."""
        at = self._record.start + 8
        if at + 8 > self._record.end:
            return False
        tid = self._record.half(at + 4)
        if 0 < tid <= MAX_TID:
            self.has_comm[tid] = True
            name = self.name_at(at + 8, self._record.end - at - 8)
            row = self._order.add(time, Kind.COMM, tid, name)
            self._order.extra().value = self._task_at(at)
            if self._record.misc & PERF_RECORD_MISC_COMM_EXEC:
                row.remark = Remark.EXEC
        return True

    def fork(self, time: int) -> bool:
        at = self._record.start + 8
        if at + 24 > self._record.end:
            return False
        tid, parent = self._record.half(at + 8), self._task_at(at + 12)
        if 0 < tid <= MAX_TID:
            row = self._order.add(time, Kind.FORK, tid, parent)
            self._order.extra().value = self._task_at(at + 4) << 32 | max(self._task_at(at), 0)
            if self._record.misc & PERF_RECORD_MISC_FORK_EXEC or (
                self._record.time <= 0 and not self._record.word(at + 16)
            ):
                row.remark = Remark.SYNTHESIZED
            else:
                self.has_comm[tid] = parent == 0 or (parent > 0 and self.has_comm[parent] > 0)
                if self._cgroups[tid]:  # a write would cost a page
                    self._cgroups[tid] = 0
        return True

    def exit(self, time: int) -> bool:
        at = self._record.start + 8
        if at + 12 > self._record.end:
            return False
        tid = self._record.half(at + 8)
        if 0 < tid <= MAX_TID:
            self._order.add_fact(time, Kind.EXIT, tid, self._task_at(at))
        return True

    def note_running(self, time: int) -> None:
        """The process of the record's own task."""
        tid, pid = self._record.tid, self._record.pid
        if tid > 0 and self._pids[tid] != pid:
            self._pids[tid] = pid
            self._order.add_fact(time, Kind.IN_PROCESS, tid, pid)

    def note_sampled(self, time: int) -> None:
        self.note_running(time)
        tid, cgroup = self._record.tid, self._record.cgroup
        if self._record.fields & PERF_SAMPLE_CGROUP and self.is_new_cgroup(tid, cgroup):
            self._cgroups[tid] = cgroup
            self._order.add_fact(time, Kind.IN_CGROUP, tid, cgroup)

    def is_new_cgroup(self, tid: int, cgroup: int) -> bool:
        return 0 < tid <= MAX_TID and self._cgroups[tid] != cgroup

    def note_numbering(self, time: int, global_tid: int) -> None:
        """It names the sample's own task, so the two numbers differ only in a namespace."""
        tid = self._record.tid
        if not (self.in_pid_namespace or self.has_one_numbering) and tid >= 0 and global_tid > 0:
            self.in_pid_namespace, self.has_one_numbering = tid != global_tid, tid == global_tid
        if (
            self.in_pid_namespace
            and min(tid, global_tid) > 0
            # The next CPU's buffer goes back in time, to where the link is not known yet.
            and (self._local_tids[global_tid] != tid or time < self._linked_at[global_tid])
        ):
            self._local_tids[global_tid], self._linked_at[global_tid] = tid, time
            self._order.add(time, Kind.SAME_TASK, tid, global_tid)

    def note_name(self, time: int, global_tid: int, at: int, size: int) -> None:
        """The name that a tracepoint's payload has here."""
        if size >= TASK_COMM_LEN:
            raw = self._record.hash_words(at, TASK_COMM_LEN >> 3, 1)
            size = TASK_COMM_LEN
        else:
            raw = self._record.hash_bytes(at, size, True)
        if self._raw_names[global_tid] != raw:
            self._raw_names[global_tid] = raw
            name = self.name_at(at, size)
            if self._names[global_tid] != name + 1:
                self._names[global_tid] = name + 1
                self._order.add(time, Kind.TRACED_NAME, global_tid, name)

    def _task_at(self, at: int) -> int:
        number = self._record.half(at)
        return number if 0 <= number <= MAX_TID else -1

    def name_at(self, at: int, size: int) -> int:
        known = self._name_hashes.count
        name = self._name_hashes.number(self._record.hash_bytes(at, size, True))
        if name == known:
            self._add_name(at, size)
        return name

    def _add_name(self, at: int, size: int) -> None:
        self.names.append(text(self._record.bytes_at(at, size)))
