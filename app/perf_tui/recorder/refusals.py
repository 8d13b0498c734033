"""Why perf would not record: its own words, and what to do about them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from perf_tui.recorder.plans import Plan, Sight
from perf_tui.recorder.request import Request

INSTALL = (
    "perf is not installed. Install it with: apt install linux-perf (Debian), "
    "apt install linux-tools-$(uname -r) (Ubuntu), or dnf install perf (Fedora, RHEL)."
)
# mode= opens only tracefs's top folder. gid= reaches the files in it.
_ALLOW_TRACEPOINTS = (
    "Run as root, or allow it with: sudo sysctl kernel.perf_event_paranoid=-1 && "
    "sudo mount -o remount,gid=$(id -g),mode=750 /sys/kernel/tracing"
)
_CONTAINER = (
    "A container needs a seccomp profile that allows perf_event_open, /sys/kernel/tracing "
    "mounted, and CAP_PERFMON or, on its host: sudo sysctl kernel.perf_event_paranoid=-1"
)
_LACKING = {
    Sight.SWITCHES: "wake-ups and wait reasons",
    Sight.OWN_TASKS: "wake-ups, wait reasons and the threads to blame",
}
_DENIED = re.compile(r"paranoid|ermission|not permitted")
# Where perf goes on from the cause to its usage, or to advice that is the same for every cause.
_SERMON = re.compile(r"Usage:|Run 'perf list'|Consider (adjusting|tweaking)|Hint:")
_MOST_CHARACTERS = 600


def unknown_option(said: str) -> str | None:
    found = re.search(r"(?:unknown|unrecognized) option\W+([\w-]+)", said)
    if not found and "--control <fd:" in said and "fifo:ctl" not in said:  # perf 5.9
        return "--control"
    return found and f"--{found[1]}"


def reason(said: str) -> str:
    words = re.sub(r"Error:|\\___", " ", _SERMON.split(said)[0]).split()
    return " ".join(words)[:_MOST_CHARACTERS].rstrip(".") or "it gave no reason"


def failure_text(request: Request, said: str) -> str:
    if not _is_for_want_of_root(said):
        return f"perf could not record: {_with_advice(said)}"
    if others := [pid for pid in request.pids if not os.access(f"/proc/{pid}/fd", os.R_OK)]:
        return f"Recording is not permitted: process {others[0]} is not yours. Run as root."
    own = request.pids or request.command
    return (
        f"Recording is not permitted: kernel.perf_event_paranoid is {_paranoid_level()}. "
        "Run as root"
        + ("" if own else ", or record a program of your own with -p PID or -- COMMAND")
        + f", or allow it with: sudo sysctl kernel.perf_event_paranoid={2 if own else -1}"
        + f" (perf said: {reason(said)})"
    )


def missing_text(plan: Plan, said: str) -> str:
    """`said` is why perf refused the tracepoints."""
    if plan.sight is Sight.ALL:
        return ""
    what = "Tracepoints" if plan.sight is Sight.SWITCHES else "Tracepoints and whole CPUs"
    if not _is_for_want_of_root(said):
        lack = f"{what} could not be recorded, so {_LACKING[plan.sight]} are missing"
        return f"{lack}. perf said: {_with_advice(said)}"
    return (
        f"{what} are not permitted (kernel.perf_event_paranoid is {_paranoid_level()}), "
        f"so {_LACKING[plan.sight]} are missing. {_ALLOW_TRACEPOINTS}"
    )


def _is_for_want_of_root(said: str) -> bool:
    return os.geteuid() != 0 and bool(_DENIED.search(said))


def _with_advice(said: str) -> str:
    return f"{reason(said)}. {_CONTAINER * bool(_DENIED.search(said))}".strip()


def _paranoid_level() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    return "unknown"
