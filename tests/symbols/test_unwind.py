import os
import struct

import numpy as np
import pytest

from code_support import (
    ADDRESS,
    BASE,
    PID,
    TEXT,
    build,
    elf_file,
    frames_in,
    own_cache,  # noqa: F401
    perf_frames,
    put,
    record,
    sampler,
    user_frames,
)
from perf_parsers.model.details import Samples
from perf_parsers.model.events import FIRST_COPY
from perf_parsers.perf import abi
from perf_tui.analysis.profile.stacks import located
from perf_tui.api import make_symbolizer
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from support import run, use_small_batches
from writer import DEFERRED, KERNEL, MS, USER

LEAF, MIDDLE, START = TEXT, TEXT + 0x100, TEXT + 0x200
SYMBOLS = [("leaf", LEAF, 0x100), ("middle", MIDDLE, 0x100), ("start", START, 0x100)]
SP = 0x7FFF_0000_0000
WHOLE = ["leaf", "middle", "start"]
COPIES = abi.PERF_SAMPLE_REGS_USER | abi.PERF_SAMPLE_STACK_USER

# The common entry's return register and first rules; then each function's instructions.
X86_64 = (
    b"\x10" + b"\x0c\x07\x08" + b"\x90\x01",  # the frame is at sp + 8, the return address below it
    {
        LEAF: b"",
        MIDDLE: b"\x44\x0e\x20" + b"\x2e\x10",  # after 4 bytes, sp + 32; then GNU_args_size
        START: b"\x07\x10",  # no return address
    },
)
ARM64 = (
    b"\x1e" + b"\x0c\x1f\x00",
    {
        LEAF: b"",  # the return address stays in x30
        MIDDLE: b"\x44\x2d" + b"\x0e\x20\x9d\x04\x9e\x03",  # signs it, then saves x29 and x30
        START: b"\x07\x1e",
    },
)


def frame_section(section, common, functions):
    def entry(body):
        body += bytes(-len(body) % 4)
        return struct.pack("<I", len(body)) + body

    is_eh = section == ".eh_frame"
    if is_eh:  # with absolute addresses
        data = entry(bytes(4) + b"\1zR\0\1\x78" + common[:1] + b"\1\0" + common[1:])
    else:
        data = entry(b"\xff" * 4 + b"\1\0\1\x78" + common)
    for start, steps in functions.items():
        head = struct.pack("<IQQ", (len(data) + 4) * is_eh, ADDRESS + start, 0x100)
        data += entry(head + b"\0" * is_eh + steps)
    return {section: data}


def copied(writer, registers, words, time=1000):
    stack = struct.pack(f"<{len(words)}Q", *words)
    rest = writer.pack(f"{1 + len(registers)}QQ", 2, *registers, 64)
    rest += stack.ljust(64, b"\0") + writer.pack("Q", len(stack))
    writer.sample(0, time, PID, ip=registers[-1], rest=rest)


def x86_recording(folder, section=".eh_frame", words=5):
    program = put(folder / "app", elf_file(SYMBOLS, more=frame_section(section, *X86_64)))
    writer = sampler(program, fields=COPIES, registers=0b111 << 6)
    stack = [BASE + MIDDLE + 0x20, 1, 2, 3, BASE + START + 0x20]
    copied(writer, [0, SP, BASE + LEAF + 8], stack[:words])
    return writer.save(folder / "perf.data")


def names(path):
    return [[frame.name for frame in stack] for stack in user_frames(path)]


@pytest.mark.parametrize("section", [".eh_frame", ".debug_frame"])
def test_x86_64(tmp_path, section):
    assert names(x86_recording(tmp_path, section)) == [WHOLE]


@pytest.mark.parametrize("section", [".eh_frame", ".debug_frame"])
def test_a_damaged_entry_does_not_cost_the_others(tmp_path, section):
    path = x86_recording(tmp_path, section)
    data = frame_section(section, X86_64[0], {TEXT + 0x300: b"", **X86_64[1]})[section]
    owner = 8 + struct.unpack_from("<I", data)[0]  # of the first function's entry
    data = data[:owner] + b"\1\2\3\4" + data[owner + 4 :] + b"\xff" * 9
    put(tmp_path / "app", elf_file(SYMBOLS, more={section: data}))
    assert names(path) == [WHOLE]


