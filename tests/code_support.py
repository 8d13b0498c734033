"""Programs to look up, and recordings of them."""

import re
import shutil
import struct
import subprocess
from typing import NamedTuple

import pytest

from perf_parsers.model.details import Samples
from perf_parsers.perf import abi
from perf_tui.analysis.profile.stacks import located
from perf_tui.cli.arguments import parse_arguments
from perf_tui.cli.inputs import open_input
from perf_tui.loading.options import Detail
from support import result
from writer import PLAIN, Writer

BASE, TEXT, PID = 0x5500_0000_0000, 0x1000, 4_000_001
ADDRESS = 0x40_0000  # what a made file adds to an offset, so that the two cannot be confused
BUILD_ID = bytes(range(1, 21))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def tool(*command, **options):
    """What it prints. Skips the test if it is not installed."""
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def build(folder, source, *flags, name="program.c"):
    (folder / name).write_text(source)
    compiler = "gcc" if name.endswith(".c") else "g++"
    tool(compiler, "-O2", "-Wl,--build-id", *flags, name, "-o", "program", cwd=folder)
    return folder / "program"


def extents(program):
    """By nm, each symbol's addresses. GNU ld makes a PIE whose code has offsets equal to them."""
    rows = (line.split() for line in tool("nm", "-S", program).splitlines())
    sized = ((int(row[0], 16), int(row[1], 16), row[3]) for row in rows if len(row) == 4)
    return {name: range(start, start + size) for start, size, name in sized}


def elf_file(
    symbols=(), *, build_id=BUILD_ID, machine=62, table=".symtab", order="<", more=(), variables=()
):
    """A page of code at offset TEXT. A symbol is (name, offset, size); `more` has sections."""

    def pack(layout, *values):
        return struct.pack(order + layout, *values)

    strings, entries = b"\0", bytes(24)
    for kind, (name, offset, size) in [
        *((0x12, s) for s in symbols),
        *((0x11, v) for v in variables),
    ]:
        entries += pack("IBBHQQ", len(strings), kind, 0, 1, ADDRESS + offset, size)
        strings += name.encode() + b"\0"
    sections = {".text": bytes(0x1000), ".strtab": strings, table: entries, **dict(more)}
    if build_id:
        sections[".note.gnu.build-id"] = pack("III", 4, len(build_id), 3) + b"GNU\0" + build_id
    names = "\0".join(["", *sections, ".shstrtab", ""]).encode()
    body, headers = b"", bytes(64)
    for name, data in {**sections, ".shstrtab": names}.items():
        at, label = TEXT + len(body), names.index(f"\0{name}\0".encode()) + 1
        flags = 6 * (name == ".text")
        headers += pack("IIQQQQI20x", label, 1, flags, ADDRESS + at, at, len(data), 2)
        body += data
    count = len(headers) // 64
    header = b"\x7fELF\2" + (b"\1" if order == "<" else b"\2") + bytes(10)
    header += pack("HH12xQQ4x6H", 3, machine, 64, TEXT + len(body), 64, 56, 1, 64, count, count - 1)
    load = pack("II6Q", 1, 5, TEXT, ADDRESS + TEXT, 0, 0x1000, 0x1000, 0x1000)
    return (header + load).ljust(TEXT, b"\0") + body + headers


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def sampler(program=None, build_id=BUILD_ID, *, fields=0, pid=PID, length=0x1000, **event):
    """A recording of one process, which has mapped this file's code."""
    writer = Writer((), order=event.pop("order", "<"))
    writer.event(fields=PLAIN | abi.PERF_SAMPLE_CALLCHAIN | fields, **event)
    writer.comm(pid, "app")
    if program:
        writer.mmap(pid, BASE + TEXT, length, TEXT, str(program), build_id=build_id)
    return writer


def sampled(folder, writer, addresses, *, pid=PID, misc=2):
    for time, address in enumerate(addresses, 1000):
        writer.sample(0, time, pid, ip=address, misc=misc)
    return writer.save(folder / "perf.data")


def sampled_program(folder, program, offsets):
    """Of a compiled program."""
    digits = tool("readelf", "-n", program).partition("Build ID:")[2].split()[0]
    writer = sampler(program, bytes.fromhex(digits), length=1 << 24)
    return sampled(folder, writer, [BASE + offset for offset in offsets])


def functions(path, *arguments):
    """The names that have samples. An address is no name."""
    rows = result("report", path, *arguments)["rows"]
    return {row["symbol"] for row in rows if row["samples"] and not row["symbol"].startswith("0x")}


def binary(path, *arguments):
    """What `info` says of the binary with the most samples."""
    return result("info", path, *arguments)["binaries"][0]


def record(folder, *arguments):
    """With the real perf. Skips the test where that is not permitted."""
    path = folder / "perf.data"
    command = ["perf", "record", "-q", "-e", "cpu-clock:u", "--no-bpf-event", "-o", path]
    try:
        tool(*command, *arguments, cwd=folder)
    except subprocess.CalledProcessError as error:
        pytest.skip(f"perf cannot record here: {error.stderr[:200]}")
    return path


class Frame(NamedTuple):
    name: str
    offset: int
    is_code: bool


def user_frames(path, *arguments):
    """For each sample in order of time, its user frames, innermost first."""
    parsed = parse_arguments(["report", *map(str, (path, *arguments))])
    given = open_input(parsed, Detail.SAMPLES)
    return frames_in(given.snapshot, given.symbolizer)


def frames_in(snapshot, symbolizer):
    samples = Samples.concat([segment.samples for segment in snapshot.segments])
    samples = samples[samples.event >= 0]
    views = located(snapshot, samples.tid, samples.time).view
    sites, depths = symbolizer.stacks(snapshot, views, samples.stack)
    frames = zip(sites.function.tolist(), sites.offset.tolist(), strict=True)
    for depth in depths.tolist():
        stack = [(symbolizer.functions[n], at) for n, at in (next(frames) for _ in range(depth))]
        yield [
            Frame(function.name, offset, function.name != "[truncated]")
            for function, offset in stack
            if not function.binary.is_kernel
        ]


def perf_frames(path):
    """The same by `perf script`, as offsets in their files."""
    text = tool("perf", "script", "-i", path, "-F", "tid,ip", "--no-inline", "--max-stack", 512)
    for sample in text.strip().split("\n\n"):
        addresses = [int(digits, 16) for digits in re.findall(r"^\t\s*(\w+)", sample, re.M)]
        yield [address for address in addresses if address < 1 << 63]
