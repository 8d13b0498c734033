"""The reader of unwinding tables, against pyelftools."""

import random
import re
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE, RegisterRule
from elftools.elf.elffile import ELFFile

from perf_parsers.elf.cfi import FrameTable
from perf_parsers.elf.frame_entries import Common, Entry
from perf_parsers.elf.frame_program import rules_of
from perf_parsers.errors import FormatError
from perf_tui.symbols.binary import open_elf

COMMON = Common(4, -8, 30, "zR", 0, b"\x0c\x1f\x00\x93\x01")  # the frame is at sp, x19 below it


def rules(instructions):
    return {at: rule() for at, rule in rules_of(Entry(COMMON, 0, 1 << 20, instructions), "<")}


def test_the_c_librarys_rules_equal_those_of_pyelftools():
    path = Path(re.search(r"/\S*/libc[.-]\S*", Path("/proc/self/maps").read_text())[0])
    ours, compared = FrameTable(open_elf(path), ".eh_frame"), 0
    with path.open("rb") as file:
        every = ELFFile(file).get_dwarf_info(follow_links=False).EH_CFI_entries()
    functions = [entry for entry in every if isinstance(entry, FDE)]
    for entry in random.Random(1).sample(functions, 400):
        entry.instructions = [each for each in entry.instructions if each.opcode != 0x2E]
        end = entry["initial_location"] + entry["address_range"]
        for row in {
            row["pc"]: row for row in entry.get_decoded().table if row["pc"] < end
        }.values():
            rule, frame = ours.rule_at(row["pc"]), row["cfa"]
            places = {number: each for number, each in row.items() if isinstance(number, int)}
            saved = {n: each.arg for n, each in places.items() if each.type == RegisterRule.OFFSET}
            assert (rule.frame_register, rule.frame_offset) == (frame.reg or 0, frame.offset or 0)
            assert (dict(rule.saved), bool(rule.frame_program)) == (saved, bool(frame.expr))
            compared += 1
    assert compared > 1000


def test_a_state_is_remembered_with_its_frame():
    found = rules(b"\x0e\x20\x9e\x03" + b"\x41\x0a\x0e\x00\xde" + b"\x03\x00\x01\x0b")
    assert {at: (rule.frame_offset, rule.saved) for at, rule in found.items()} == {
        0: (32, ((19, -8), (30, -24))),
        4: (0, ((19, -8),)),
        1028: (32, ((19, -8), (30, -24))),
    }


@pytest.mark.parametrize(
    ("instructions", "saved", "computed"),
    [
        (b"\x93\x05\xd3", {19: -8}, {}),  # restored to what the common entry says
        (b"\x08\x13", {}, {}),
        (b"\x11\x13\x7e", {19: 16}, {}),
        (b"\x09\x13\x02", {}, {19: (("register", 2, 0),)}),
        (b"\x15\x13\x7f", {}, {19: (("constant", 8), ("plus",))}),
        (b"\x10\x13\x02\x77\x78", {}, {19: (("register", 7, -8), ("deref",))}),
        (b"\x16\x13\x04\x09\xff\x33\x24", {}, {19: (("constant", -1), ("constant", 3), ("shl",))}),
        (b"\x16\x13\x03\x2f\x06\x06", {}, {19: (("unknown",),)}),  # a jump, and its operand
    ],
)
def test_where_a_register_is(instructions, saved, computed):
    rule = rules(instructions)[0]
    assert (dict(rule.saved), dict(rule.computed)) == (saved, computed)


@pytest.mark.parametrize("instructions", [b"\x0b\x00", b"\x0e", b"\x3f\x00", b"\x0a" * 100])
def test_what_cannot_be_followed_gives_no_rule(instructions):
    with pytest.raises(FormatError):
        rules(instructions)