@pytest.mark.parametrize("section", [".eh_frame", ".debug_frame"])
def test_arm64_with_signed_return_addresses(tmp_path, section):
    made = elf_file(SYMBOLS, machine=183, more=frame_section(section, *ARM64))
    writer = sampler(put(tmp_path / "app", made), fields=COPIES, registers=(1 << 33) - 1)
    writer.features[6] = writer.text("aarch64")
    registers = [*[0] * 30, BASE + MIDDLE + 0x20, SP, BASE + LEAF + 8]
    copied(writer, registers, [0, 0x3A << 48 | BASE + START + 0x20])
    assert names(writer.save(tmp_path / "perf.data")) == [WHOLE]


@pytest.mark.parametrize(
    ("ip", "link", "callers", "found"),
    [
        (LEAF + 8, 0x3A << 48 | MIDDLE + 0x20, [START + 0x20], WHOLE),
        (LEAF + 8, MIDDLE + 0x20, [MIDDLE + 0x20, START + 0x20], WHOLE),
        (MIDDLE + 0x30, MIDDLE + 0x20, [START + 0x20], WHOLE[1:]),
    ],
    ids=["no-frame", "in-the-chain-already", "left-by-a-call-that-returned"],
)
def test_the_link_register_gives_an_arm64_leafs_caller(tmp_path, ip, link, callers, found):
    made = elf_file(SYMBOLS, machine=183, more=frame_section(".eh_frame", *ARM64))
    program = put(tmp_path / "app", made)
    writer = sampler(program, fields=abi.PERF_SAMPLE_REGS_USER, registers=1 << 30)
    writer.features[6] = writer.text("aarch64")
    chain = [USER, *(BASE + offset for offset in (ip, *callers))]
    writer.sample(0, 1, PID, ip=BASE + ip, chain=chain, rest=writer.pack("2Q", 2, BASE + link))
    path = writer.save(tmp_path / "perf.data")
    assert names(path) == [found]
    assert run("pack", path).status == 0
    program.unlink()
    assert names(path) == [found]


@pytest.mark.parametrize(("words", "found"), [(4, 2), (0, 1)])
def test_a_short_copy_is_marked(tmp_path, words, found):
    assert names(x86_recording(tmp_path, words=words)) == [[*WHOLE[:found], "[truncated]"]]


def test_a_missing_program_is_marked(tmp_path):
    path = x86_recording(tmp_path)
    (tmp_path / "app").unlink()
    assert names(path) == [[f"{LEAF + 8:#018x}", "[truncated]"]]


def test_a_pack_unwinds_without_the_program(tmp_path):
    path = x86_recording(tmp_path)
    assert run("pack", path).status == 0
    (tmp_path / "app").unlink()
    assert names(path) == [WHOLE]


def test_copies_that_hold_the_same_calls_share_one_walk(tmp_path):
    program = put(tmp_path / "app", elf_file(SYMBOLS, more=frame_section(".eh_frame", *X86_64)))
    writer = sampler(program, fields=COPIES, registers=0b111 << 6)
    through_middle = [BASE + MIDDLE + 0x20, 1, 2, 3, BASE + START + 0x20]
    for n in range(20):
        stack = through_middle if n % 2 else [BASE + START + 0x20, 1, 2, 3, 4]
        copied(writer, [n, SP + 64 * n, BASE + LEAF + 8], [stack[0], n, *stack[2:]], 1000 + n)
    path = writer.save(tmp_path / "perf.data")
    assert names(path) == [["leaf", "start"], WHOLE] * 10
    snapshot = load(str(path), LoadOptions())
    samples = Samples.concat([segment.samples for segment in snapshot.segments])
    samples = samples[samples.event >= 0]
    views = located(snapshot, samples.tid, samples.time).view
    walks = make_symbolizer(str(path)).identify(snapshot, views, samples.stack).tolist()
    assert walks == walks[:2] * 10 and walks[0] != walks[1]


