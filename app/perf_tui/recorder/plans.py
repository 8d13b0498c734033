"""The perf commands to try, from the one that fills every view to the one that anyone may run."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from perf_tui.recorder import extras
from perf_tui.recorder.capture.callers import TOP_BYTES
from perf_tui.recorder.capture.unwinding import COPY_BYTES, REGISTERS
from perf_tui.recorder.request import ROTATED_PIECES, Request

_BUFFERS_MIB, _LEAST_BUFFER_MIB, _MOST_BUFFER_MIB = 256, 8, 64
_SMALL_COPY_BYTES = 8192  # where buffers have only 512 KiB
_COPIES_A_SECOND, _MOST_COPIES_A_CPU = 4000, 500  # of waits, and half as many of wake-ups
_STOP_SIGNALS = "sig >= 19 && sig <= 22"  # SIGSTOP, SIGTSTP, SIGTTIN and SIGTTOU
# perf's options that work as well when it writes to a pipe. Hardware traces do not.
_PIPED_WITH_VALUE = ("-e", "--event", "--filter", "-C", "--cpu", "-G", "--cgroup")
_PIPED = re.compile(r"-[qvTNBiP]+|--exclude-perf|--(event|filter|cpu|cgroup)=.*|-[eC].+")
_HARDWARE_TRACE = re.compile(r"intel_pt|intel_bts|cs_etm|arm_spe|hisi_ptt|:\w*S\b")
# A recording can do without these, which older perfs and some builds lack.
OPTIONAL = ("--buildid-mmap", "--all-cgroups", "--control", "--no-bpf-event", "--kernel-callchains")


class Sight(Enum):
    ALL = "the scheduler's tracepoints on whole CPUs"
    SWITCHES = "switch records of whole CPUs"
    OWN_TASKS = "switch records of the target"


class Plan(NamedTuple):
    options: list[str]
    sight: Sight = Sight.ALL


def why_direct(request: Request) -> str:
    """Empty if perf can write to a pipe, from which we take the copies of stacks out."""
    words = iter(request.options.rest)
    for word in words:
        value = next(words, "") if word in _PIPED_WITH_VALUE else word
        is_piped = word in _PIPED_WITH_VALUE or _PIPED.fullmatch(word)
        if not is_piped or _HARDWARE_TRACE.search(value):
            return value
    return "--flight" if request.flight else "" if REGISTERS else os.uname().machine


def has_own_stacks(request: Request) -> bool:
    """An explicit --call-graph applies to every event."""
    return any(word.startswith("--call-graph") for word in request.extra)


def plans(
    request: Request, family: Sequence[int] = (), unknown: Collection[str] = ()
) -> Iterator[Plan]:
    """`family` has the processes to record. `unknown` has the options that this perf lacks."""
    for plan in _plans(request, family):
        options = [word for word in plan.options if word.partition("=")[0] not in unknown]
        yield plan._replace(options=options)


def _plans(request: Request, family: Sequence[int]) -> Iterator[Plan]:
    is_direct, cpus = bool(why_direct(request)), os.cpu_count() or 1
    has_stacks = not (request.light or has_own_stacks(request))
    newer = ["--buildid-mmap"]  # kernels before 5.12 refuse it
    common = ["-k", "mono", "--no-bpf-event", "--no-buildid-cache", *_own_options(request)]

    def graph(copy_bytes: int) -> str:
        kind = "fp" if is_direct else f"dwarf,stack-size={copy_bytes}"
        return f",call-graph={kind}" * has_stacks

    def scheduler(copy_bytes: int, rate: int) -> list[str]:
        chain = f"/{graph(TOP_BYTES)[1:]}/" * has_stacks
        events = [f"cpu-clock/{request.clock_term}{graph(copy_bytes)}/I"]
        events += [f"sched:sched_switch{chain}", f"sched:sched_waking{chain}"]
        events += ["sched:sched_wakeup_new", "sched:sched_migrate_task"]
        if has_stacks and not is_direct:
            events += [f"cs/freq={rate}{graph(copy_bytes)}/"]
            # perf takes a rate for a tracepoint only by its number.
            waking = extras.format_of("sched:sched_waking")
            terms = f"config={waking.id if waking else 0},freq={rate // 2 + 1}"
            events += [f"tracepoint/{terms}{graph(_SMALL_COPY_BYTES)}/"]
        words = [word for event in events for word in ("-e", event)]
        if has_stacks and REGISTERS:
            more = dict.fromkeys([REGISTERS.resume_name, *REGISTERS.names.values()])
            names = [REGISTERS.argument_name, *([] if is_direct else more)]
            words += [f"--user-regs={','.join(names)}"]
            words += ["--kernel-callchains"] * (not is_direct and "-g" not in request.extra)
        return [*words, *extras.perf_options(request.families, has_stacks)]

    # Other tasks do the waking and the preempting, so whole CPUs are recorded for any target.
    events = scheduler(COPY_BYTES, rate := min(_COPIES_A_SECOND // cpus + 1, _MOST_COPIES_A_CPU))
    buffers = ["-m", f"{_LEAST_BUFFER_MIB if is_direct else _buffer_mib(cpus)}M"]
    signals = ["-e", "signal:signal_generate", "--filter", _STOP_SIGNALS]
    yield Plan(["-a", *buffers, *newer, "--all-cgroups", *events, *signals, *common])
    yield Plan(["-a", *buffers, *events, *common])
    yield Plan(["-a", *scheduler(_SMALL_COPY_BYTES, rate // 5 + 1), *common])

    switches = ["--switch-events", "--sample-cpu"]
    clock = f"cpu-clock/{request.clock_term}{graph(_SMALL_COPY_BYTES)}/"
    yield Plan(["-a", *switches, "-e", f"{clock}I", *common], Sight.SWITCHES)
    user_only = ["-e", f"{clock}u", *["--user-callchains"] * has_stacks]
    for options in (newer, []) if family else ():
        target = ["-p", ",".join(map(str, family))]
        yield Plan([*target, *options, *switches, *user_only, *common], Sight.OWN_TASKS)


def _buffer_mib(cpus: int) -> int:
    """perf wants a power of two."""
    share = _BUFFERS_MIB >> (cpus - 1).bit_length()
    return min(max(share, _LEAST_BUFFER_MIB), _MOST_BUFFER_MIB)


def _own_options(request: Request) -> list[str]:
    if not why_direct(request):  # and then compressing and rotating are ours to do
        buffer, _, rest = request.options
        return [
            *["-m", f"{buffer}B"] * bool(buffer),
            *["-g"] * ("-g" in request.extra),
            *rest,
            "-o",
            "-",
        ]
    storage = []
    if request.flight:
        storage = ["--overwrite", "--switch-output=signal"]
    elif request.rotate:
        storage = [
            f"--switch-output={request.piece_bytes}B",
            f"--switch-max-files={ROTATED_PIECES}",
        ]
    return [*storage, *request.extra, "-o", str(request.output)]
