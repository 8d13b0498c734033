"""The perf commands to try, from the one that fills every view to the one that anyone may run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perf_tui.present.units import size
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
_ALLOW_TRACEPOINTS = (
    "Run as root, or allow it with: sudo sysctl kernel.perf_event_paranoid=-1 && "
    "sudo mount -o remount,mode=755 /sys/kernel/tracing"
)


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


class Plan(NamedTuple):
    options: list[str]
    missing: str = ""  # what it cannot record, and the setting that would allow it
    clock: Clock | None = None  # None unless the plan chose the stacks
    tiers: tuple[Tier, ...] = ()


def paranoid_level() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    return "unknown"


def plans(request: Request, family: Sequence[int] = ()) -> Iterator[Plan]:
    """`family` has the requested processes with their descendants."""
    # An explicit --call-graph among the extra options applies to every event.
    has_own_stacks = any(word.startswith("--call-graph") for word in request.extra)
    cpus, clock = os.cpu_count() or 1, None
    if not request.light and not has_own_stacks:
        # Copies would leave a flight recorder's buffers a fraction of their reach.
        copies = not request.flight and needs_copies(request.pids, request.command)
        clock = copying_clock(cpus) if copies else BY_FRAME_POINTERS
    newer = ["--buildid-mmap"]  # kernels before 5.12 refuse it
    common = ["-k", "mono", "--no-bpf-event", *_storage(request), *request.extra]

    # Other tasks do the waking and the preempting, so whole CPUs are recorded for any target.
    events, tiers = _scheduler_events(clock, is_governed=not request.flight)
    buffers = ["-m", f"{_buffer_mib(cpus) if COPIES in tiers else _LEAST_BUFFER_MIB}M"]
    signals = ["-e", "signal:signal_generate", "--filter", _STOP_SIGNALS]
    best = ["-a", *buffers, *newer, "--all-cgroups", *events, *signals, *common]
    yield Plan(best, "", clock, tiers)
    yield Plan(["-a", *buffers, *events, *common], "", clock, tiers)
    # Small buffers would overflow before the governor could turn copies off.
    modest = clock and BY_FRAME_POINTERS
    events, tiers = _scheduler_events(modest, is_governed=not request.flight)
    yield Plan(["-a", *events, *common], "", modest, tiers)

    if clock and clock.copy_bytes > _UNPRIVILEGED_CLOCK.copy_bytes:
        clock = _UNPRIVILEGED_CLOCK
    switches = ["--switch-events", "--sample-cpu"]
    yield Plan(
        ["-a", *switches, "-e", _clock_event(clock), *common],
        "Tracepoints are not permitted, so wake-ups and wait reasons are missing. "
        + _ALLOW_TRACEPOINTS,
        clock,
    )
    if request.pids or request.command:
        target = ["-p", ",".join(map(str, family or request.pids))] if request.pids else []
        user_only = ["-e", "cpu-clock:u", "-F", str((clock or BY_FRAME_POINTERS).hertz)]
        if clock:
            kind = f"dwarf,{clock.copy_bytes}" if clock.copy_bytes else "fp"
            user_only += ["--call-graph", kind, "--user-callchains"]
        missing = (
            f"Tracepoints and whole CPUs are not permitted (kernel.perf_event_paranoid is "
            f"{paranoid_level()}), so wake-ups, wait reasons and the threads to blame are "
            f"missing. {_ALLOW_TRACEPOINTS}"
        )
        for options in (newer, []):
            yield Plan([*target, *options, *switches, *user_only, *common], missing, clock)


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


def _scheduler_events(clock: Clock | None, is_governed: bool) -> tuple[list[str], tuple[Tier, ...]]:
    chain = "/call-graph=fp/" if clock and not is_governed else ""
    events = [f"sched:sched_switch{chain}", f"sched:sched_waking{chain}"]
    events += ["sched:sched_wakeup_new", "sched:sched_migrate_task", _clock_event(clock)]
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
    return [word for event in events for word in ("-e", event)], tuple(tiers)


def _clock_event(clock: Clock | None) -> str:
    if clock is None:
        return f"cpu-clock/freq={BY_FRAME_POINTERS.hertz}/I"
    return f"cpu-clock/freq={clock.hertz},{_call_graph(clock.copy_bytes)}/I"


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