def test_code_without_tables_is_unwound_by_its_frame_pointer(tmp_path):
    tables = frame_section(".eh_frame", X86_64[0], {START: X86_64[1][START]})
    program = put(tmp_path / "app", elf_file(SYMBOLS, more=tables))
    writer = sampler(program, fields=COPIES, registers=0b111 << 6)
    copied(
        writer, [SP + 8, SP, BASE + LEAF + 8], [7, SP + 24, BASE + MIDDLE + 9, 0, BASE + START + 9]
    )
    assert names(writer.save(tmp_path / "perf.data")) == [WHOLE]


def test_old_copies_are_forgotten_unless_they_are_in_use(tmp_path, monkeypatch):
    use_small_batches(monkeypatch, 16)
    program = put(tmp_path / "app", elf_file(SYMBOLS, more=frame_section(".eh_frame", *X86_64)))
    writer = sampler(program, fields=COPIES, registers=0b111 << 6)
    stacks = [BASE + START + 0x20], [BASE + MIDDLE + 0x20, 1, 2, 3, BASE + START + 0x20]
    for n in range(8000):
        copied(writer, [0, SP, BASE + LEAF + 8], stacks[n % 2], (1 + n) * MS)
        writer.round()
    path = writer.save(tmp_path / "perf.data")
    snapshot = load(str(path), LoadOptions(window=100 * MS, chunk_bytes=4099))
    assert 100 <= snapshot.stacks.copy_count < 3000
    assert snapshot.stacks.split(np.array([FIRST_COPY]))[1].tolist() == [-1]
    found = [[frame.name for frame in stack] for stack in frames_in(snapshot, make_symbolizer("-"))]
    assert len(found) >= 100 and found[::-1] == ([WHOLE, ["leaf", "start"]] * 4000)[: len(found)]


def test_deferred_chains(tmp_path):
    writer = sampler(put(tmp_path / "app", elf_file(SYMBOLS)), flags=(38,))
    inside = 0xFFFF_FFFF_8100_0000
    for time, cookie in ((1000, 7), (1001, 7), (1003, 8)):
        writer.sample(0, time, PID, ip=inside, chain=(KERNEL, inside, DEFERRED, cookie), misc=1)
    # A call that ends a function returns to the start of the next.
    chain = writer.pack("4Q", 7, 2, BASE + LEAF, BASE + START)
    writer.side(abi.PERF_RECORD_CALLCHAIN_DEFERRED, chain, 1004, PID)
    assert names(writer.save(tmp_path / "perf.data")) == [["leaf", "middle"]] * 2 + [[]]


PROGRAM = """
#include <signal.h>
#include <stdlib.h>
volatile long sink;
__attribute__((noipa)) void spin(void) { for (int i = 0; i < 20000000; i++) sink += i; }
__attribute__((noipa)) void handler(int number) { spin(); sink = number; }
__attribute__((noipa)) void outer(int n) { volatile char room[n]; room[0] = raise(SIGUSR1); }
int main(int n, char **v) { signal(SIGUSR1, handler); outer(n * 64); return 0; }
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="perf's own unwinding varies elsewhere")
@pytest.mark.parametrize("flags", [(), ("-g", "-fno-asynchronous-unwind-tables")])
def test_a_real_recording_through_a_signal_handler(tmp_path, flags):
    program = build(tmp_path, PROGRAM, "-fomit-frame-pointer", *flags)
    path = record(tmp_path, "-F", "2000", "-m", "4M", "--call-graph", "dwarf", program)
    stacks = list(user_frames(path))
    spinning = [n for n, stack in enumerate(stacks) if stack[0].name == "spin"]
    assert spinning
    own = ["spin", "handler", "outer", "main", "_start"]
    for number in spinning:
        assert [frame.name for frame in stacks[number] if frame.name in own] == own
        assert stacks[number][-1].name == "_start"
    if not flags:  # not every build of perf reads .debug_frame
        theirs = list(perf_frames(path))
        assert all([frame.offset for frame in stacks[n]] == theirs[n] for n in spinning)
