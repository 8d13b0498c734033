"""The perf commands to try, from the one that fills every view to the one that anyone may run."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from perf_tui.present.units import size
from perf_tui.recorder.extras import extra_events
from perf_tui.recorder.governor import BARE_BYTES_PER_SWITCH, COPIES, STACKS, Tier
from perf_tui.recorder.stack_costs import (
    BY_FRAME_POINTERS,
    WAIT_COPY_BYTES,
    Clock,
    copying_clock,
    needs_copies,
)

# Each piece begins with every process's names and maps. If those fill it, perf does nothing but
# rotate.
LEAST_ROTATED_BYTES = 16 << 20
_ROTATED_PIECES = 4
_DEFAULT_ROTATED_BYTES = 256 << 20
# The buffers have to hold a flood's copies until the governor has turned them off.
_BUFFERS_MIB, _LEAST_BUFFER_MIB, _MOST_BUFFER_MIB = 256, 8, 32
_UNPRIVILEGED_CLOCK = Clock(199, 8192)  # its buffers are only 512 KiB
_STOP_SIGNALS = "sig >= 19 && sig <= 22"  # SIGSTOP, SIGTSTP, SIGTTIN and SIGTTOU
# At a switch-out, it has the futex word or the descriptor of the system call.
_FIRST_ARGUMENT = {"x86_64": ["--user-regs=di"], "aarch64": ["--user-regs=x0"]}
# A recording can do without these, which older perfs and some builds lack.
OPTIONAL = ("--buildid-mmap", "--all-cgroups", "--control", "--max-size", "--no-bpf-event")


@dataclass(frozen=True)
class Request:
    output: Path
    pids: tuple[int, ...] = ()
    command: tuple[str, ...] = ()
    light: bool = False
    max_size: int | None = None
    rotate: bool = False
    flight: bool = False
    extra: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    runtime_names: bool = False
    clock_rate: str = ""  # a term of the event, as in freq=99


class Sight(Enum):
    ALL = "the scheduler's tracepoints on whole CPUs"
    SWITCHES = "switch records of whole CPUs"
    OWN_TASKS = "switch records of the target"


class Plan(NamedTuple):
    options: list[str]
    sight: Sight = Sight.ALL
    clock: Clock | None = None  # None unless the plan chose the stacks
    tiers: tuple[Tier, ...] = ()


def plans(
    request: Request, family: Sequence[int] = (), unknown: Collection[str] = ()
) -> Iterator[Plan]:
    """`family` has the requested processes with their descendants.

    `unknown` has the options that this perf lacks.
    """
    for plan in _plans(request, family, can_step_down(unknown) and not request.flight):
        options = [word for word in plan.options if word.partition("=")[0] not in unknown]
        yield plan._replace(options=options)


def can_step_down(unknown: Collection[str]) -> bool:
    """`ping` and turning single events off came in perf 5.12, along with --buildid-mmap."""
    return "--buildid-mmap" not in unknown and "--control" not in unknown


def _plans(request: Request, family: Sequence[int], is_governed: bool) -> Iterator[Plan]:
    # An explicit --call-graph among the extra options applies to every event.
    has_own_stacks = any(word.startswith("--call-graph") for word in request.extra)
    cpus, clock = os.cpu_count() or 1, None
    if not request.light and not has_own_stacks:
        # Copies would leave a flight recorder's buffers a fraction of their reach.
        copies = not request.flight and needs_copies(request.pids, request.command)
        clock = _at_rate(request, copying_clock(cpus) if copies else BY_FRAME_POINTERS)
    newer = ["--buildid-mmap"]  # kernels before 5.12 refuse it
    common = ["-k", "mono", "--no-bpf-event", *_storage(request), *request.extra]

    # Other tasks do the waking and the preempting, so whole CPUs are recorded for any target.
    events, tiers = _scheduler_events(request, clock, is_governed)
    buffers = ["-m", f"{_buffer_mib(cpus) if COPIES in tiers else _LEAST_BUFFER_MIB}M"]
    signals = ["-e", "signal:signal_generate", "--filter", _STOP_SIGNALS]
    best = ["-a", *buffers, *newer, "--all-cgroups", *events, *signals, *common]
    yield Plan(best, Sight.ALL, clock, tiers)
    yield Plan(["-a", *buffers, *events, *common], Sight.ALL, clock, tiers)
    # Small buffers would overflow before the governor could turn copies off.
    modest = clock and _at_rate(request, BY_FRAME_POINTERS)
    events, tiers = _scheduler_events(request, modest, is_governed)
    yield Plan(["-a", *events, *common], Sight.ALL, modest, tiers)

    if clock and clock.copy_bytes > _UNPRIVILEGED_CLOCK.copy_bytes:
        clock = _at_rate(request, _UNPRIVILEGED_CLOCK)
    switches = ["--switch-events", "--sample-cpu"]
    yield Plan(
        ["-a", *switches, "-e", _clock_event(request, clock), *common], Sight.SWITCHES, clock
    )
    if request.pids or request.command:
        target = ["-p", ",".join(map(str, family or request.pids))] if request.pids else []
        user_only = ["-e", f"cpu-clock/{_rate(request, clock)}/u"]
        if clock:
            kind = f"dwarf,{clock.copy_bytes}" if clock.copy_bytes else "fp"
            user_only += ["--call-graph", kind, "--user-callchains"]
        for options in (newer, []):
            yield Plan([*target, *options, *switches, *user_only, *common], Sight.OWN_TASKS, clock)


def _at_rate(request: Request, clock: Clock) -> Clock:
    term, _, number = request.clock_rate.partition("=")
    if not term:
        return clock
    return clock._replace(hertz=int(number) if term == "freq" else 10**9 // int(number))


def _rate(request: Request, clock: Clock | None) -> str:
    """On the clock alone: perf's own -F and -c would thin out the tracepoints too."""
    return request.clock_rate or f"freq={(clock or BY_FRAME_POINTERS).hertz}"


