"""What is on the machine as a recording begins, from /proc and /sys."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import perf_tui
from perf_parsers.elf.file import build_id_in_notes
from perf_parsers.model.events import CgroupPath, Mmap
from perf_parsers.model.excerpt import Task
from perf_parsers.perf.description import Description
from perf_tui.recorder.capture.cgroup_files import cgroup_mounts
from perf_tui.recorder.capture.program_files import open_mapped
from perf_tui.recorder.capture.tasks import Tasks
from perf_tui.recorder.processes import all_pids, parent_of, proc_text, thread_names

_CODE_MAP = re.compile(r"^(\w+)-(\w+) ..x. (\w+) (\S+) (\d+) *(.*)", re.MULTILINE)
_MODULE = re.compile(r"^(\S+) (\d+) .* (0x\w+)", re.MULTILINE)
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # PROC_PID_INIT_INO


def is_in_first_pid_namespace() -> bool:
    return os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE


def online_cpus() -> list[int]:
    ranges = re.findall(r"(\d+)(?:-(\d+))?", Path("/sys/devices/system/cpu/online").read_text())
    return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def new_description(command: tuple[str, ...], cpus: int) -> Description:
    own, system = Description("<"), os.uname()
    own.hostname, own.kernel, own.arch = system.nodename, system.release, system.machine
    own.perf_version, own.command, own.cpus_online = (
        f"perf-tui {perf_tui.__version__}",
        command,
        cpus,
    )
    with open("/proc/cpuinfo", errors="replace") as file:
        found = re.search(r"^model name\s*: (.*)", file.read(4096), re.MULTILINE)
    own.cpu_model = found[1] if found else ""
    return own


def kernel_addresses(*names: str) -> list[int]:
    """0 for one that the kernel lacks, or hides."""
    symbols = Path("/proc/kallsyms").read_bytes()
    places = (symbols.find(f" {name}\n".encode()) for name in names)
    return [int(symbols[at - 18 : at - 2], 16) if at >= 18 else 0 for at in places]


def kernel_maps(start: int, end: int) -> Iterator[Mmap]:
    build_id = b""
    with suppress(OSError):
        build_id = build_id_in_notes(Path("/sys/kernel/notes").read_bytes(), "=")
    if 0 < start < end:
        yield Mmap(0, -1, start, end, start, "[kernel.kallsyms]_text", build_id)
    with suppress(OSError):
        found = _MODULE.findall(Path("/proc/modules").read_text(errors="replace"))
        modules = sorted((int(at, 16), int(size), name) for name, size, at in found if int(at, 16))
        # A module's size counts its data too, which may lie elsewhere.
        for (at, size, name), (following, *_) in zip(
            modules, [*modules[1:], (1 << 64,)], strict=False
        ):
            yield Mmap(0, -1, at, min(at + size, following), 0, f"[{name}]", b"")


def cgroup_paths() -> Iterator[CgroupPath]:
    """Of the hierarchy that perf goes by. A cgroup's id is its folder's inode."""
    mounts = sorted(cgroup_mounts(), key=lambda each: not each[1])
    for mount in [place for place, own in mounts if "perf_event" in own or not own][:1]:
        for folder, *_ in os.walk(mount):
            with suppress(OSError):
                yield CgroupPath(0, os.stat(folder).st_ino, folder.removeprefix(str(mount)) or "/")


def add_running_tasks(tasks: Tasks) -> None:
    build_ids: dict[tuple[str, str], bytes] = {}
    for pid in all_pids():
        parent = parent_of(pid)
        for tid, name in thread_names(pid).items():
            tasks.add_thread(Task(pid, tid, parent, name))
        for start, end, offset, device, inode, path in _CODE_MAP.findall(proc_text(pid, "maps")):
            place = int(start, 16), int(end, 16), int(offset, 16)
            mapping = Mmap(0, pid, *place, path or "//anon", b"", int(inode))
            if (device, inode) not in build_ids and (opened := open_mapped(mapping)):
                build_ids[device, inode] = opened[1].build_id
            if own := build_ids.get((device, inode)):
                mapping = mapping._replace(build_id=own[:20], inode=0)
            tasks.add_map(mapping)
