"""Gets a target's runtime to name the code that it makes, or says how to."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from perf_tui.recorder.processes import proc_text, settings_of
from perf_tui.symbols.binary import open_regular
from perf_tui.symbols.runtimes import JVM, RUNTIMES, Runtime, runtime_of

_SAYS_IT_ITSELF = re.compile(
    r"--perf[-_](basic[-_])?prof|-X ?perf|DumpPerfMapAtExit|libperf-jvmti"
    r"|\b(PYTHONPERFSUPPORT|PYTHON_PERF_JIT_SUPPORT|(DOTNET|COMPlus)_PerfMapEnabled)=[1-3]"
)


def naming_environment() -> dict[str, str]:
    """For every runtime, as the command may be a script that starts any of them."""
    return {
        each.variable: f"{each.switches} {os.environ.get(each.variable, '')}".strip()
        if each.adds_to_variable
        else each.switches
        for each in RUNTIMES
    }


def asks_for_names(settings: Sequence[str]) -> bool:
    """Whether one of these arguments or NAME=value pairs makes a runtime name its code."""
    return bool(_SAYS_IT_ITSELF.search(" ".join(settings)))


def advice_for_command(command: Sequence[str]) -> str:
    runtime = runtime_of(_programs_of(command))
    settings = [*command, *(f"{name}={value}" for name, value in os.environ.items())]
    if runtime is None or asks_for_names(settings):
        return ""
    return (
        f"The command is {runtime.name}, whose own functions will have no names. "
        f"Record with --runtime-names to get them."
    )


def advice_for_processes(pids: Sequence[int], asks_jvms: bool) -> list[str]:
    """One for each runtime among these that names nothing."""
    silent = {runtime: pid for pid in reversed(pids) if (runtime := _silent_runtime(pid))}
    return [
        f"Process {pid} is {runtime.name}, whose own functions will have no names. "
        + ("Record with --runtime-names to ask it for them." if runtime is JVM else runtime.advice)
        for runtime, pid in silent.items()
        if not (runtime is JVM and asks_jvms)
    ]


def _silent_runtime(pid: int) -> Runtime | None:
    paths = re.findall(r" (/.*)$", proc_text(pid, "maps"), re.MULTILINE)
    runtime = runtime_of(paths)
    # A JVM's map is a snapshot, and the one at its exit comes too late.
    is_named = asks_for_names(settings_of(pid)) or os.path.exists(f"/tmp/perf-{pid}.map")
    return None if is_named and runtime is not JVM else runtime


def _programs_of(command: Sequence[str]) -> Iterator[str]:
    """Its own, and for a script, the words of its first line."""
    for name in command[:1]:
        path = Path(shutil.which(name) or name)
        yield from (name, os.path.realpath(path))
        if file := open_regular(path):
            with suppress(OSError), file:
                if (line := file.readline(256)).startswith(b"#!"):
                    yield from os.fsdecode(line[2:]).split()
