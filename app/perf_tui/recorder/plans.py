"""The perf commands to try, from the one that fills every view to the one that anyone may run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# Each piece begins with every process's names and maps. If those fill it, perf does nothing but
# rotate.
LEAST_ROTATED_BYTES = 16 << 20
_ROTATED_PIECES = 4
_DEFAULT_ROTATED_BYTES = 256 << 20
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


def paranoid_level() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    return "unknown"


def plans(request: Request) -> Iterator[Plan]:
    stacks = not request.light
    # An explicit --call-graph among the extra options applies to every event.
    has_own_stacks = any(word.startswith("--call-graph") for word in request.extra)
    terms = ["call-graph=fp"] if stacks and not has_own_stacks else []
    clock = f"cpu-clock/{','.join(['freq=499', *terms])}/"
    traced = [
        f"sched:sched_{name}" + "".join(f"/{t}/" for t in terms) for name in ("switch", "waking")
    ]
    events = [*traced, "sched:sched_wakeup_new", "sched:sched_migrate_task", clock + "I"]
    tracepoints = [word for event in events for word in ("-e", event)]
    newer = ["--buildid-mmap"]  # kernels before 5.12 refuse it
    common = ["-k", "mono", "--no-bpf-event", *_storage(request), *request.extra]

    # Other tasks do the waking and the preempting, so whole CPUs are recorded for any target.
    yield Plan(["-a", "-m", "8M", *newer, "--all-cgroups", *tracepoints, *common])
    yield Plan(["-a", *tracepoints, *common])
    switches = ["--switch-events", "--sample-cpu"]
    yield Plan(
        ["-a", *switches, "-e", clock + "I", *common],
        "Tracepoints are not permitted, so wake-ups and wait reasons are missing. "
        + _ALLOW_TRACEPOINTS,
    )
    if request.pids or request.command:
        target = ["-p", ",".join(map(str, request.pids))] if request.pids else []
        user_only = [
            "-e",
            "cpu-clock:u",
            "-F",
            "499",
            *(["-g", "--user-callchains"] if terms else []),
        ]
        missing = (
            f"Tracepoints and whole CPUs are not permitted (kernel.perf_event_paranoid is "
            f"{paranoid_level()}), so wake-ups, wait reasons and the threads to blame are "
            f"missing. {_ALLOW_TRACEPOINTS}"
        )
        for options in (newer, []):
            yield Plan([*target, *options, *switches, *user_only, *common], missing)


def _storage(request: Request) -> list[str]:
    if request.flight:
        return ["--overwrite", "--switch-output=signal"]
    if request.rotate:
        piece = (request.max_size or _DEFAULT_ROTATED_BYTES) // (_ROTATED_PIECES + 1)
        return [f"--switch-output={piece}B", f"--switch-max-files={_ROTATED_PIECES}"]
    return [f"--max-size={request.max_size}B"] if request.max_size else []
