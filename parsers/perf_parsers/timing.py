"""When each record happened, and for those that are no samples, where."""

from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Record, Sample
from perf_parsers.block import Block
from perf_parsers.columns import Column
from perf_parsers.layout import EventFinder, SampleFields, trailer_offsets
from perf_parsers.limits import MAX_TIME
from perf_parsers.recording import Recording
from perf_parsers.task_facts import clean_cpus, clean_tids


class Trailers(NamedTuple):
    """The kernel's records other than samples, with what their trailers say."""

    rows: Column
    time: Column
    pid: Column
    tid: Column
    cpu: Column
    switches: Column  # the places of the switch records among these


_NO_TRAILERS = Trailers(*[np.zeros(0, np.int64)] * 6)


def read_trailers(block: Block, recording: Recording, finder: EventFinder) -> Trailers:
    if not len(block.others):
        return _NO_TRAILERS
    rows = block.others[block.types[block.others] <= Record.LAST_KERNEL]
    time = np.zeros(len(rows), np.int64)
    pid, tid, cpu = np.full((3, len(rows)), -1, np.int32)
    for kind, count in enumerate(np.bincount(block.types[rows]).tolist()):
        if count:
            recording.records[kind] += count
    events, sizes = finder.of_trailers(block, rows), block.sizes[rows]
    for number in np.flatnonzero(np.bincount(events)).tolist():
        offsets = trailer_offsets(recording.events[number].attr)
        mine = np.flatnonzero((events == number) & (sizes >= 8 + 8 * len(offsets)))
        ends = block.starts[rows[mine]] + sizes[mine]
        if Sample.TIME in offsets:
            time[mine] = block.read("i8", ends + offsets[Sample.TIME])
        if Sample.TID in offsets:
            pid[mine] = block.read("i4", ends + offsets[Sample.TID])
            tid[mine] = block.read("i4", ends + offsets[Sample.TID], 4)
        if Sample.CPU in offsets:
            cpu[mine] = block.read("i4", ends + offsets[Sample.CPU])
    switches = is_switch_record(block.types[rows]).nonzero()[0]
    return Trailers(rows, time, pid, clean_tids(tid), clean_cpus(cpu), switches)


def record_times(
    recording: Recording,
    block: Block,
    groups: dict[int, SampleFields],
    time_offset: int | None,
    trailers: Trailers,
    latest: int,
) -> tuple[Column, Column]:
    """Each row's time, and a mask of those that only borrow one to keep their place."""
    count = len(block.starts)
    if not recording.has_times:
        return np.arange(latest + 1, latest + 1 + count), np.ones(count, bool)
    if time_offset:
        times = block.at_starts.read("i8", time_offset)
    else:
        times = np.zeros(count, np.int64)
        for fields in groups.values():
            times[fields.rows] = fields.number(Sample.TIME, "i8")
    times[trailers.rows] = trailers.time
    first, last = int(times.min(initial=MAX_TIME)), int(times.max(initial=0))
    untimed = np.zeros(count, bool)
    if first <= 0 or last >= MAX_TIME:
        untimed = (times <= 0) | (times >= MAX_TIME)
        first, last = (
            int(times[~untimed].min(initial=MAX_TIME)),
            int(times[~untimed].max(initial=0)),
        )
        times[untimed] = latest
        times[untimed] = np.maximum.accumulate(times)[untimed]
    if last:
        recording.last_time = max(last, recording.last_time or 0)
    if first < (recording.first_time or MAX_TIME):
        # perf notes tasks, maps and CPU-wide switches for a while before it turns the events on.
        counts = (block.types == Record.SAMPLE) | (block.types == Record.SWITCH)
        if not recording.tracepoint("sched:sched_switch"):
            counts |= block.types == Record.SWITCH_CPU_WIDE
        counts &= ~untimed
        first = int(times[counts].min(initial=recording.first_time or MAX_TIME))
        recording.first_time = first if first < MAX_TIME else None
    return times, untimed


def is_switch_record(types: Column) -> Column:
    return np.asarray((types == Record.SWITCH) | (types == Record.SWITCH_CPU_WIDE))
