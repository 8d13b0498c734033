"""perf_event_attr: how one event was configured."""

import struct
from typing import NamedTuple

from perf_parsers.perf import abi

SMALLEST_ATTR = 64
_WRITTEN_SIZE = 128
_LAYOUT = "IIQQQQQIIQQQQIiQIH2xIIQQQ"
_FLAG_NAMES = [
    *("disabled", "inherit", "pinned", "exclusive", "exclude_user", "exclude_kernel"),
    *("exclude_hv", "exclude_idle", "mmap", "comm", "freq", "inherit_stat", "enable_on_exec"),
    *("task", "watermark", "", "", "mmap_data", "sample_id_all", "exclude_host", "exclude_guest"),
    *("exclude_callchain_kernel", "exclude_callchain_user", "mmap2", "comm_exec", "use_clockid"),
    *("context_switch", "write_backward", "namespaces", "ksymbol", "bpf_event", "aux_output"),
    *("cgroup", "text_poke", "build_id", "inherit_thread", "remove_on_exec", "sigtrap"),
    *("defer_callchain", "defer_output"),
]
_GENERIC_NAMES = {
    abi.PERF_TYPE_HARDWARE: [
        *("cycles", "instructions", "cache-references", "cache-misses", "branches"),
        *("branch-misses", "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend"),
        "ref-cycles",
    ],
    abi.PERF_TYPE_SOFTWARE: [
        *("cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations"),
        *("minor-faults", "major-faults", "alignment-faults", "emulation-faults", "dummy"),
        *("bpf-output", "cgroup-switches"),
    ],
}


def bit_field(word: int, position: int, width: int, order: str) -> int:
    """A C bit-field of a 64-bit word: big-endian compilers fill the word from the top."""
    shift = position if order == "<" else 64 - position - width
    return word >> shift & ((1 << width) - 1)


class Attr(NamedTuple):
    type: int
    size: int
    config: int
    sample_period: int
    sample_type: int
    read_format: int
    flags: frozenset[str]
    wakeup_events: int
    bp_type: int
    config1: int
    config2: int
    branch_sample_type: int
    sample_regs_user: int
    sample_stack_user: int
    clockid: int
    sample_regs_intr: int
    aux_watermark: int
    sample_max_stack: int
    aux_sample_size: int
    aux_action: int
    sig_data: int
    config3: int
    config4: int
    precise_ip: int

    def is_software(self, *configs: int) -> bool:
        return self.type == abi.PERF_TYPE_SOFTWARE and self.config in configs

    @property
    def is_tracepoint(self) -> bool:
        return self.type == abi.PERF_TYPE_TRACEPOINT

    @property
    def is_clock(self) -> bool:
        """Whether periods are nanoseconds."""
        return self.is_software(abi.PERF_COUNT_SW_CPU_CLOCK, abi.PERF_COUNT_SW_TASK_CLOCK)

    @property
    def is_thinned(self) -> bool:
        """A tracepoint that kept only some of its hits. With a period field, -c has no effect."""
        is_counted = self.sample_period > 1 and not self.has(abi.PERF_SAMPLE_PERIOD)
        return self.is_tracepoint and ("freq" in self.flags or is_counted)

    @property
    def pmu(self) -> tuple[int, int]:
        """On a hybrid CPU, a generic event's config names its PMU in the high half."""
        is_generic = self.type in (abi.PERF_TYPE_HARDWARE, abi.PERF_TYPE_HW_CACHE)
        return self.type, self.config >> 32 if is_generic else 0

    @property
    def may_flag_off_cpu(self) -> bool:
        """The off-CPU RFC took the bit that mainline later gave to deferred callchains."""
        return self.is_clock and "defer_callchain" in self.flags and self.has(abi.PERF_SAMPLE_CPU)

    def has(self, field: int) -> bool:
        return bool(self.sample_type & field)

    @property
    def generic_name(self) -> str:
        """A name for recordings that carry none."""
        names = _GENERIC_NAMES.get(self.type, [])
        _, pmu = self.pmu
        if (number := self.config - (pmu << 32)) < len(names):
            return f"pmu{pmu}/{names[number]}/" if pmu else names[number]
        if self.is_tracepoint:
            return f"tracepoint:{self.config}"
        return f"type{self.type}/config={self.config:#x}/"


def parse_attr(raw: bytes, order: str) -> Attr:
    """Fields that an older attr lacks read as 0, and those of a newer one are skipped."""
    layout = struct.Struct(order + _LAYOUT)
    (size,) = struct.unpack_from(order + "I", raw.ljust(8, b"\0"), 4)
    own = raw[: max(size, SMALLEST_ATTR)]
    values = list(layout.unpack_from(own.ljust(layout.size, b"\0")))
    flags = values[6]
    values[6] = frozenset(
        name for bit, name in enumerate(_FLAG_NAMES) if name and bit_field(flags, bit, 1, order)
    )
    return Attr._make([*values, bit_field(flags, 15, 2, order)])


def pack_attr(attr: Attr, order: str) -> bytes:
    """In the size that Linux 5.13 to 6.2 have, as an older perf refuses a larger one."""
    flags = sum(
        1 << (bit if order == "<" else 63 - bit)
        for bit, name in enumerate(_FLAG_NAMES)
        if name in attr.flags
    )
    flags |= attr.precise_ip << (15 if order == "<" else 47)
    values = (attr.type, _WRITTEN_SIZE, *attr[2:6], flags, *attr[7:-1])
    return struct.pack(order + _LAYOUT, *values)[:_WRITTEN_SIZE]