def cost_text(plan: Plan) -> str:
    if plan.clock is None:
        return ""
    how = (
        "copied, which needs no frame pointers"
        if plan.clock.copy_bytes
        else "followed by frame pointers"
    )
    rate = size(plan.clock.bytes_per_cpu_second)
    text = f"Stacks are {how}. That costs {rate} a second for each busy CPU"
    if not plan.tiers:
        return f"{text}."
    top = plan.tiers[0]
    return (
        f"{text}, and {size(1000 * top.bytes_per_switch)} for each 1,000 switches "
        f"({size(1000 * BARE_BYTES_PER_SWITCH)} once it has stepped down)."
    )


def _scheduler_events(
    request: Request, clock: Clock | None, is_governed: bool
) -> tuple[list[str], tuple[Tier, ...]]:
    chain = "/call-graph=fp/" if clock and not is_governed else ""
    events = [f"sched:sched_switch{chain}", f"sched:sched_waking{chain}"]
    events += ["sched:sched_wakeup_new", "sched:sched_migrate_task", _clock_event(request, clock)]
    tiers: list[Tier] = []
    if clock and is_governed:
        # Stacks have events of their own, so that turning them off loses no switch or wake-up.
        # The kernel fires the later of two alike first, and a switch-out keeps its last stack.
        if clock.copy_bytes:
            events.append(f"cs/period=1,{_call_graph(WAIT_COPY_BYTES)},name={COPIES.event}/")
            tiers.append(COPIES)
        # A tracepoint cannot be given a name to turn it off by, but it follows its group's leader.
        leader = f"cs/period=1,call-graph=fp,name={STACKS.event}/"
        events.append(f"{{{leader},sched:sched_waking/call-graph=fp/}}")
        tiers.append(STACKS)
    words = [word for event in events for word in ("-e", event)]
    if clock and not clock.copy_bytes:  # a copy of the stack has the registers already
        words += _FIRST_ARGUMENT.get(os.uname().machine, ())
    return [*words, *extra_events(request.families, bool(clock))], tuple(tiers)


def _clock_event(request: Request, clock: Clock | None) -> str:
    stacks = f",{_call_graph(clock.copy_bytes)}" if clock else ""
    return f"cpu-clock/{_rate(request, clock)}{stacks}/I"


def _call_graph(copy_bytes: int) -> str:
    return f"call-graph=dwarf,stack-size={copy_bytes}" if copy_bytes else "call-graph=fp"


def _buffer_mib(cpus: int) -> int:
    """perf wants a power of two."""
    share = _BUFFERS_MIB >> (cpus - 1).bit_length()
    return min(max(share, _LEAST_BUFFER_MIB), _MOST_BUFFER_MIB)


def _storage(request: Request) -> list[str]:
    if request.flight:
        return ["--overwrite", "--switch-output=signal"]
    if request.rotate:
        piece = (request.max_size or _DEFAULT_ROTATED_BYTES) // (_ROTATED_PIECES + 1)
        return [f"--switch-output={piece}B", f"--switch-max-files={_ROTATED_PIECES}"]
    return [f"--max-size={request.max_size}B"] if request.max_size else []
