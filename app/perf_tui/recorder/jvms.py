"""Asks running JVMs for their names, but only those that the asking cannot harm."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from perf_tui.recorder.processes import (
    catches,
    inner_pid,
    is_stopped,
    proc_text,
    settings_of,
    thread_names,
)
from perf_tui.signals import uninterrupted
from perf_tui.symbols.binary import read_text

_JCMD_SECONDS = 20  # it gives up by itself after 10.5, and then tidies up
_DISPATCHER = "Signal Dispatch"  # HotSpot's thread for signals, which -Xrs leaves out
_LAUNCHER = "/libjli.so"


def ask_jvms(pids: Sequence[int], maps: dict[int, str]) -> list[str]:
    """Adds the map of each JVM among these to `maps`. Returns what went wrong."""
    jvms = [pid for pid in pids if "/libjvm.so" in proc_text(pid, "maps")]
    # Never the one beside the target's java, which its owner could have made anything.
    if jvms and not shutil.which("jcmd"):
        return ["A JVM's names need jcmd, which comes with the JDK, and is not in PATH."]
    return list(filter(None, (_ask(pid, maps) for pid in jvms)))


def _ask(pid: int, maps: dict[int, str]) -> str:
    if reason := _why_not_to_ask(pid):
        return f"Process {pid} was not asked for its names, as {reason}."
    try:
        with _leaving_no_trace(pid) as path:
            if problem := _jcmd(pid):
                return f"Process {pid} gave no names: jcmd {problem}"
            maps[pid] = read_text(path) or ""
    except OSError as error:
        return f"Process {pid} gave no names: {error.strerror}."
    return ""


@contextmanager
def _leaving_no_trace(pid: int) -> Iterator[Path]:
    """Yields where the JVM writes its map. One that is there already is put back afterwards."""
    with ExitStack() as undoing:

        def held(place: str) -> Path:
            """A path that still leads there if the process ends."""
            undoing.callback(os.close, folder := os.open(f"/proc/{pid}/{place}", os.O_PATH))
            return Path(f"/proc/self/fd/{folder}")

        inner, tmp, cwd = inner_pid(pid), held("root/tmp"), held("cwd")
        path = tmp / f"perf-{inner}.map"
        with uninterrupted():
            if os.path.lexists(path):
                undoing.callback(path.rename(f"{path}.{os.urandom(4).hex()}").rename, path)
        # jcmd leaves the last two if it is interrupted.
        for each in (path, tmp / f".attach_pid{inner}", cwd / f".attach_pid{inner}"):
            if not os.path.lexists(each):
                undoing.enter_context(suppress(OSError))
                undoing.callback(each.unlink)
        yield path


def _why_not_to_ask(pid: int) -> str:
    """jcmd sends SIGQUIT unless it finds the JVM's socket, and that ends most programs."""
    if is_stopped(pid):
        return "it is stopped"
    if _is_listening(pid):
        return ""
    if any("+DisableAttachMechanism" in each for each in settings_of(pid)):
        return "it runs with -XX:+DisableAttachMechanism"
    if not (catches(pid, signal.SIGQUIT) and _DISPATCHER in thread_names(pid).values()):
        return "no JVM in it handles the SIGQUIT that jcmd would send"
    if _LAUNCHER not in proc_text(pid, "maps"):
        return "it embeds a JVM, and may have a use of its own for the SIGQUIT that jcmd would send"
    return ""


def _is_listening(pid: int) -> bool:
    """Some jcmds look in their own /tmp for a JVM that shares their pids."""
    inner = inner_pid(pid)
    folders = [f"/proc/{pid}/root/tmp", *["/tmp"] * (inner == pid)]
    sockets = [Path(folder, f".java_pid{inner}") for folder in folders]
    return all(os.path.exists(each) and each.is_socket() for each in sockets)


def _jcmd(pid: int) -> str:
    try:
        done = subprocess.run(
            ["jcmd", "-J-XX:-UsePerfData", str(pid), "Compiler.perfmap"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_JCMD_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"had no answer in {_JCMD_SECONDS} s."
    except OSError as error:
        return f"cannot be run: {error.strerror}."
    if complaint := re.search(r".*(Exception|Error).*", done.stdout + done.stderr):
        return f"says {complaint[0]}"
    return f"ended with status {done.returncode}." if done.returncode else ""
