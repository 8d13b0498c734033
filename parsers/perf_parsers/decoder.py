"""Turns a block of records into columns."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from perf_parsers.abi import Misc, Record, Sample
from perf_parsers.batch import (
    NO_PRIORITY,
    NO_STACK,
    Batch,
    Flag,
    Kind,
    Lost,
    Rare,
    Remark,
    Samples,
    SchedEvents,
)
from perf_parsers.block import Block
from perf_parsers.columns import Column, constant, distinct
from perf_parsers.errors import FormatError
from perf_parsers.features import apply_description
from perf_parsers.layout import EventFinder, SampleFields, fixed_offsets
from perf_parsers.losses import LossDater, Switches
from perf_parsers.rare_records import count_lost_samples, parse_rare
from perf_parsers.recording import Event, Recording
from perf_parsers.rounds import PauseFinder, Rounds, round_ends
from perf_parsers.sample_decoder import (
    CounterReads,
    add_deferred_chains,
    decode_samples,
    off_cpu_mask,
    reads_counters,
    sample_stacks,
)
from perf_parsers.sched_decoder import TracepointDecoder, adds_waker_stacks, sched_kind
from perf_parsers.stacks import StackTable
from perf_parsers.stream import is_compressed
from perf_parsers.task_facts import TaskFacts, clean_tids
from perf_parsers.timing import Trailers, is_switch_record, read_trailers, record_times

_NO_ROWS = np.zeros(0, np.int64)
_SLEEP_TIMES = {f"sched:sched_stat_{kind}" for kind in ("sleep", "iowait", "blocked", "wait")}


class _Plan(NamedTuple):
    """What is to be done with one event's samples."""

    event: Event
    time_offset: int | None
    kind: int | None  # of the scheduling event that each gives
    tracepoint: TracepointDecoder | None
    is_special: bool  # its samples have to be looked at even to count them
    is_only_counted: bool


