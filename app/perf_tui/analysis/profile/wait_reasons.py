"""Reads from a stack why a thread left the CPU, and which of the program's functions asked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.quick_start import regex
from perf_tui.analysis.profile.stacks import NO_STACK_RECORDED, Profile
from perf_tui.index.states import State
from perf_tui.symbols.languages import Layer, is_generated
from perf_tui.symbols.symbolizer import Function, Symbolizer

SCHED_YIELD = "sched_yield()"
# The first that any frame matches wins: a page fault that waits for the disk is a page fault.
_REASONS = {
    SCHED_YIELD: r"sched_yield",
    "futex": r"futex|pthread_(cond|mutex|rwlock|barrier|join)|lll_lock_wait|sem_(timed)?wait",
    "page fault": r"handle_mm_fault|do_user_addr_fault|do_page_fault|do_mem_abort",
    "poll": r"^(__)?(ep_poll|do_epoll_wait|do_sys_poll|do_select|p?poll|epoll_p?wait|p?select)\b",
    "disk": r"io_schedule|^(blk|blkdev|jbd2|iomap_dio|submit_bio)_|folio_wait|fsync|balance_dirty",
    "timer": r"nanosleep|^msleep|^usleep|^sleep$|timerfd_read",
    "lock": r"mutex_lock|rwsem_down|^down_(read|write)|locks_lock|do_semtimedop",
    "pipe": r"pipe_(read|write|wait)",
    "network": r"^(tcp|inet|unix|sock|udp)_|sk_wait_data|sk_stream_wait|skb_wait",
    "terminal": r"tty_(read|write)",
    "io_uring": r"io_cqring_wait",
    "child": r"^(do_wait|kernel_wait4|wait_for_vfork_done|waitpid|wait4)$",
    "signal": r"sigtimedwait|sigsuspend|sys_pause|do_signal_stop|ptrace_stop",
    "migration": r"affine_move_task|stop_one_cpu",
}
_PATTERNS = [regex(pattern) for pattern in _REASONS.values()]
_BY_STATE = {
    State.RUNNING: "",
    State.PREEMPTED: "preempted",
    State.WOKEN: "run queue",
    State.SLEEPING: "sleeping",
    State.BLOCKED: "blocked",
    State.UNKNOWN: "off-CPU",
}
_LIBC = regex(r"(libc|libpthread|librt|ld-musl|ld-linux|libc\.musl)[-.]|\[vdso\]")
_PLUMBING = regex(
    r"perf_trace_|__traceiter_|trace_event_|perf_tp_event|_*perf_sw_event|__bpf_trace|bpf_trace_run"
    r"|(__)?schedule(\.|$)|preempt_schedule|finish_task_switch|__switch_to|context_switch"
    r"|try_to_wake_up|ttwu_|default_wake_function"
)


class Traits(NamedTuple):
    is_kernel: bool
    is_libc: bool
    is_plumbing: bool  # the scheduler's or the tracer's own
    reason: int
    is_language: bool
    is_interpreter: bool


def traits_of(function: Function) -> Traits:
    """Not cached by the function, which would keep its binary's file open."""
    binary, name, is_named, layer = function
    return _traits(binary.name, binary.is_kernel, name * is_named, layer)


@lru_cache(maxsize=1 << 16)
def _traits(binary: str, is_kernel: bool, name: str, layer: Layer) -> Traits:
    is_libc, reason = bool(_LIBC.match(binary)), len(_PATTERNS)
    if is_kernel or is_libc:
        reason = next((n for n, p in enumerate(_PATTERNS) if p.search(name)), reason)
    is_plumbing = is_kernel and bool(_PLUMBING.match(name))
    return Traits(
        is_kernel, is_libc, is_plumbing, reason, layer is Layer.LANGUAGE, layer is Layer.INTERPRETER
    )


def _frame_traits(symbolizer: Symbolizer, functions: Column) -> Column:
    """A row for each trait."""
    used = np.flatnonzero(np.bincount(functions))
    table = np.zeros((len(Traits._fields), int(functions.max(initial=0)) + 1), np.uint8)
    found = [traits_of(symbolizer.functions[number]) for number in used.tolist()]
    table[:, used] = np.array(found, np.uint8).reshape(len(used), len(table)).T
    return table[:, functions]


def _first(profile: Profile, wanted: Column, otherwise: Column | int) -> Column:
    """The depth of each stack's innermost wanted frame."""
    places = np.append(np.flatnonzero(wanted), len(wanted))
    depth = places[places.searchsorted(profile.bounds[:-1])] - profile.bounds[:-1]
    return np.where(depth < profile.depths, depth, otherwise)


