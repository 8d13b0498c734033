"""The threads and maps that there are now: for unwinding, and for the start of each file."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import count

from perf_parsers.cursor import Cursor, text
from perf_parsers.model.events import CgroupPath, Ksymbol, Mmap
from perf_parsers.model.excerpt import Task
from perf_parsers.perf import abi
from perf_parsers.perf.rare_records import parse_note
from perf_parsers.perf.side_records import SideRecords
from perf_tui.symbols.address_maps import Layout

_KEPT_NS = 1_000_000_000  # for which what has ended may still have samples on their way
_SPARE_MAPS = 256
_views = count()


class Space:
    """A process's maps, from a fork or an exec on. Its `view` changes whenever they do."""

    def __init__(self, pid: int, since: int, maps: list[Mmap]) -> None:
        self.pid, self.since, self.maps = pid, since, maps
        self.view, self._layout = next(_views), None

    _layout: Layout | None

    def add(self, mapping: Mmap) -> None:
        self.maps.append(mapping)
        self.view, self._layout = next(_views), None

    def layout(self) -> Layout:
        if self._layout is None:
            self._layout = Layout(tuple(self.maps))
            if len(self.maps) > 2 * len(self._layout.maps) + _SPARE_MAPS:  # as a JIT's do
                self.maps = list(self.pieces())
        return self._layout

    def pieces(self) -> Iterator[Mmap]:
        layout = self.layout()
        for start, end, each in zip(layout.starts, layout.ends, layout.maps, strict=True):
            offset = (each.file_offset + start - each.start) % (1 << 64)
            yield each._replace(time=0, pid=self.pid, start=start, end=end, file_offset=offset)


class Tasks:
    """Each CPU has its own buffer, so records can come a little out of order."""

    def __init__(self) -> None:
        self.threads: dict[int, Task] = {}
        self.notes: list[Mmap | Ksymbol | CgroupPath] = []  # the kernel's maps and the like
        self._spaces: dict[int, list[Space]] = {}  # by pid, the oldest first
        self._sizes: dict[int, int] = {}  # how many threads each process has
        self._ended: dict[int, int] = {}
        self._exits: dict[int, int] = {}  # by tid, as a fork or a name can come after its exit

    def add_thread(self, task: Task, time: int = 0) -> None:
        self._remove_thread(task.tid, 0)
        self.threads[task.tid] = task
        self._sizes[task.pid] = self._sizes.get(task.pid, 0) + 1
        self._ended.pop(task.pid, None)
        if self._exits.get(task.tid, -1) >= time:
            self._remove_thread(task.tid, self._exits[task.tid])

    def add_map(self, mapping: Mmap) -> None:
        self.space_at(mapping.pid, mapping.time).add(mapping)

    def space_at(self, pid: int, time: int) -> Space:
        if pid not in self._spaces:
            self._spaces[pid] = [Space(pid, 0, [])]
            if pid not in self._sizes:
                self._ended.setdefault(pid, time)
        if (spaces := self._spaces[pid])[-1].since <= time:
            return spaces[-1]
        return spaces[max(bisect_right(spaces, time, key=lambda each: each.since) - 1, 0)]

    def apply(self, kind: int, misc: int, body: bytes, time: int) -> bool:
        """Of a record that is no sample. False for the map of data, which no reader needs."""
        if kind == abi.PERF_RECORD_FORK:
            pid, parent_pid, tid, parent_tid = struct.unpack_from("4i", body)
            name = parent.name if (parent := self.threads.get(parent_tid)) else ""
            self.add_thread(Task(pid, tid, parent_pid, name), time)
            if pid == tid and time and not misc & abi.PERF_RECORD_MISC_FORK_EXEC:
                self._begin_space(pid, time, list(self.space_at(parent_pid, time).maps))
        elif kind == abi.PERF_RECORD_COMM:
            pid, tid = struct.unpack_from("2i", body)
            parent_pid = self.threads[tid].parent_pid if tid in self.threads else 0
            self.add_thread(Task(pid, tid, parent_pid, text(body[8:])), time)
            if misc & abi.PERF_RECORD_MISC_COMM_EXEC:
                self._begin_space(pid, time, [])
        elif kind == abi.PERF_RECORD_EXIT:
            (tid,) = struct.unpack_from("i", body, 8)
            self._exits[tid] = time
            self._remove_thread(tid, time)
        elif note := parse_note(Cursor(body, "<", "a record"), kind, misc, time, 0, 0):
            if isinstance(note, Mmap) and note.pid >= 0:
                self.add_map(note)
            elif isinstance(note, Mmap | Ksymbol | CgroupPath):
                self.notes.append(note._replace(time=0))
        else:
            return kind not in (abi.PERF_RECORD_MMAP, abi.PERF_RECORD_MMAP2)
        return True

    def _remove_thread(self, tid: int, time: int) -> None:
        if task := self.threads.pop(tid, None):
            self._sizes[task.pid] -= 1
            if not self._sizes[task.pid]:
                del self._sizes[task.pid]
                self._ended[task.pid] = time

    def _begin_space(self, pid: int, time: int, inherited: list[Mmap]) -> None:
        before = self.space_at(pid, time)
        later = [each for each in before.maps if each.time >= time]
        before.maps = [each for each in before.maps if each.time < time]
        spaces = [*self._spaces[pid], Space(pid, time, inherited + later)]
        spaces.sort(key=lambda each: each.since)
        self._spaces[pid] = spaces[-4:]

    def forget_ended(self, now: int) -> None:
        self._exits = {tid: time for tid, time in self._exits.items() if time >= now - _KEPT_NS}
        for pid in [pid for pid, time in self._ended.items() if time < now - _KEPT_NS]:
            del self._ended[pid]
            self._spaces.pop(pid, None)

    def records(self, new: SideRecords) -> Iterator[bytes]:
        """All that a reader needs to know of the time before its file."""
        yield from map(new.note, self.notes)
        for task in sorted(self.threads.values(), key=lambda task: task.pid != task.tid):
            yield new.task(task)
        for pid in self._sizes.keys() & self._spaces.keys():
            yield from map(new.note, self._spaces[pid][-1].pieces())
