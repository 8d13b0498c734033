"""Samples as a profile sees them: a weight and a stack, on or off the CPU."""

from perf_parsers.limits import MAX_EVENTS, MAX_PERIOD, MAX_STACK_NUMBER, MAX_TID
from perf_parsers.model.events import NO_STACK, NO_TASK, Flag, Kind, Mode
from perf_parsers.model.ordering import Reorderer
from perf_parsers.model.stack_table import StackTable
from perf_parsers.native import ALL_BITS, HASH_FACTOR, zeros
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers
from perf_parsers.perf.abi import (
    PERF_CONTEXT_KERNEL,
    PERF_CONTEXT_MAX,
    PERF_CONTEXT_USER,
    PERF_CONTEXT_USER_DEFERRED,
    PERF_RECORD_MISC_CPUMODE_MASK,
    PERF_RECORD_MISC_KERNEL,
    PERF_RECORD_MISC_USER,
    PERF_SAMPLE_PERIOD,
    PERF_SAMPLE_REGS_USER,
    TRUNCATED_CHAIN,
)
from perf_parsers.perf.layout import Record
from perf_parsers.perf.plans import Plans

_OFF_CPU_PAYLOAD = 24
_BRANCH_BYTES = 24
_LBR_ENTRIES = 32
_ARM64_ADDRESS = (1 << 48) - 1  # the bits above can hold a pointer's signature


