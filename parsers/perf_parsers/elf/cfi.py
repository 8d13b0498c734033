"""Call frame information: how to find a function's caller from one of its addresses."""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from elftools.dwarf.callframe import FDE, CallFrameInfo, RegisterRule
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.structs import DWARFStructs

from perf_parsers.columns import Column
from perf_parsers.elf.file import X86_64, Elf, reading_elf
from perf_parsers.elf.rules import MOST_STEPS, Program, Rule
from perf_parsers.errors import FormatError

_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the only encoding of .eh_frame_hdr that linkers write
_ENTRIES_SAMPLED = 48
_CIE_ID = 0xFFFFFFFF
_GNU_ARGS_SIZE = 0x2E  # only for exceptions; pyelftools parses it, but will not decode it


class FrameTable:
    """The `.eh_frame` or `.debug_frame` of one file. Entries are parsed when first needed."""

    def __init__(self, elf: Elf, section: str) -> None:
        data, is_eh = elf.data(section), section == ".eh_frame"
        self._elf, self._debug_frame = elf, b"" if is_eh else data
        self._address = elf.address_of(section) if is_eh else 0
        self._index_data = elf.data(".eh_frame_hdr") if is_eh else b""
        self._structs = DWARFStructs(elf.order == "<", 32, elf.word_size)
        self._info = CallFrameInfo(io.BytesIO(data), len(data), self._address, self._structs, is_eh)
        self._rows: dict[int, tuple[Any, list[dict[Any, Any]]]] = {}
        self._rules: dict[int, Rule] = {}  # by the id of a row

    def rule_at(self, address: int) -> Rule | None:
        with reading_elf():
            starts, offsets = self._index
            place = int(starts.searchsorted(np.int64(address), "right")) - 1
            if place < 0:
                return None
            entry, rows = self._entry_at(int(offsets[place]))
            if not 0 <= address - entry["initial_location"] < entry["address_range"]:
                return None
            row = rows[bisect_right(rows, address, key=lambda row: row["pc"]) - 1]
            if id(row) not in self._rules:
                self._rules[id(row)] = self._rule(entry, row)
            return self._rules[id(row)]

    def share_with_frame_record(self, frame_pointer: int) -> float:
        """Of some functions that use the stack, those that save this register beside their return
        address, as code with frame pointers does."""
        kept = []
        with reading_elf():
            offsets = self._index[1]
            for offset in offsets[:: len(offsets) // _ENTRIES_SAMPLED + 1].tolist():
                entry, rows = self._entry_at(offset)
                rules = (self._rule(entry, row) for row in rows)
                rule = max(rules, key=lambda rule: len(rule.saved))
                if len(saved := dict(rule.saved)) > 1 and rule.return_register in saved:
                    kept.append(saved.get(frame_pointer) == saved[rule.return_register] - 8)
                    # x86 code saves it there too when it is merely the first register pushed.
                    kept[-1] &= self._elf.machine != X86_64 or rule.frame_register == frame_pointer
        return sum(kept) / max(len(kept), 1)

    def _entry_at(self, offset: int) -> tuple[Any, list[dict[Any, Any]]]:
        if offset not in self._rows:
            # Private, but the public call parses every entry, which takes seconds.
            parsed: Any = self._info._parse_entry_at(offset)
            parsed.instructions = [i for i in parsed.instructions if i.opcode != _GNU_ARGS_SIZE]
            self._rows[offset] = parsed, parsed.get_decoded().table
        return self._rows[offset]

    @cached_property
    def _index(self) -> tuple[Column, Column]:
        """Each entry's first address, ascending, and its offset in the section."""
        data, order = self._index_data, self._elf.order
        if data.startswith(_SORTED_TABLE):
            count = min(struct.unpack_from(order + "I", data, 8)[0], (len(data) - 12) // 8)
            table = np.frombuffer(data, order + "i4", count * 2, 12).astype(np.int64)
            table += self._elf.address_of(".eh_frame_hdr")
            return table[::2].copy(), table[1::2] - self._address
        pairs = sorted(self._debug_entries() if self._debug_frame else self._parsed_entries())
        starts, offsets = np.array(pairs, np.int64).reshape(-1, 2).T
        return starts.copy(), offsets

    def _parsed_entries(self) -> Iterator[tuple[int, int]]:
        entries = (entry for entry in self._info.get_entries() if isinstance(entry, FDE))
        return ((entry["initial_location"], entry.offset) for entry in entries)

    def _debug_entries(self) -> Iterator[tuple[int, int]]:
        """`.debug_frame` has no index, but its addresses are plain enough to read in passing."""
        head = struct.Struct(self._elf.order + ("IIq" if self._elf.word_size == 8 else "III"))
        offset = 0
        while offset + head.size <= len(self._debug_frame):
            length, owner, start = head.unpack_from(self._debug_frame, offset)
            if length and owner != _CIE_ID and start > 0:  # the linker zeroes what it discards
                yield start, offset
            offset += 4 + length

    def _rule(self, entry: Any, row: dict[Any, Any]) -> Rule:
        saved, computed = [], []
        return_register = entry.cie["return_address_register"]
        for register, rule in row.items():
            if not isinstance(register, int):
                continue
            if rule.type == RegisterRule.OFFSET:
                saved.append((register, rule.arg))
            elif rule.type == RegisterRule.EXPRESSION:
                computed.append((register, (*self._program(rule.arg), ("deref",))))
            elif rule.type == RegisterRule.VAL_EXPRESSION:
                computed.append((register, self._program(rule.arg)))
            elif rule.type == RegisterRule.VAL_OFFSET:
                computed.append((register, (("constant", rule.arg), ("plus",))))
            elif rule.type == RegisterRule.REGISTER:
                computed.append((register, (("register", rule.arg, 0),)))
            elif rule.type == RegisterRule.UNDEFINED and register == return_register:
                return_register = -1
        frame = row["cfa"]
        return Rule(
            frame_register=frame.reg or 0,
            frame_offset=frame.offset or 0,
            frame_program=self._program(frame.expr or []),
            saved=tuple(saved),
            computed=tuple(computed),
            return_register=return_register,
            is_signal_frame=b"S" in entry.cie["augmentation"],
        )

    def _program(self, expression: list[int]) -> Program:
        steps: list[tuple[Any, ...]] = []
        for step in DWARFExprParser(self._structs).parse_expr(expression) if expression else ():
            name = step.op_name.removeprefix("DW_OP_")
            if name.startswith("breg") and name != "bregx":
                steps.append(("register", int(name[4:]), step.args[0]))
            elif name.startswith("lit"):
                steps.append(("constant", int(name[3:])))
            elif name.startswith("const") and name != "const_type":
                steps.append(("constant", step.args[0]))
            elif name == "plus_uconst":
                steps += [("constant", step.args[0]), ("plus",)]
            else:
                steps.append((name,))
        if len(steps) > MOST_STEPS:
            raise FormatError("an unwinding expression is too long")
        return tuple(steps)
