"""Turns the records of either recorder into those of the recording."""

import copy
import struct
import time
from collections.abc import Mapping

import numpy as np

from perf_parsers.columns import Column, arrays_of, split_by
from perf_parsers.perf import abi
from perf_parsers.perf.attr import Attr
from perf_parsers.perf.copies import copies_in
from perf_parsers.perf.description import Description, Event
from perf_parsers.perf.layout import FIXED_FIELDS, Record, offset_of
from perf_parsers.perf.places import Places
from perf_parsers.perf.side_records import SideRecords
from perf_tui.recorder.capture.callers import Callers
from perf_tui.recorder.capture.program_files import KeepFile
from perf_tui.recorder.capture.rewriter import DROPPED, NO_WALK, LastWaits, Rewriter, Role, Roles
from perf_tui.recorder.capture.sites import REFRESH_SECONDS
from perf_tui.recorder.capture.tasks import Tasks
from perf_tui.recorder.capture.unwinding import Registers, Unwinding, place_in

_SPARE_CHAINS_A_SECOND, _SPARE_WALKS_A_SECOND = 2000, 4000
KEPT_FIELDS = (
    FIXED_FIELDS | abi.PERF_SAMPLE_CALLCHAIN | abi.PERF_SAMPLE_RAW | abi.PERF_SAMPLE_CGROUP
)
_UNWRITTEN = (Role.DEFINITION, Role.SITE_COPY)
_THROTTLES = (abi.PERF_RECORD_THROTTLE, abi.PERF_RECORD_UNTHROTTLE)


def _written_attr(event: Event, role: int, argument: int, has_stacks: bool) -> Attr:
    if role == Role.PASSED:
        return event.attr
    fields = event.attr.sample_type & KEPT_FIELDS & ~abi.PERF_SAMPLE_ADDR
    if not has_stacks:
        fields &= ~abi.PERF_SAMPLE_CALLCHAIN
    elif role in (Role.KEYED, Role.SITED):
        fields |= abi.PERF_SAMPLE_ADDR
    has_argument = bool(fields & abi.PERF_SAMPLE_ADDR and event.tracepoint == "sched:sched_switch")
    return event.attr._replace(
        sample_type=fields | abi.PERF_SAMPLE_REGS_USER * has_argument,
        sample_regs_user=has_argument << argument,
        sample_stack_user=0,
        flags=event.attr.flags - {"exclude_callchain_user", "mmap_data"},
    )


class Converter:
    def __init__(
        self,
        source: Description,
        roles: Mapping[Event, int],
        registers: Registers,
        keep: KeepFile,
        has_stacks: bool,
    ) -> None:
        self.tasks = Tasks()
        self.unwinding = Unwinding(registers, self.tasks, keep)
        self.description = copy.copy(source)  # of the recording
        self.description.events, table = [], Roles()
        self._masks = [event.attr.sample_regs_user for event in source.events]
        table.resize(len(source.events))
        for row, (event, mask) in enumerate(zip(source.events, self._masks, strict=True)):
            role, fields = roles.get(event, Role.PASSED), event.attr.sample_type
            written = copy.copy(event)
            written.attr = _written_attr(event, role, registers.argument, has_stacks)
            self.description.events += [written] * (role not in _UNWRITTEN)
            table.role[row], table.fields[row] = role, written.attr.sample_type
            table.has_copies[row] = role != Role.PASSED and event.attr.sample_stack_user > 0
            table.ip_at[row] = offset_of(abi.PERF_SAMPLE_IP, fields)
            table.address_at[row] = offset_of(abi.PERF_SAMPLE_ADDR, fields)
            table.ip_place[row] = place_in(mask, registers.ip)
            table.sp_place[row] = place_in(mask, registers.sp)
            table.argument_place[row] = place_in(mask, registers.argument)
            table.resume_place[row] = place_in(mask, registers.resume)
        self._record = Record(source.order)
        self._record.describe(source.events)
        self.rewriter = Rewriter(self._record, table)
        self.rewriter.table, self.rewriter.spare_walks = self.unwinding.table, _SPARE_WALKS_A_SECOND
        first = self.description.events[0]
        self.new = SideRecords(source.order, first.attr.sample_type, (*first.ids, 0)[0])
        self._first_id = struct.pack("Q", (*first.ids, 0)[0])
        self._unwritten_ids = {
            struct.pack("Q", number)
            for event, role in roles.items()
            for number in event.ids * (role in _UNWRITTEN)
        }
        self._last_round = self._renewed_at = time.monotonic()

    def prelude(self) -> bytes:
        """The first records of a file, after which every stack is told anew."""
        self.rewriter.piece += 1
        return b"".join([*self.new.placements(self.description), *self.tasks.records(self.new)])

    def begin_round(self) -> None:
        now, rewriter = time.monotonic(), self.rewriter
        rewriter.spare_chains = int(min(now - self._last_round, 1) * _SPARE_CHAINS_A_SECOND)
        earned = int((now - self._last_round) * _SPARE_WALKS_A_SECOND) + 1
        rewriter.spare_walks = min(rewriter.spare_walks + earned, _SPARE_WALKS_A_SECOND)
        self._last_round = now
        self.unwinding.make_room()
        rewriter.table = self.unwinding.table
        self.tasks.forget_ended(time.monotonic_ns())
        if rewriter.sites.is_full() and now - self._renewed_at > 2 * REFRESH_SECONDS:
            rewriter.sites, rewriter.last_waits = rewriter.sites.successor(), LastWaits()
            rewriter.callers, self._renewed_at = Callers(), now

    def learn(self, data: memoryview, starts: memoryview, lost_since: int = 0) -> memoryview:
        """Takes in tasks, maps and copies, and returns the walks for `Rewriter.rewrite`.

        `lost_since` is for a buffer without switches, by which a reader would date a loss.
        """
        walks, every = np.full(len(starts), NO_WALK), np.asarray(starts)
        self.rewriter.survey(data, starts)
        sides, copies = self.rewriter.sides, self.rewriter.copies
        columns = sides.columns()
        for moment, row in sorted(zip(columns["time"], columns["row"], strict=True)):
            if not self._apply(data[starts[row] :], moment, lost_since):
                walks[row] = DROPPED
        if copies.count:
            self._unwind(data, every, arrays_of(copies), walks)
        self.rewriter.define(data, starts, walks.data)
        return walks.data

    def _apply(self, record: memoryview, moment: int, lost_since: int) -> bool:
        kind, misc, size = struct.unpack_from("IHH", record)
        if record[size - 8 : size].tobytes() in self._unwritten_ids:
            if kind in _THROTTLES:
                return False
            record[size - 8 : size] = self._first_id
        if kind == abi.PERF_RECORD_LOST and lost_since:
            struct.pack_into("=H2xq", record, 4, abi.MISC_LOST_SINCE, lost_since)
            struct.pack_into("H", record, 6, size)
        return self.tasks.apply(kind, misc, record[8:size].tobytes(), moment)

    def _unwind(
        self, data: memoryview, starts: Column, found: dict[str, Column], walks: Column
    ) -> None:
        places = arrays_of(Places(self._record, starts[found["row"]].data))
        for event, rows in split_by(places["event"], np.arange(len(found["row"]))):
            copies = copies_in(np.asarray(data), "<", self._masks[event], places, rows)
            pids, times = found["pid"][rows].tolist(), found["time"][rows].tolist()
            walks[found["row"][rows]] = self.unwinding.walks(copies, pids, times)

    def take(self) -> memoryview:
        """What has been rewritten. It holds until more is."""
        written = self.rewriter.out.view().cast("B")
        self.rewriter.out.count = 0
        return written
