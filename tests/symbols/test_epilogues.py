"""Rules that are read from code must be those that its compiler would have written."""

import re
import struct

import pytest

from code_support import ADDRESS, TEXT, elf_file, tool
from perf_parsers.elf.cfi import FrameTable
from perf_parsers.elf.epilogues import Epilogues
from perf_parsers.elf.file import AARCH64, Elf


def test_after_the_calls_of_a_real_library():
    path = tool("gcc", "-print-file-name=libc.so.6").strip()
    listing = tool("objdump", "-d", "--no-show-raw-insn", path)
    returns = [int(n, 16) for n in re.findall(r"\t(?:call|bl)\s.*\n\s*(\w+):", listing)][::10]
    elf = Elf(open(path, "rb"))  # noqa: SIM115
    table, epilogues = FrameTable(elf, ".eh_frame"), Epilogues(elf)
    pairs = [(table.rule_at(each - 1), epilogues.rule_at(each - 1)) for each in returns]
    pairs = [(true, read) for true, read in pairs if true and read]
    right = sum(true[:2] == read[:2] and set(read.saved) <= set(true.saved) for true, read in pairs)
    assert len(pairs) > 0.8 * len(returns) and right > 0.95 * len(pairs)


@pytest.mark.parametrize(
    ("code", "offset", "saved"),
    [
        # bl; ldp x19, x20, [sp, #16]; ldp x29, x30, [sp], #48; ret
        (
            (0x94000001, 0xA94153F3, 0xA8C37BFD, 0xD65F03C0),
            48,
            {19: -32, 20: -24, 29: -48, 30: -40},
        ),
        # bl; cbz x0, +8; brk; ldr x30, [sp, #8]; add sp, sp, #32; ret
        ((0x94000001, 0xB4000040, 0xD4200000, 0xF94007FE, 0x910083FF, 0xD65F03C0), 32, {30: -24}),
    ],
)
def test_on_arm64(tmp_path, code, offset, saved):
    text = struct.pack(f"<{len(code)}I", *code).ljust(0x1000, b"\0")
    (path := tmp_path / "program").write_bytes(elf_file(machine=AARCH64, more={".text": text}))
    rule = Epilogues(Elf(path.open("rb"))).rule_at(ADDRESS + TEXT + 3)
    assert (rule.frame_register, rule.frame_offset, dict(rule.saved)) == (31, offset, saved)