class SampleDecoder:
    """For the record that `record` is at. Unless the plans keep samples, it only counts them."""

    def __init__(self, record: Record, order: Reorderer, stacks: StackTable, plans: Plans) -> None:
        self.plans = plans
        self.counts = zeros("q", MAX_EVENTS)
        self.off_cpu_counts = zeros("q", MAX_EVENTS)
        self.base_address = -1  # of the block among the raw records, if those are kept
        self._record = record
        self._order = order
        self._stacks = stacks
        self._counters = HashTable()
        self._totals = Numbers()  # by counter
        self._tid = self.stack = self._flags = 0

    def decode(self, time: int, is_timed: bool, has_row: bool) -> None:
        """If it has got a row as a scheduling event, that is the last."""
        event = self._record.event
        period = self.plans.fixed_period[event]
        if self._record.fields & PERF_SAMPLE_PERIOD:
            period = self._record.period
        self._tid, self._flags = self._record.tid, 0 if is_timed else Flag.UNTIMED
        if self.plans.is_plain[event]:
            self.stack = self._own_stack()
            self._add(time, has_row, event, period)
        else:
            self._decode_special(time, has_row, event, period)

    def _decode_special(self, time: int, has_row: bool, event: int, period: int) -> None:
        # The off-CPU RFC uses the reserved half of the CPU field.
        if self.plans.is_off_cpu_time[event] or (
            self.plans.may_flag_off_cpu[event] and self._record.cpu_reserved
        ):
            self._flags |= Flag.OFF_CPU
            self.off_cpu_counts[event] += 1
        if self.plans.is_bpf_off_cpu[event] and self._record.payload_size >= _OFF_CPU_PAYLOAD:
            period = self._read_off_cpu_payload()
        elif self.plans.with_samples:
            self.stack = self._own_stack()
        if self.plans.reads_counters[event]:
            if has_row and self.plans.with_samples:
                self._order.extra().stack = self.stack
            self._read_counters(time)
        else:
            self._add(time, has_row, event, period)

    def list_record(self, time: int, is_timed: bool) -> None:
        """One that is no sample gets a row too, which leads to it."""
        self._tid, self.stack = self._record.tid, NO_STACK
        self._flags = 0 if is_timed else Flag.UNTIMED
        self._order.add(time, Kind.NONE, NO_TASK, NO_TASK)
        self._fill(-self._record.type, 0)

    def add_deferred_chain(self) -> None:
        at = self._record.start + 8
        if at + 16 <= self._record.end:
            chain = self._user_chain(at + 8, self._record.end)
            self._stacks.add_deferred(self._deferred_key(self._record.word(at)), chain)

    def _add(self, time: int, has_row: bool, event: int, period: int) -> None:
        self.counts[event] += 1
        if self.plans.with_samples:
            if not has_row:
                self._order.add(time, Kind.NONE, NO_TASK, NO_TASK)
            self._fill(event, max(min(period, MAX_PERIOD), 0))

    def _fill(self, event: int, period: int) -> None:
        sample = self._order.extra()
        sample.event, sample.value = event, period
        sample.sampled_tid, sample.sampled_cpu = self._tid, self._record.cpu
        sample.stack, sample.flags = self.stack, self._flags
        sample.address = self.base_address + self._record.start if self.base_address >= 0 else -1

    def _read_off_cpu_payload(self) -> int:
        """BPF has the real task, period and stack there. Returns the period."""
        at = self._record.payload_at
        tid = self._record.half(at + 4)
        self._tid = tid if 0 <= tid <= MAX_TID else -1
        if self.plans.with_samples:
            self.stack = self._user_chain(at + 16, at + self._record.payload_size)
        return self._record.word(at + 8)

    def _read_counters(self, time: int) -> None:
        """Running totals become a sample for each counter that has moved."""
        event, id_offset = self._record.event, 8
        if not self._record.layouts.is_group[event]:
            id_offset += self._record.layouts.clocks_size[event]
        for place in range(self._record.counter_count):
            at = self._record.counters_at + place * self._record.layouts.counter_size[event]
            total, counter_id = self._record.word(at), self._record.word(at + id_offset)
            owner = self._tid if self.plans.is_inherited[event] else 0
            counter = self._counters.number(counter_id + owner * HASH_FACTOR & ALL_BITS)
            if counter == self._totals.count:
                self._totals.append(0)
            before, self._totals.values[counter] = self._totals.values[counter], total
            member = self._record.event_of(counter_id)
            if total > before >= 0 and member >= 0:
                self._add(time, False, member, total - before)

    def _own_stack(self) -> int:
        cpumode, mode = self._record.misc & PERF_RECORD_MISC_CPUMODE_MASK, Mode.OTHER
        if cpumode == PERF_RECORD_MISC_KERNEL:
            mode = Mode.KERNEL
        elif cpumode == PERF_RECORD_MISC_USER:
            mode = Mode.USER
        if self.plans.stack_number_at[self._record.event]:
            number = self._record.word(
                self._record.start + self.plans.stack_number_at[self._record.event]
            )
            if 0 < number <= MAX_STACK_NUMBER:
                return self._numbered_chain(number, mode)
        if self.plans.has_branch_calls[self._record.event] and self._record.branch_count:
            return self._chain_of_branches(mode)
        if self.plans.link_place[self._record.event] >= 0:
            return self._chain_with_link(mode)
        chain = self._chain(self._record.ip, mode, self._record.chain_at, self._record.chain_depth)
        if (
            self._record.stack_room
            and self._record.fields & PERF_SAMPLE_REGS_USER
            and (self.base_address >= 0)
        ):
            return self._stacks.add_copy(chain, self.base_address + self._record.start)
        return chain

    def _numbered_chain(self, number: int, mode: int) -> int:
        """One with frames gives the number its meaning, until another does."""
        if not self._record.chain_depth:
            return self._stacks.with_number(number)
        chain = self._chain(self._record.ip, mode, self._record.chain_at, self._record.chain_depth)
        self._stacks.give_number(number, chain)
        return chain

    def _chain_of_branches(self, mode: int) -> int:
        """They take the place of the user's callers, which frame pointers could not have found."""
        at, count = self._record.branches_at, self._record.branch_count
        depth, hashed = self._depth_to_user_code(), self._record.ip * HASH_FACTOR + mode & ALL_BITS
        hashed = self._record.hash_words(self._record.chain_at, depth, hashed)
        for place in range(count):
            hashed = self._record.hash_words(at + _BRANCH_BYTES * place, 2, hashed)
        number = self._stacks.intern(hashed)
        if self._stacks.is_new:
            self._add_frames(self._record.ip, mode, self._record.chain_at, depth)
            if mode != Mode.USER and not self._has_user_code(depth):
                self._stacks.add_frame(self._record.word(at + 8) & ALL_BITS, Mode.USER)
            for place in range(count):
                if (call := self._record.word(at + _BRANCH_BYTES * place)) > 0:
                    self._stacks.add_frame(call, Mode.USER)
            if count >= _LBR_ENTRIES:
                self._stacks.add_frame(0, Mode.TRUNCATED)
        return number

    def _chain_with_link(self, mode: int) -> int:
        """A leaf need not make a frame, and then only the link register has its caller."""
        ip, at, depth = self._record.ip, self._record.chain_at, self._record.chain_depth
        inner, link = self._depth_to_user_code(), 0
        link_at = self._record.registers_at + 8 + 8 * self.plans.link_place[self._record.event]
        if link_at + 8 <= self._record.end and self._record.word(self._record.registers_at):
            link = self._record.word(link_at) & _ARM64_ADDRESS
        caller = self._record.word(at + 8 * inner) if inner < depth else 0
        if link in (0, caller) or not self._has_user_code(inner):
            return self._chain(ip, mode, at, depth)
        number = self._stacks.intern(
            self._record.hash_words(at, depth, ip * HASH_FACTOR + link & ALL_BITS)
        )
        if self._stacks.is_new:
            self._add_frames(ip, mode, at, inner)
            self._stacks.add_frame(link - 1, Mode.LINK)
            for place in range(inner, depth):
                if (entry := self._record.word(at + 8 * place)) > 0:
                    self._stacks.add_frame(entry - 1, Mode.USER)
        return number

    def _depth_to_user_code(self) -> int:
        """Of the sample's chain, up to and with the first user address; else all of it."""
        for depth in range(2, self._record.chain_depth):
            if self._has_user_code(depth):
                return depth
        return self._record.chain_depth

    def _has_user_code(self, depth: int) -> bool:
        """Whether the first user address is the last of so many entries of the chain."""
        at = self._record.chain_at + 8 * depth - 16
        return depth > 1 and self._record.word(at) == PERF_CONTEXT_USER

    def _user_chain(self, count_at: int, end: int) -> int:
        """One that is not a sample's own."""
        depth = self._record.word(count_at)
        if not 0 <= depth <= end - count_at - 8 >> 3:
            depth = 0
        return self._chain(0, Mode.USER, count_at + 8, depth)

    def _chain(self, ip: int, mode: int, at: int, depth: int) -> int:
        hashed = ip * HASH_FACTOR + mode & ALL_BITS
        if depth:
            hashed = self._record.hash_words(at, depth, hashed)
        if depth > 1 and self._record.word(at + 8 * depth - 16) == PERF_CONTEXT_USER_DEFERRED:
            hashed ^= self._deferred_key(0)
        number = self._stacks.intern(hashed)
        if self._stacks.is_new:
            self._add_frames(ip, mode, at, depth)
        return number

    def _add_frames(self, ip: int, mode: int, at: int, depth: int) -> None:
        if ip:
            self._stacks.add_frame(ip & ALL_BITS, mode)
        last_mode = -1
        for place in range(depth):
            entry = self._record.word(at + 8 * place)
            if PERF_CONTEXT_MAX <= entry < 0:
                mode = _mode_after(entry)
                continue
            if entry == TRUNCATED_CHAIN:
                self._stacks.add_frame(0, Mode.TRUNCATED)
            elif mode == Mode.DEFERRED:
                self._stacks.add_frame(self._deferred_key(entry), mode)
            elif entry and mode == last_mode:  # a return address; the call lies just before it
                self._stacks.add_frame(entry - 1 & ALL_BITS, mode)
            elif entry and (last_mode >= 0 or entry != ip):  # a chain begins by repeating the ip
                self._stacks.add_frame(entry & ALL_BITS, mode)
            last_mode = mode

    def _deferred_key(self, cookie: int) -> int:
        """A cookie belongs to its thread."""
        return (cookie ^ self._record.tid * HASH_FACTOR) & ALL_BITS


def _mode_after(marker: int) -> int:
    if marker == PERF_CONTEXT_KERNEL:
        return Mode.KERNEL
    if marker == PERF_CONTEXT_USER:
        return Mode.USER
    return Mode.DEFERRED if marker == PERF_CONTEXT_USER_DEFERRED else Mode.OTHER
