"""Builds the records that are no samples: those of tasks, maps and cgroups."""

import struct
from collections.abc import Iterator

from perf_parsers.model.events import CgroupPath, Ksymbol, Mmap
from perf_parsers.model.excerpt import Task
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description

_IDS_A_RECORD = 1000
_PROT_READ, _MAP_PRIVATE, _KSYMBOL_TYPE_BPF = 1, 2, 1

Who = tuple[int, int, int, int]  # pid, tid, time and CPU


def terminated(text: str, alignment: int = 8) -> bytes:
    raw = text.encode(errors="replace")
    return raw + bytes(alignment - len(raw) % alignment)


class SideRecords:
    def __init__(self, order: str, fields: int, event_id: int) -> None:
        """Of the event that they belong to: its sample type, and one of its ids."""
        self._order, self._fields, self._id = order, fields, event_id
        self.end_of_round = self.record(abi.PERF_RECORD_FINISHED_ROUND, 0, b"")

    def pack(self, layout: str, *values: object) -> bytes:
        return struct.pack(self._order + layout, *values)

    def record(self, kind: int, misc: int, body: bytes) -> bytes:
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def context(self, fields: int, who: Who, flag: int = 0) -> bytes:
        """What samples and the other records' trailers share."""
        pid, tid, time, cpu = who
        return (
            self.pack("ii", pid, tid) * bool(fields & abi.PERF_SAMPLE_TID)
            + self.pack("q", time) * bool(fields & abi.PERF_SAMPLE_TIME)
            + self.pack("Q", self._id) * bool(fields & abi.PERF_SAMPLE_ID)
            + self.pack("ii", cpu, flag) * bool(fields & abi.PERF_SAMPLE_CPU)
        )

    def side(self, kind: int, misc: int, body: bytes, who: Who = (0, 0, 0, 0)) -> bytes:
        own_id = self.pack("Q", self._id) * bool(self._fields & abi.PERF_SAMPLE_IDENTIFIER)
        return self.record(kind, misc, body + self.context(self._fields, who) + own_id)

    def placements(self, description: Description) -> Iterator[bytes]:
        """On which CPUs, and for which tasks, the events were opened."""
        known = {number for event in description.events for number in event.ids}
        places = [(n, 0, *place) for n, place in description.placements.items() if n in known]
        for first in range(0, len(places), _IDS_A_RECORD):
            some = [self.pack("QQqq", *each) for each in places[first : first + _IDS_A_RECORD]]
            body = self.pack("Q", len(some)) + b"".join(some)
            yield self.record(abi.PERF_RECORD_ID_INDEX, 0, body)
        if tids := [self.pack("q16x", tid) for tid in description.target_tids[:_IDS_A_RECORD]]:
            body = self.pack("Q", len(tids)) + b"".join(tids)
            yield self.record(abi.PERF_RECORD_THREAD_MAP, 0, body)

    def task(self, task: Task) -> bytes:
        """One that is there from the start."""
        pid, tid, parent_pid, name = task
        parent = parent_pid if pid == tid else pid
        born = self.pack("iiiiQ", pid, parent, tid, parent, 0)
        fork = self.side(abi.PERF_RECORD_FORK, abi.PERF_RECORD_MISC_FORK_EXEC, born)
        return fork + self.side(
            abi.PERF_RECORD_COMM, 0, self.pack("ii", pid, tid) + terminated(name)
        )

    def note(self, note: Mmap | Ksymbol | CgroupPath) -> bytes:
        if isinstance(note, Mmap):
            return self._map(note)
        if isinstance(note, CgroupPath):
            kind, body = abi.PERF_RECORD_CGROUP, self.pack("q", note.cgroup) + terminated(note.path)
        else:
            place = self.pack("QIHH", note.start, note.end - note.start, _KSYMBOL_TYPE_BPF, 0)
            kind, body = abi.PERF_RECORD_KSYMBOL, place + terminated(note.name)
        return self.side(kind, 0, body, (0, 0, note.time, 0))

    def _map(self, mapping: Mmap) -> bytes:
        time, pid, start, end, offset, path, build_id, inode, _ = mapping
        misc = abi.PERF_RECORD_MISC_KERNEL if pid < 0 else abi.PERF_RECORD_MISC_USER
        tid, identity = max(pid, 0), self.pack("8xQ8x", inode)
        if build_id:
            misc |= abi.PERF_RECORD_MISC_MMAP_BUILD_ID
            identity = self.pack("B3x20s", min(len(build_id), 20), build_id)
        body = self.pack("iiQQQ", pid, tid, start, end - start, offset) + identity
        body += self.pack("II", _PROT_READ | abi.PROT_EXEC, _MAP_PRIVATE) + terminated(path)
        return self.side(abi.PERF_RECORD_MMAP2, misc, body, (tid, tid, time, 0))
