"""Samples as a profile sees them: a weight and a stack, on or off the CPU."""

import numpy as np

from perf_parsers.abi import Misc, Read, Sample
from perf_parsers.batch import NO_STACK, Flag, Samples
from perf_parsers.block import Block
from perf_parsers.columns import Column, run_starts, spans
from perf_parsers.interning import scramble
from perf_parsers.layout import EventFinder, SampleFields, read_shape
from perf_parsers.recording import Event
from perf_parsers.stacks import StackTable, deferred_key
from perf_parsers.task_facts import clean_cpus, clean_tids

_MOST_PERIOD = 1 << 48  # keeps sums inside 64 bits
_OFF_CPU_PAYLOAD = 24


def sample_stacks(fields: SampleFields, stacks: StackTable, base_address: int | None) -> Column:
    """`base_address` is that of the block among the raw records, if those are kept."""
    attr, none = fields.attr, np.zeros(len(fields), np.int64)
    copies = none - 1
    if base_address is not None and attr.has(Sample.STACK_USER) and attr.has(Sample.REGS_USER):
        has_copy = fields.items(Sample.STACK_USER, 1)[1] > 0
        copies = np.where(has_copy, fields.starts + base_address, -1)
    return stacks.intern(
        fields.block,
        fields.number(Sample.IP, "u8"),
        fields.block.misc[fields.rows] & Misc.CPUMODE,
        fields.items(Sample.CALLCHAIN, 8) if attr.has(Sample.CALLCHAIN) else (none, none),
        fields.number(Sample.TID, "i4", 4),
        copies,
    )


def _user_stacks(block: Block, stacks: StackTable, count_at: Column, ends: Column) -> Column:
    """Stacks for chains that are not a sample's own, each given by the position of its count."""
    depths = block.read("i8", count_at)
    depths[(depths < 0) | (depths > (ends - count_at - 8) // 8)] = 0
    none = np.zeros(len(depths), np.int64)
    user = np.full(len(depths), Misc.USER, np.uint8)
    return stacks.intern(block, none.view(np.uint64), user, (count_at + 8, depths), none, none - 1)


def add_deferred_chains(block: Block, rows: Column, tids: Column, stacks: StackTable) -> None:
    starts = block.starts[rows]
    numbers = _user_stacks(block, stacks, starts + 16, starts + block.sizes[rows])
    keys = deferred_key(block.read("u8", starts, 8), tids)
    stacks.deferred.update(zip(keys.tolist(), numbers.tolist(), strict=True))


def off_cpu_mask(event: Event, fields: SampleFields) -> Column | None:
    if event.is_off_cpu_time:
        return np.ones(len(fields), bool)
    if event.attr.may_flag_off_cpu:  # the RFC uses the reserved half of the CPU field
        return np.asarray(fields.number(Sample.CPU, "u4", 4) != 0)
    return None


def decode_samples(
    event: Event, fields: SampleFields, stacks: StackTable | None, base_address: int | None
) -> Samples:
    """Everything but the time and the event's number."""
    attr, block = event.attr, fields.block
    fixed_period = 1 if "freq" in attr.flags else min(attr.sample_period or 1, _MOST_PERIOD)
    samples = Samples.build(
        len(fields),
        tid=clean_tids(fields.number(Sample.TID, "i4", 4, -1)),
        cpu=clean_cpus(fields.number(Sample.CPU, "i4", missing=-1)),
        period=fields.number(Sample.PERIOD, "i8", missing=fixed_period),
        stack=sample_stacks(fields, stacks, base_address) if stacks else NO_STACK,
        address=-1 if base_address is None else fields.starts + base_address,
    )
    if (off_cpu := off_cpu_mask(event, fields)) is not None:
        samples.flags[off_cpu] = Flag.OFF_CPU
    if event.is_bpf_off_cpu and attr.has(Sample.RAW):  # the real values are in the payload
        at, sizes = fields.payloads()
        rows = np.flatnonzero(sizes >= _OFF_CPU_PAYLOAD)
        at, ends = at[rows], (at + sizes)[rows]
        samples.tid[rows] = clean_tids(block.read("i4", at, 4))
        samples.period[rows] = block.read("i8", at, 8)
        if stacks:
            samples.stack[rows] = _user_stacks(block, stacks, at + 16, ends)
    np.clip(samples.period, 0, _MOST_PERIOD, out=samples.period)
    return samples


def reads_counters(event: Event) -> bool:
    return event.attr.has(Sample.READ) and bool(event.attr.read_format & Read.ID)


class CounterReads:
    """Turns the running totals in samples into a sample for each counter that moved."""

    def __init__(self) -> None:
        self._totals: dict[int, int] = {}

    def expand(
        self, fields: SampleFields, samples: Samples, finder: EventFinder
    ) -> tuple[Samples, Column]:
        """The members' samples, and for each the index of the sample that it came from."""
        attr = fields.attr
        clocks, entry = read_shape(attr)
        if attr.read_format & Read.GROUP:
            first, counts = fields.items(Sample.READ, entry, 8 + clocks)
            id_offset = 8
        else:
            first, id_offset = fields.place(Sample.READ), 8 + clocks
            counts = (first + clocks + entry <= fields.ends).astype(np.int64)
        at = spans(first, counts, entry)
        parents = np.repeat(np.arange(len(fields)), counts)
        totals, ids = fields.block.read("i8", at), fields.block.read("u8", at, id_offset)
        keys = ids + scramble(samples.tid[parents]) if "inherit" in attr.flags else ids

        order = np.argsort(keys, kind="stable")
        keys, totals = keys[order], totals[order]
        before, firsts = np.roll(totals, 1), run_starts(keys)
        before[firsts] = [self._totals.get(key, 0) for key in keys[firsts].tolist()]
        lasts = np.roll(firsts, -1)
        self._totals.update(zip(keys[lasts].tolist(), totals[lasts].tolist(), strict=True))
        periods = np.empty_like(totals)
        periods[order] = totals - before

        events = finder.of_ids(ids)
        moved = np.flatnonzero((periods > 0) & (events >= 0))
        members = samples[parents[moved]]
        members.event[:] = events[moved]
        members.period[:] = np.minimum(periods[moved], _MOST_PERIOD)
        return members, parents[moved]
