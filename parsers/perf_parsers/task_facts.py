"""Facts about tasks that samples repeat all the time. Only a change becomes a record."""

from collections.abc import Callable

import numpy as np

from perf_parsers.abi import Sample
from perf_parsers.batch import Comm, Fork, InCgroup, InProcess, Rare, SameTask, TracedName
from perf_parsers.columns import Column, grown, run_starts
from perf_parsers.cursor import text
from perf_parsers.interning import scramble
from perf_parsers.layout import SampleFields
from perf_parsers.limits import MAX_CPUS, MAX_TID
from perf_parsers.recording import Recording
from perf_parsers.tracing import Field

_NONE = np.zeros(0, np.int64)


def clean_tids(tids: Column) -> Column:
    """Numbers that no task can have become -1, as the tid of a reaped task already is."""
    return _within(tids.astype(np.int32, copy=False), MAX_TID)


def clean_cpus(cpus: Column) -> Column:
    return _within(cpus.astype(np.int32, copy=False), MAX_CPUS - 1)


def _within(values: Column, most: int) -> Column:
    unsigned = values.view(np.uint32)
    if len(values) and unsigned.max() > most:
        return np.where(unsigned > most, np.int32(-1), values)
    return values


def _until_nul(words: Column) -> tuple[Column, Column]:
    """Eight letters without the stale ones after a NUL, and whether there was a NUL."""
    nuls = (words - np.uint64(0x0101010101010101)) & ~words & np.uint64(0x8080808080808080)
    return words & ((nuls & -nuls) - np.uint64(1)), nuls != 0


class _LastValues:
    """The last value seen for each tid."""

    def __init__(self, dtype: str) -> None:
        self._values: Column = np.zeros(2, dtype)

    def of(self, tids: Column) -> Column:
        # One spare row at the end serves tid -1.
        self._values = grown(self._values, int(tids.max(initial=0)) + 2)
        return self._values.take(tids, mode="wrap")

    def lacking(self, tids: Column) -> Column:
        """The rows with no value. What is no tid at all is clipped to the spare row."""
        has_value = self._values.take(tids.view(np.uint32), mode="clip")
        return _NONE if has_value.all() else (~has_value).nonzero()[0]

    def at(self, tid: int) -> int:
        return self._values.item(tid) if 0 <= tid < len(self._values) else 0

    def set(self, tid: int, value: int) -> None:
        if 0 <= tid <= MAX_TID:
            self._values = grown(self._values, tid + 2)
            self._values[tid] = value

    def changes(self, tids: Column, values: Column) -> Column:
        """The rows whose value is not the one that their tid last had."""
        rows = (self.of(tids) != values).nonzero()[0]
        if not len(rows) or not (tids[rows] > 0).any():
            return _NONE
        is_affected = np.zeros(len(self._values), bool)
        is_affected[tids[rows]] = True
        rows = np.flatnonzero(is_affected.take(tids) & (tids > 0))
        rows = rows[np.argsort(tids[rows], kind="stable")]
        tids, values = tids[rows], values[rows]
        changed = np.where(run_starts(tids), self._values[tids] != values, run_starts(values))
        self._values[tids] = values
        return np.sort(rows[changed])


class TaskFacts:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._found: list[Rare] = []
        self._mentions: list[tuple[Column, Column, Column]] = []  # times, tids and names
        self._pids = _LastValues("i4")
        self._cgroups = _LastValues("i8")
        self._local_tids = _LastValues("i4")
        self._names = _LastValues("u8")
        self._raw_names = _LastValues("u8")  # with the stale letters after the NUL
        self._has_comm = _LastValues("?")
        self._has_comm.set(0, True)

    def take(self) -> list[Rare]:
        columns = map(np.concatenate, zip(*self._mentions, strict=True))
        found = [*(self._new_names(*columns) if self._mentions else ()), *self._found]
        self._found, self._mentions = [], []
        return found

    def note_record(self, record: Rare) -> None:
        if isinstance(record, Comm):
            self._has_comm.set(record.tid, True)
        elif isinstance(record, Fork) and not record.synthesized:
            if self._cgroups.at(record.tid):
                self._cgroups.set(record.tid, 0)
            self._has_comm.set(record.tid, self._has_comm.at(record.parent_tid))

    @property
    def has_one_numbering(self) -> bool:
        return self._recording.in_pid_namespace is False

    def strangers(self, global_tids: Column) -> Column:
        """The rows whose task no COMM or FORK record has described."""
        if self.has_one_numbering:
            return self._has_comm.lacking(global_tids)
        return np.arange(len(global_tids))

    def note_tasks(self, times: Column, tids: Column, pids: Column) -> None:
        self._note(InProcess, self._pids, times, tids, pids)

    def note_samples(self, fields: SampleFields, times: Column) -> Column:
        """Returns the samples' tids."""
        tids = clean_tids(fields.number(Sample.TID, "i4", 4, -1))
        self.note_tasks(times, tids, fields.number(Sample.TID, "i4", 0, -1))
        if fields.attr.has(Sample.CGROUP):
            self._note(InCgroup, self._cgroups, times, tids, fields.number(Sample.CGROUP, "i8"))
        return tids

    def note_states(self, states: Column, leaving: Column) -> None:
        """The kernels that get prev_state wrong set two bits, or have the idle task sleep."""
        recording = self._recording
        if recording.may_have_wrong_states and not recording.has_impossible_states:
            letters = states & 0xFF
            is_wrong = (letters & (letters - 1) != 0) | ((leaving == 0) & (letters != 0))
            recording.has_impossible_states = bool(is_wrong.any())

    def note_numbering(self, times: Column, tids: Column, global_tids: Column) -> None:
        """Both numbers name the task that was running, so they differ only in a namespace."""
        if self._recording.in_pid_namespace is None:
            telling = np.flatnonzero((tids >= 0) & (global_tids > 0))[:1]
            if len(telling):
                self._recording.in_pid_namespace = bool(tids[telling] != global_tids[telling])
        if self._recording.in_pid_namespace:
            inside = np.where(tids > 0, global_tids, 0)
            self._note(SameTask, self._local_tids, times, inside, tids)

    def note_names(self, fields: SampleFields, times: Column, tids: Column, name: Field) -> None:
        if name.located:
            at, sizes = fields.payloads()
            start = fields.block.read("u4", at, name.offset) & 0xFFFF
            at = at + np.minimum(start + (name.located == "__rel_loc") * (name.offset + 4), sizes)
            self._mentions.append((times, tids, fields.block.read("V16", at)))
        else:
            self._mentions.append((times, tids, fields.in_payload("V16", name.offset)))

    def _new_names(self, times: Column, tids: Column, raw_names: Column) -> list[TracedName]:
        halves = raw_names.view("<u8").reshape(-1, 2)
        rows = self._raw_names.changes(tids, ~(scramble(halves[:, 0]) + halves[:, 1]))
        if not len(rows):
            return []
        halves = halves[rows]
        head, ended = _until_nul(halves[:, 0])
        tail = np.where(ended, np.uint64(0), _until_nul(halves[:, 1])[0])
        news = self._names.changes(tids[rows], ~(scramble(head) + tail))
        rows, names = rows[news], map(text, halves[news].view("V16").ravel().tolist())
        return list(map(TracedName, times[rows].tolist(), tids[rows].tolist(), names))

    def _note(
        self,
        record: Callable[[int, int, int], Rare],
        last: _LastValues,
        times: Column,
        tids: Column,
        values: Column,
    ) -> None:
        if len(rows := last.changes(tids, values)):
            self._found += map(record, *(part[rows].tolist() for part in (times, tids, values)))