class Decoder:
    def __init__(self, recording: Recording, stacks: StackTable | None, with_causes: bool) -> None:
        """Without `stacks`, samples are counted and only the scheduler's are decoded."""
        self._recording = recording
        self._stacks = stacks
        self._finder = EventFinder(recording.events)
        self._facts = TaskFacts(recording)
        self._reads = CounterReads()
        self._with_causes = with_causes
        self._plans: list[_Plan] = []
        self._least_sizes: Column = np.zeros(0, np.uint16)  # of each event's samples
        self._planned_for: object = None
        self._losses = LossDater()
        self._pauses = PauseFinder()

    def identify(self, block: Block) -> Column:
        """Applies the records that describe the recording, and finds each sample's event."""
        recording = self._recording
        if len(block.others):
            self._apply_descriptions(block)
        if self._finder.count != len(recording.events):
            self._finder = EventFinder(recording.events)
        return self._finder.of_samples(block)

    def _apply_descriptions(self, block: Block) -> None:
        recording = self._recording
        own = block.others[block.types[block.others] > Record.LAST_KERNEL]
        is_piece = is_compressed(block.types[own])
        if is_piece.any():
            recording.records[int(block.types[own[is_piece][0]])] += int(is_piece.sum())
        for row in own[~is_piece].tolist():
            kind = int(block.types[row])
            if Record.ATTR <= kind <= Record.LAST_PERF or kind == Record.SIMPLEPERF_TRACING_DATA:
                try:
                    apply_description(recording, kind, block.record(row))
                except FormatError as error:
                    recording.malformed_records += 1
                    recording.warn(f"A record was skipped: {error}.")
            else:
                recording.unknown_records += 1
            recording.records[kind] += 1

    def decode(
        self,
        block: Block,
        events: Column,
        rounds: Rounds,
        latest: int,
        first_place: int,
        base_address: int | None,
    ) -> Batch:
        """`latest` is the greatest time in this stream so far, and `first_place` numbers row 0."""
        if not self._recording.events:
            return Batch(SchedEvents.build(), Samples.build(), latest=latest)
        self._notice_injection(block, events)
        self._plan()
        trailers = read_trailers(block, self._recording, self._finder)
        groups, time_offset = self._sample_groups(block, events, len(trailers.rows))
        times, untimed = record_times(self._recording, block, groups, time_offset, trailers, latest)
        rare = self._rare_records(block, trailers, times, untimed)
        samples, sample_rows = self._samples(block, groups, trailers, times, untimed, base_address)
        sched, sched_rows, switches = self._sched_events(
            block, groups, trailers, times, base_address
        )
        self._losses.date(rare, switches)
        rounds.note(block, times, untimed, switches)
        batch = Batch(sched, samples, [*rare.values(), *self._facts.take()])
        if self._recording.may_be_paused:
            batch.rare += self._pauses.find(block, times, untimed)
            self._recording.enabled_until = self._pauses.latest
        batch.sched_places, batch.sample_places = (
            sched_rows + first_place,
            sample_rows + first_place,
        )
        # What earlier rounds prove final, the last two prove as well.
        for start, end in pairwise([0, *round_ends(block, 2), len(times)]):
            latest = int(times[start:end].max(initial=latest)) if start < end else latest
            batch.round_times.append(latest)
        batch.latest = batch.round_times.pop()
        return batch

    def _notice_injection(self, block: Block, events: Column) -> None:
        """`perf inject -s` leaves the header as it was, so only the periods give it away."""
        every = self._recording.events
        if not any(event.tracepoint in _SLEEP_TIMES for event in every):
            return
        for number, event in enumerate(every):
            is_new = event.tracepoint == "sched:sched_switch" and not event.samples
            if is_new and not event.attr.is_thinned:
                is_whole = block.sizes >= fixed_offsets(event.attr)[0]
                fields = SampleFields(
                    block, event.attr, np.flatnonzero((events == number) & is_whole)
                )
                periods = fields.number(Sample.PERIOD, "i8")
                event.is_injected = bool(len(periods) and periods.min() > event.attr.sample_period)

    def _plan(self) -> None:
        """A pipe describes its events bit by bit, and formats can be found late."""
        recording = self._recording
        description = [(e.given_name, id(e.format), e.is_injected) for e in recording.events]
        if description == self._planned_for:
            return
        self._planned_for, self._plans = description, []
        for event in recording.events:
            kind, offsets, tracepoint = (
                sched_kind(recording, event),
                fixed_offsets(event.attr),
                None,
            )
            if not self._stacks and (kind == Kind.OUT_STACK or adds_waker_stacks(recording, event)):
                kind = None
            elif kind is not None and kind != Kind.OUT_STACK and event.format:
                tracepoint = TracepointDecoder(event.format, kind, self._facts, self._with_causes)
            is_special = (
                reads_counters(event) or event.is_off_cpu_time or event.attr.may_flag_off_cpu
            )
            is_only_counted = kind is None and self._stacks is None and not is_special
            time_offset = offsets.get(Sample.TIME)
            plan = _Plan(event, time_offset, kind, tracepoint, is_special, is_only_counted)
            self._plans.append(plan)
        self._least_sizes = np.array([fixed_offsets(e.attr)[0] for e in recording.events], "u2")

    def _sample_groups(
        self, block: Block, events: Column, others: int
    ) -> tuple[dict[int, SampleFields], int | None]:
        """The samples to decode, by event; and the offset of the time, if all agree on it."""
        recording, plans = self._recording, self._plans
        count = len(events) - len(block.others)
        recording.records[Record.SAMPLE] += count
        if len(short := (block.sizes < self._least_sizes.max()).nonzero()[0]):
            events[short[block.sizes[short] < self._least_sizes[events[short]]]] = -1
        masks = {}
        # The commonest first, so that the others are seldom looked for.
        numbers = sorted(range(len(plans)), key=lambda number: -plans[number].event.samples)
        for number in numbers if len(plans) <= 16 else distinct(events[events >= 0]).tolist():
            if count and (found := int(np.count_nonzero(mask := events == number))):
                masks[number], count = mask, count - found
                if not reads_counters(plans[number].event):
                    plans[number].event.samples += found
        recording.malformed_records += count
        offsets = {plans[number].time_offset for number in masks}
        is_all_known = not count and others == len(block.others)
        time_offset = offsets.pop() if len(offsets) == 1 and is_all_known else None
        return {
            number: SampleFields(block, plans[number].event.attr, mask.nonzero()[0])
            for number, mask in sorted(masks.items())
            if time_offset is None or not plans[number].is_only_counted
        }, time_offset

    def _rare_records(
        self, block: Block, trailers: Trailers, times: Column, untimed: Column
    ) -> dict[int, Rare]:
        if not len(trailers.rows):
            return {}
        recording, found = self._recording, {}
        kinds = block.types[trailers.rows]
        deferred = kinds == Record.CALLCHAIN_DEFERRED
        if self._stacks and deferred.any():
            rows = trailers.rows[deferred]
            add_deferred_chains(block, rows, trailers.tid[deferred], self._stacks)
        skipped = deferred | is_switch_record(kinds)
        if self._stacks is None:  # maps only serve to name the samples' addresses
            skipped |= (kinds == Record.MMAP) | (kinds == Record.MMAP2)
        rare = np.flatnonzero(~skipped)
        rows = trailers.rows[rare]
        starts, data = block.starts[rows], block.data.data
        where = (rows, kinds[rare], starts, starts + block.sizes[rows])
        traits = (block.misc[rows], times[rows], trailers.time[rare] <= 0)
        contexts = (*traits, trailers.tid[rare], trailers.cpu[rare])
        columns = [values.tolist() for values in (*where, *contexts)]
        for row, kind, start, end, *context in zip(*columns, strict=True):
            raw = data[start:end].tobytes()
            try:
                if kind == Record.LOST_SAMPLES:
                    count_lost_samples(recording, raw, bool(untimed[row]))
                elif record := parse_rare(raw, block.order, kind, *context):
                    found[row] = record
                    self._facts.note_record(record)
                    if isinstance(record, Lost):
                        recording.lost_in_buffers += record.events
            except FormatError:
                recording.malformed_records += 1
        return found

    def _samples(
        self,
        block: Block,
        groups: dict[int, SampleFields],
        trailers: Trailers,
        times: Column,
        untimed: Column,
        base_address: int | None,
    ) -> tuple[Samples, Column]:
        """The table, and the block's row for each of its own."""
        events, parts, places = self._recording.events, [], [_NO_ROWS]
        for number, fields in groups.items():
            if self._stacks is None and not self._plans[number].is_special:
                continue
            event, rows = events[number], fields.rows
            if (off_cpu := off_cpu_mask(event, fields)) is not None:
                event.off_cpu_samples += int(off_cpu.sum())
            if self._stacks is None and not reads_counters(event):
                continue
            samples = decode_samples(event, fields, self._stacks, base_address)
            samples.event[:] = number
            if self._stacks and not event.is_bpf_off_cpu:
                self._facts.note_samples(fields, times[rows])
            if reads_counters(event):
                samples, parents = self._reads.expand(fields, samples, self._finder)
                rows = rows[parents]
                for member, count in enumerate(np.bincount(samples.event).tolist()):
                    events[member].samples += count
            parts.append(samples)
            places.append(rows)
        if self._stacks is None:
            return Samples.build(), _NO_ROWS
        if base_address is not None:
            shown = np.flatnonzero(
                (trailers.time > 0) | is_switch_record(block.types[trailers.rows])
            )
            rows = trailers.rows[shown]
            parts.append(
                Samples.build(
                    len(rows),
                    event=-block.types[rows].astype(np.int16),
                    tid=trailers.tid[shown],
                    cpu=trailers.cpu[shown],
                    address=block.starts[rows] + base_address,
                )
            )
            places.append(rows)
        samples, rows = Samples.concat(parts), np.concatenate(places)
        times.take(rows, out=samples.time, mode="wrap")
        if untimed.any():
            samples.flags[untimed[rows]] |= Flag.UNTIMED
        return samples, rows

    def _sched_events(
        self,
        block: Block,
        groups: dict[int, SampleFields],
        trailers: Trailers,
        times: Column,
        base_address: int | None,
    ) -> tuple[SchedEvents, Column, Switches]:
        """The table, the block's row for each of its own, and the switches among them."""
        recording, chosen = self._recording, []
        for number, fields in groups.items():
            plan = self._plans[number]
            if plan.kind is not None:
                whole = fields.with_payloads_of(
                    plan.tracepoint.payload_size if plan.tracepoint else 0
                )
                recording.malformed_records += len(fields) - len(whole)
                chosen.append((plan, whole))
        record_rows = trailers.rows[trailers.switches]
        origins = np.concatenate([*(fields.rows for _, fields in chosen), record_rows])
        count = len(origins)
        unused = {} if self._stacks else {"stack": constant(NO_STACK, "i4", count)}
        if not self._with_causes:
            unused["priority_in"] = unused["priority_out"] = constant(NO_PRIORITY, "i1", count)
            unused["remark"] = constant(Remark.NONE, "u1", count)
        table = SchedEvents.build(count, time=times.take(origins), **unused)

        into, switches = slice(0, 0), []
        for plan, fields in chosen:
            into = slice(into.stop, into.stop + len(fields))
            if plan.tracepoint:
                plan.tracepoint.fill(fields, table, into)
            else:
                table.kind[into] = Kind.OUT_STACK
                table.tid[into] = clean_tids(fields.number(Sample.TID, "i4", 4, -1))
            if self._stacks and fields.attr.has(Sample.CALLCHAIN | Sample.STACK_USER):
                table.stack[into] = sample_stacks(fields, self._stacks, base_address)
            if plan.kind == Kind.SWITCH_RUNNABLE:
                switches.append(Switches(fields.rows, table.cpu[into], table.time[into]))
        if len(record_rows):
            into, misc = slice(into.stop, count), block.misc[record_rows]
            out = np.where(misc & Misc.SWITCH_FLAG, Kind.RECORD_OUT_FLAGGED, Kind.RECORD_OUT)
            table.kind[into] = np.where(misc & Misc.SWITCH_OUT, out, Kind.RECORD_IN)
            recording.has_flagged_switches |= bool((misc & Misc.SWITCH_FLAG).any())
            table.tid[into] = trailers.tid[trailers.switches]
            table.cpu[into] = trailers.cpu[trailers.switches]
            pids = trailers.pid[trailers.switches]
            self._facts.note_tasks(table.time[into], table.tid[into], pids)
            switches.append(Switches(record_rows, table.cpu[into], table.time[into]))
        recording.highest_cpu = int(table.cpu.max(initial=recording.highest_cpu))
        return table, origins, Switches.in_file_order(switches)
