"""Every event in time order. A row is decoded from its raw record only when it is shown."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Misc, Record, Sample
from perf_parsers.batch import Flag, Samples
from perf_parsers.block import Block
from perf_parsers.columns import Column, bounds_of
from perf_parsers.errors import FormatError
from perf_parsers.layout import SampleFields
from perf_parsers.rare_records import parse_rare
from perf_tui.analysis.history import History
from perf_tui.analysis.profile import comm_names
from perf_tui.analysis.selection import Selection
from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE, Edge, State

RECORD_NAMES = {
    number: name.lower()
    for name, number in vars(Record).items()
    if isinstance(number, int) and name.isupper() and not name.startswith("LAST_")
}
GONE = "no longer in the file"
SWITCH_WORDS = {
    **{Edge.PREEMPT: "OUT preempt", Edge.SLEEP: "OUT yield", Edge.BLOCK: "OUT yield"},
    **{Edge.OUT: "OUT", Edge.DEATH: "OUT exit"},
}


class EventRow(NamedTuple):
    time: int | None
    cpu: int
    thread: int
    comm: str
    name: str
    switch: str  # "IN", "OUT yield", "OUT preempt" and so on, or empty
    fields: dict[str, int | str]
    # Of a switch-out: the absence before its run, the delay in that absence, and the run.
    wait: int | None = None
    delay: int | None = None
    run: int | None = None


def event_name(snapshot: Snapshot, event: int) -> str:
    if event >= 0:
        return snapshot.recording.events[event].name
    return RECORD_NAMES.get(-event, f"record {-event}")


class EventList:
    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot, self._selection = snapshot, selection
        self.segments = snapshot.segments_during(*selection.limits(snapshot))
        self._rows = [self._selected_rows(segment) for segment in self.segments]
        self.bounds = bounds_of(np.array([len(rows) for rows in self._rows], np.int64))
        self._history = History(snapshot)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def _selected_rows(self, segment: Segment) -> range | Column:
        snapshot, selection, samples = self.snapshot, self._selection, segment.samples
        first, last = selection.limits(snapshot)
        if not selection.has_threads and not selection.cpus:
            return range(samples.time.searchsorted(first), samples.time.searchsorted(last, "right"))

        def pick() -> Column:
            both_ends = replace(selection, start=selection.start and selection.start - 1)
            wanted = selection.thread_mask(snapshot)[samples.tid]
            return both_ends.sample_rows(snapshot, segment, wanted)

        return segment.memo("event rows", pick, (selection, first > segment.begin and first))

    def samples(self, first: int, stop: int) -> Samples:
        parts = []
        begin = max(int(self.bounds.searchsorted(first, "right")) - 1, 0)
        for place in range(begin, min(int(self.bounds.searchsorted(stop)), len(self._rows))):
            base = int(self.bounds[place])
            rows = self._rows[place][max(first - base, 0) : stop - base]
            picked = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
            parts.append(self.segments[place].samples[picked])
        return Samples.concat(parts)

    def place_of(self, time: int) -> int:
        """Of the first event at or after this time."""
        for place, segment in enumerate(self.segments):
            if segment.end >= time:
                row, rows = int(segment.samples.time.searchsorted(time)), self._rows[place]
                if isinstance(rows, range):
                    return int(self.bounds[place]) + min(max(row - rows.start, 0), len(rows))
                return int(self.bounds[place] + rows.searchsorted(row))
        return len(self)

    def raw(self, samples: Samples) -> Block:
        assert self.snapshot.raw
        return self.snapshot.raw.read(samples.address, self.snapshot.recording.order)

    def decode(self, samples: Samples) -> Iterator[EventRow]:
        snapshot, block = self.snapshot, self.raw(samples)
        names, places = comm_names(snapshot, snapshot.contexts_at(samples.tid, samples.time))
        fields = self._fields(samples, block)
        is_gone = block.types != np.where(samples.event >= 0, Record.SAMPLE, -samples.event)
        columns = (samples.time, samples.cpu, samples.tid, samples.event, samples.flags, places)
        for row, values in enumerate(zip(*(each.tolist() for each in columns), strict=True)):
            time, cpu, thread, event, flags, place = values
            switch = self._switch(event, int(block.misc[row]), fields[row], thread, time)
            if is_gone[row]:
                switch, fields[row] = "", {"record": GONE}
            is_timed = not flags & Flag.UNTIMED
            # Where both tell of one switch, only the source of the states has its times.
            is_source = is_timed and (event >= 0) == snapshot.can.from_tracepoint
            wait = delay = run = None
            if is_source and "OUT" in switch:
                wait, delay, run = self._switch_times(thread, time)
            who = cpu, thread, names[place]
            name = event_name(snapshot, event)
            yield EventRow(
                time if is_timed else None, *who, name, switch, fields[row], wait, delay, run
            )

    def _fields(self, samples: Samples, block: Block) -> list[dict[str, int | str]]:
        events = self.snapshot.recording.events
        found: list[dict[str, int | str]] = [{} for _ in range(len(samples))]
        for number in np.unique(samples.event).tolist():
            rows = np.flatnonzero(samples.event == number)
            if number < 0:
                for row in rows.tolist():
                    found[row] = _record_fields(block, row)
                continue
            event = events[number]
            fields = SampleFields(block, event.attr, rows)
            if event.format and event.attr.has(Sample.RAW):
                for row, at, size in zip(rows.tolist(), *fields.payloads(), strict=True):
                    found[row] = event.format.values(block.bytes_at(at, size), block.order)
                continue
            for row, ip in zip(rows.tolist(), fields.number(Sample.IP, "u8").tolist(), strict=True):
                found[row] = {"period": int(samples.period[row]), "ip": hex(ip)}
                if samples.flags[row] & Flag.OFF_CPU:
                    found[row]["offcpu"] = 1
        return found

    def _switch(
        self, event: int, misc: int, fields: dict[str, int | str], thread: int, time: int
    ) -> str:
        if event >= 0:
            state = fields.get("prev_state")
            if not isinstance(state, str) or "next_pid" not in fields:
                return ""
            if set(state) & set("XZx"):
                return SWITCH_WORDS[Edge.DEATH]
            edge = Edge.PREEMPT if state.startswith("R") else Edge.SLEEP
        elif -event not in (Record.SWITCH, Record.SWITCH_CPU_WIDE):
            return ""
        elif not misc & Misc.SWITCH_OUT:
            return "IN"
        elif self.snapshot.can.switch_bit is None:
            edge = Edge.OUT
        else:
            is_preempt = bool(misc & Misc.SWITCH_FLAG) == (
                self.snapshot.can.switch_bit == "preempt"
            )
            edge = Edge.PREEMPT if is_preempt else Edge.SLEEP
        return SWITCH_WORDS[Edge.OUT if thread == IDLE else edge]

    def _switch_times(self, thread: int, time: int) -> tuple[int | None, int | None, int | None]:
        run = self._history.at(thread, time - 1) if thread > IDLE else None
        if run is None or run.state != State.RUNNING:
            return None, None, None
        absence = self._history.absence(thread, run.start - 1)
        if not absence or any(part.state == State.UNKNOWN for part in absence):
            return None, None, run.length
        wait = run.start - absence[0].start if absence[0].edge != Edge.WAKE else None
        return wait, absence[-1].length if absence[-1].is_runnable else None, run.length


def _record_fields(block: Block, row: int) -> dict[str, int | str]:
    raw = block.record(row)
    if block.types[row] == Record.SWITCH_CPU_WIDE and len(raw) >= 16:
        side = "next" if block.misc[row] & Misc.SWITCH_OUT else "prev"
        pid, tid = np.frombuffer(raw, block.order + "i4", 2, 8).tolist()
        return {f"{side}_pid": pid, f"{side}_tid": tid}
    with suppress(FormatError):
        kind, misc = int(block.types[row]), int(block.misc[row])
        if record := parse_rare(raw, block.order, kind, misc, 0, False, -1, -1):
            return {
                name: hex(value) if name in ("start", "end", "file_offset") else value
                for name, value in record._asdict().items()
                if type(value) in (int, str) and name not in ("time", "since", "cpu", "inode")
            }
    return {}