def reason_name(reason: int, state: int) -> str:
    # A runnable thread's frames only show what it was busy with, or what it had slept for.
    is_yielding = state == State.PREEMPTED and reason == 0
    if reason < len(_REASONS) and (is_yielding or state not in (State.PREEMPTED, State.WOKEN)):
        return list(_REASONS)[reason]
    return _BY_STATE[state]


def wait_reason(stack: Sequence[Function]) -> str:
    """Of a sleep; empty if its stack shows none."""
    reason = min((traits_of(frame).reason for frame in stack), default=len(_REASONS))
    return [*_REASONS, ""][reason]


def without_plumbing(profile: Profile) -> Profile:
    is_plumbing = _frame_traits(profile.symbolizer, profile.functions)[2] > 0
    return profile.without_inner(_first(profile, ~is_plumbing, 0) * profile.is_off_cpu)


def own_functions(profile: Profile) -> Column:
    """Each stack's innermost frame outside the kernel, libc and interpreter, if it has one."""
    is_kernel, is_libc, *_ = _frame_traits(profile.symbolizer, profile.functions)
    profile = without_interpreter(
        profile.without_inner(_first(profile, is_kernel + is_libc == 0, 0))
    )
    return profile.functions.take(profile.bounds[:-1])


def own_function(stack: Sequence[Function]) -> Function:
    """What `own_functions` gives for one stack."""
    outside = [f for f in stack if not (traits_of(f).is_kernel or traits_of(f).is_libc)] or stack
    caller = next((f for f in outside if not traits_of(f).is_interpreter), outside[0])
    return caller if caller.is_named and is_generated(caller.binary) else outside[0]


def without_interpreter(profile: Profile) -> Profile:
    """A stack that is in an interpreter begins at the interpreted function, if it has that."""
    *_, is_interpreter = _frame_traits(profile.symbolizer, profile.functions)
    if not is_interpreter.any():
        return profile
    depths = _first(profile, is_interpreter == 0, 0)
    numbers, places = np.unique(
        profile.functions[profile.bounds[:-1] + depths], return_inverse=True
    )
    functions = (profile.symbolizer.functions[number] for number in numbers.tolist())
    is_interpreted = np.array([each.is_named and is_generated(each.binary) for each in functions])
    return profile.without_inner(depths * is_interpreted[places])


class WaitSites:
    """For each off-CPU stack of a profile: its reason, and the frames that stand for it."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        off = profile.where(profile.is_off_cpu)
        self._rows = np.flatnonzero(profile.is_off_cpu)
        is_kernel, is_libc, is_plumbing, reason, is_language, _ = _frame_traits(
            off.symbolizer, off.functions
        )
        self._user = _first(off, is_kernel == 0, _first(off, is_plumbing == 0, 0))
        self._caller = _first(
            off, is_language > 0, _first(off, is_kernel + is_libc == 0, self._user)
        )
        reasons = np.minimum.reduceat(reason, off.bounds[:-1]) if len(reason) else reason
        self._sites = list(
            zip(
                map(reason_name, reasons.tolist(), off.state.tolist()),
                off.functions[off.bounds[:-1] + self._caller].tolist(),
                strict=True,
            )
        )

    def _skipping(self, depths: Column) -> Profile:
        skips = np.zeros(len(self._profile.depths), np.int64)
        skips[self._rows] = depths
        return self._profile.without_inner(skips)

    def labels(self) -> dict[int, str]:
        """By stack, as in "futex in store_put"."""
        functions = self._profile.symbolizer.functions
        labels = {site: wait_label(site[0], functions[site[1]]) for site in set(self._sites)}
        return dict(zip(self._rows.tolist(), (labels[site] for site in self._sites), strict=True))

    def from_user_frame(self) -> Profile:
        """Off-CPU stacks begin at their innermost user frame."""
        return without_interpreter(self._skipping(self._user))

    def from_reason(self) -> Profile:
        """Off-CPU stacks begin at one frame for the reason and the first caller outside libc."""
        profile, symbolizer = self._skipping(self._caller), self._profile.symbolizer
        functions = profile.functions.copy()
        numbers = {}
        for reason, caller in set(self._sites):
            function = symbolizer.functions[caller]
            label = wait_label(reason, function)
            numbers[reason, caller] = symbolizer.placeholder(label, caller)
        functions[profile.bounds[self._rows]] = [numbers[site] for site in self._sites]
        return without_interpreter(replace(profile, functions=functions))


def wait_label(reason: str, caller: Function) -> str:
    if caller.name == NO_STACK_RECORDED:
        return f"{reason} {NO_STACK_RECORDED}"
    return f"{reason} in {caller.name if caller.is_named else caller.binary.name}"


def is_idle_kernel_wait(site: Function) -> bool:
    """Of a frame that `from_reason` made."""
    return site.binary.is_kernel and site.name.startswith((_BY_STATE[State.SLEEPING], "timer"))
