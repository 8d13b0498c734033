"""Threads by lifetime, and what each was called and had mapped over time."""

import re
from functools import cached_property
from typing import NamedTuple

from perf_parsers.columns import Column, arrays_of
from perf_tui.index.builder import IndexBuilder
from perf_tui.index.task_tables import FORGOTTEN, NO_PARENT, NO_PID, NO_SPACE


def pool_of(name: str) -> str:
    return re.sub(r"\d+", "*", name)


class Thread(NamedTuple):
    tid: int
    pid: int | None = None  # unknown for a thread that only tracepoints' payloads mention
    comm: str | None = None
    space: int = NO_SPACE
    cgroup: int = 0
    context: int = -1  # its latest

    @property
    def name(self) -> str:
        return f":{self.tid}" if self.comm is None else self.comm

    @property
    def pool(self) -> str:
        """The name that it shares with threads that differ only by a number."""
        return self.name if self.comm is None else pool_of(self.comm)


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
    """Each thread number is one lifetime of a tid. With a window, numbers are used again."""

    def __init__(self, builder: IndexBuilder) -> None:
        """The builder is a fork, and is not used any more."""
        numbering, notes = builder.numbering, builder.notes
        self.count = numbering.threads.count
        self.columns = arrays_of(numbering.threads)
        self.context_columns = arrays_of(numbering.contexts)
        self.space_columns = arrays_of(numbering.spaces)
        self.exited: Column = self.columns["exited"]  # by thread: the time of its EXIT record
        self.ended: Column = self.columns["ended"]  # and that of its last moment
        self.maps, self.aux = notes.maps, notes.aux
        self.ksymbols, self.cgroup_paths = notes.ksymbols, notes.cgroup_paths
        self._names = [*builder.names, "swapper", None]  # where SWAPPER and NO_NAME lead

    @property
    def known_count(self) -> int:
        """Without the idle task."""
        return int((self.columns["tid"] != FORGOTTEN).sum()) - 1

    @cached_property
    def threads(self) -> list[Thread]:
        tids, pids, *rest = self._lists(self.columns, "tid", "pid", "space", "cgroup", "context")
        known_pids = [None if pid == NO_PID else pid for pid in pids]
        rows = zip(tids, known_pids, self._named(self.columns), *rest, strict=True)
        return list(map(Thread._make, rows))

    @cached_property
    def contexts(self) -> list[Context]:
        times, threads, spaces = self._lists(self.context_columns, "time", "thread", "space")
        rows = zip(times, threads, self._named(self.context_columns), spaces, strict=True)
        return list(map(Context._make, rows))

    @cached_property
    def spaces(self) -> list[Space]:
        rows = zip(*self._lists(self.space_columns, "pid", "parent", "born"), strict=True)
        return list(map(Space._make, rows))

    @cached_property
    def parents(self) -> dict[int, int]:
        """Of processes, by pid."""
        pairs = zip(*self._lists(self.columns, "tid", "parent_pid"), strict=True)
        return {pid: parent for pid, parent in pairs if parent != NO_PARENT}

    def text(self, number: int) -> str:
        """That a reading has in place of a text field."""
        return self._names[number] or "" if 0 <= number < len(self._names) else ""

    def names_of(self, threads: Column) -> list[str]:
        """Each one's `Thread.name`, without the work of making them all."""
        names = map(self._names.__getitem__, self.columns["name"][threads].tolist())
        pairs = zip(names, self.columns["tid"][threads].tolist(), strict=True)
        return [f":{tid}" if name is None else name for name, tid in pairs]

    def _named(self, columns: dict[str, Column]) -> list[str | None]:
        return list(map(self._names.__getitem__, columns["name"].tolist()))

    @staticmethod
    def _lists(columns: dict[str, Column], *names: str) -> list[list[int]]:
        return [columns[name].tolist() for name in names]
