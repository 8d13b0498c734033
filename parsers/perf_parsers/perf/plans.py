"""What is to be done with each event's samples, in a form that the compiled decoder can read."""

import os

from perf_parsers.limits import MAX_PERIOD
from perf_parsers.model.events import INTERRUPT, NO_TASK, Kind, Sampling
from perf_parsers.model.wishes import Wish, Wishing
from perf_parsers.native import zeros
from perf_parsers.native.rows import Rows
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description, Event
from perf_parsers.perf.layout import offset_of
from perf_parsers.perf.roles import (
    adds_waker_stacks,
    has_stack_numbers,
    has_stacks,
    sched_kind,
    usable_tracepoints,
)
from perf_parsers.tracefs.formats import MODERN_STATES, Field, TraceFormat

# Of a system call, by the kernel's numbers for perf. Both still hold it while the call sleeps.
_FIRST_ARGUMENT_REGISTER = {"x86_64": 5, "aarch64": 0, "arm64": 0}
_PERF_REG_ARM64_LR = 30
_NO_FORMAT = TraceFormat("", 0, {}, MODERN_STATES)
# What each kind calls its task, the other task or CPU, and the CPU that it is aimed at.
_NAMES = {
    Kind.SWITCH: ("prev_pid", "next_pid", ""),
    Kind.WAKE: ("pid", "common_pid", "target_cpu"),
    Kind.WAKE_NEW: ("pid", "common_pid", "target_cpu"),
    Kind.MIGRATE: ("pid", "orig_cpu", "dest_cpu"),
}


class NameLayout:
    """Where a payload has a task's name."""

    def __init__(self, field: Field | None) -> None:
        self.offset = field.offset if field and field.is_text else -1
        # If what lies there is the name's location: what that counts from.
        self.origin = field.origin if field and field.located and field.size >= 4 else -1


class SchedLayout:
    """The offsets of the fields in one of the scheduler's tracepoints; -1 for those it lacks."""

    def __init__(self, kind: int, layout: TraceFormat, order: str) -> None:
        fields, is_switch = layout.fields, kind == Kind.SWITCH
        task, other, target_cpu = _NAMES.get(kind, ("", "", ""))
        self.task = _low_half(fields.get(task), order)
        self.other = _low_half(fields.get(other), order)
        self.target_cpu = _low_half(fields.get(target_cpu) or fields.get("cpu"), order)
        self.state = _low_half(fields.get("prev_state") if is_switch else None, order)
        self.priority_in = _low_half(fields.get("next_prio"), order)
        self.priority_out = _low_half(fields.get("prev_prio"), order)
        rest = [self.state, self.priority_in, self.priority_out] if is_switch else [self.target_cpu]
        self.misalignment = any(offset % 4 for offset in (self.task, self.other, *rest))
        self.flags = fields["common_flags"].offset if kind in (Kind.WAKE, Kind.WAKE_NEW) else -1
        self.task_name = NameLayout(fields.get("prev_comm" if is_switch else "comm"))
        self.other_name = NameLayout(fields.get("next_comm"))
        # sched_wakeup often fires in an interrupt that only relays another CPU's wake-up.
        self.bystander = NO_TASK if layout.name == "sched:sched_wakeup" else INTERRUPT
        # The bits of prev_state. Before 4.14 an idle kernel thread is D and N, which became I.
        self.dead_bits, self.stop_bits = layout.state_bits("XZx"), layout.state_bits("Tt")
        self.block_bits, self.idle_bits = layout.state_bits("D"), layout.state_bits("N")
        self.sleep_bits = layout.state_bits("".join(layout.states.values()))


def _low_half(field: Field | None, order: str) -> int:
    """Every field that we use fits 32 bits."""
    if field is None or not field.dtype or field.size < 4:
        return -1
    return field.offset + (field.size - 4 if order == ">" else 0)


def argument_register(description: Description, event: Event) -> int | None:
    """An unfinished file names no architecture, and is mostly read where it is being written."""
    register = _FIRST_ARGUMENT_REGISTER.get(description.arch or os.uname().machine, 64)
    mask = event.attr.sample_regs_user * event.attr.has(abi.PERF_SAMPLE_REGS_USER)
    return (
        register if event.marks_switch_out and has_stacks(event) and mask >> register & 1 else None
    )


def _argument_place(description: Description, event: Event) -> int:
    if (register := argument_register(description, event)) is None:
        return -1
    return (event.attr.sample_regs_user & (1 << register) - 1).bit_count()


def _link_place(description: Description, event: Event) -> int:
    """A stack that is copied is unwound, and needs no such help."""
    attr = event.attr
    mask = attr.sample_regs_user * attr.has(abi.PERF_SAMPLE_REGS_USER)
    is_arm64 = description.arch in ("aarch64", "arm64", "")
    if is_arm64 and mask >> _PERF_REG_ARM64_LR & 1 and not attr.has(abi.PERF_SAMPLE_STACK_USER):
        return (mask & (1 << _PERF_REG_ARM64_LR) - 1).bit_count()
    return -1


class Wishes(Rows):
    def __init__(self) -> None:
        super().__init__()
        self.series = zeros("q")
        self.role = zeros("q")


class Form:
    """How a wished value is come by."""

    CONSTANT = 0
    KEY = 1  # it is the key again
    LONG = 2  # 64 bits on a 32-bit boundary, as most are
    INTEGER = 3
    TEXT = 4


class Operands(Rows):
    """Three rows for each wish: its key, its label and its amount."""

    def __init__(self) -> None:
        super().__init__()
        self.form = zeros("q")
        self.offset = zeros("q")  # or the constant
        self.size = zeros("q")
        self.is_signed = zeros("q")
        self.origin = zeros("q")  # of text that lies elsewhere, or -1

    def add_wish(self, wish: Wish, fields: dict[str, Field]) -> None:
        for place, wished in enumerate((wish.key, wish.label, wish.amount)):
            row = self.add()
            if place and wished == wish.key:
                self.form[row] = Form.KEY
            elif isinstance(wished, int):
                self.offset[row] = wished
            elif names := [name for name in wished.split("|") if name in fields]:
                self._locate(row, fields[names[0]])

    def _locate(self, row: int, field: Field) -> None:
        if field.is_array and not field.is_text and not field.located:
            field = field.element(0)
        if field.dtype:
            self.form[row] = Form.LONG if field.size == 8 and not field.offset % 4 else Form.INTEGER
        elif field.is_text and field.size >= 4:
            self.form[row], self.origin[row] = Form.TEXT, field.origin if field.located else -1
        else:
            return
        self.offset[row], self.size[row] = field.offset, field.size
        self.is_signed[row] = field.signed


class Plans(Rows):
    """A row for each event."""

    def __init__(self, description: Description, sampling: Sampling, wishing: Wishing) -> None:
        super().__init__()
        self.switch_layout = self.wake_layout = SchedLayout(Kind.NONE, _NO_FORMAT, "<")
        self.wake_new_layout = self.migrate_layout = self.wake_layout
        self.wishes, self.operands = Wishes(), Operands()
        # With no switches, readings tell which CPU the records are from, and when a loss began.
        self.has_switches = any(
            event.tracepoint == "sched:sched_switch" or "context_switch" in event.attr.flags
            for event in description.events
        )
        self.kind = zeros("q")
        self.payload_size = zeros("q")
        self.first_wish = zeros("q")
        self.wish_count = zeros("q")
        self.argument_place = zeros("q")  # among its user registers, or -1
        self.link_place = zeros("q")  # likewise
        self.has_branch_calls = zeros("q")  # its branches are the calls that have not returned
        self.has_stacks = zeros("q")
        self.stack_number_at = zeros("q")  # in a sample, or 0
        self.fixed_period = zeros("q")
        self.is_plain = zeros("q")  # none of the following
        self.reads_counters = zeros("q")
        self.is_inherited = zeros("q")
        self.is_off_cpu_time = zeros("q")
        self.is_bpf_off_cpu = zeros("q")
        self.may_flag_off_cpu = zeros("q")
        self.may_be_skimmed = zeros("q")
        self.with_samples = with_samples = sampling is not Sampling.NONE
        wishes: dict[int, list[Wish]] = {}
        for wish in wishing(usable_tracepoints(description)) if with_samples else ():
            wishes.setdefault(wish.event, []).append(wish)
        for event in description.events:
            row, kind = self.add(), sched_kind(description, event)
            if with_samples or not (
                kind == Kind.OUT_STACK or adds_waker_stacks(description, event)
            ):
                self.kind[row] = kind
            self.argument_place[row] = _argument_place(description, event) if with_samples else -1
            self.link_place[row] = _link_place(description, event)
            if has_stack_numbers(description, event):
                self.stack_number_at[row] = offset_of(abi.PERF_SAMPLE_ADDR, event.attr.sample_type)
            if event.format:
                self._plan_payloads(row, event.format, description.order)
                self._plan_wishes(row, event.format, wishes.get(row, []))
            self._plan_samples(row, event)
            is_read = event.tracepoint.startswith("sched:") or row in wishes
            is_thinned = is_read and not has_stacks(event)
            is_kept = sampling is Sampling.ALL or (with_samples and not is_thinned)
            self.may_be_skimmed[row] = self.is_plain[row] and not is_kept

    def _plan_payloads(self, row: int, layout: TraceFormat, order: str) -> None:
        """A second sched_waking has the format of the first."""
        self.payload_size[row] = max([f.offset + f.size for f in layout.fields.values()] or [0])
        kind = self.kind[row]
        if kind == Kind.SWITCH:
            self.switch_layout = SchedLayout(kind, layout, order)
        elif kind == Kind.WAKE:
            self.wake_layout = SchedLayout(kind, layout, order)
        elif kind == Kind.WAKE_NEW:
            self.wake_new_layout = SchedLayout(kind, layout, order)
        elif kind == Kind.MIGRATE:
            self.migrate_layout = SchedLayout(kind, layout, order)

    def _plan_wishes(self, row: int, layout: TraceFormat, wishes: list[Wish]) -> None:
        self.first_wish[row], self.wish_count[row] = self.wishes.count, len(wishes)
        for wish in wishes:
            own = self.wishes.add()
            self.wishes.series[own], self.wishes.role[own] = wish.series, wish.role
            self.operands.add_wish(wish, layout.fields)

    def _plan_samples(self, row: int, event: Event) -> None:
        attr = event.attr
        self.has_stacks[row] = has_stacks(event)
        self.has_branch_calls[row] = attr.has(abi.PERF_SAMPLE_BRANCH_STACK) and bool(
            attr.branch_sample_type & abi.PERF_SAMPLE_BRANCH_CALL_STACK
        )
        period = 1 if "freq" in attr.flags else attr.sample_period or 1
        self.fixed_period[row] = min(period, MAX_PERIOD)
        has_ids = bool(attr.read_format & abi.PERF_FORMAT_ID)
        self.reads_counters[row] = attr.has(abi.PERF_SAMPLE_READ) and has_ids
        self.is_inherited[row] = "inherit" in attr.flags
        self.is_off_cpu_time[row] = event.is_injected or event.is_bpf_off_cpu
        self.is_bpf_off_cpu[row] = event.is_bpf_off_cpu
        self.may_flag_off_cpu[row] = attr.may_flag_off_cpu
        self.is_plain[row] = not (
            self.reads_counters[row] or self.is_off_cpu_time[row] or self.may_flag_off_cpu[row]
        )
