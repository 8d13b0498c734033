"""Runs an entry's instructions, which give the rule for each stretch of its function."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from perf_parsers.cursor import Cursor
from perf_parsers.elf.frame_entries import Entry
from perf_parsers.elf.rules import MOST_STEPS, Program, Rule
from perf_parsers.errors import FormatError

DW_CFA_advance_loc, DW_CFA_offset, DW_CFA_restore = 0x40, 0x80, 0xC0  # their operand is below them
DW_CFA_nop, DW_CFA_offset_extended, DW_CFA_restore_extended, DW_CFA_undefined = 0, 5, 6, 7
DW_CFA_same_value, DW_CFA_register, DW_CFA_remember_state, DW_CFA_restore_state = range(8, 12)
DW_CFA_def_cfa, DW_CFA_def_cfa_register, DW_CFA_def_cfa_offset = range(12, 15)
DW_CFA_def_cfa_expression, DW_CFA_expression, DW_CFA_offset_extended_sf = range(15, 18)
DW_CFA_def_cfa_sf, DW_CFA_def_cfa_offset_sf, DW_CFA_val_offset = range(18, 21)
DW_CFA_val_offset_sf, DW_CFA_val_expression = 21, 22
DW_CFA_AARCH64_negate_ra_state, DW_CFA_GNU_args_size = 0x2D, 0x2E
_ADVANCES = {2: "B", 3: "H", 4: "I"}  # DW_CFA_advance_loc1, 2 and 4

DW_OP_constu, DW_OP_consts, DW_OP_plus_uconst, DW_OP_lit0, DW_OP_breg0 = 16, 17, 0x23, 0x30, 0x70
_CONSTANTS = dict(enumerate("BbHhIiQq", 8))  # DW_OP_const1u to DW_OP_const8s
_OPERATIONS = {0x06: "deref", 0x13: "drop", 0x1A: "and", 0x1C: "minus"}
_OPERATIONS |= {0x1E: "mul", 0x22: "plus", 0x24: "shl", 0x2A: "ge"}
_MOST_STATES = 64

# Where the caller's value of a register is: at an offset from the frame's address, or what a
# program gives. None if it is lost.
_Place = int | Program | None
LazyRule = Callable[[], Rule]  # few of a function's rules are ever needed


class _Row:
    def __init__(self, entry: Entry, order: str) -> None:
        self._common, self._order = entry.common, order
        self._frame: tuple[int, int, Program] = 0, 0, ()  # as in a `Rule`
        self._places: dict[int, _Place] = {}
        self._initial: dict[int, _Place] = {}
        self._remembered: list[tuple[tuple[int, int, Program], dict[int, _Place]]] = []
        code = self.cursor(entry.common.instructions)
        while code.remaining:
            self.follow(code)
        self._initial = dict(self._places)

    def cursor(self, instructions: bytes) -> Cursor:
        return Cursor(instructions, self._order, "an unwinding instruction")

    def rule(self) -> LazyRule:
        return partial(self._rule, self._frame, dict(self._places))

    def _rule(self, frame: tuple[int, int, Program], places: dict[int, _Place]) -> Rule:
        link = self._common.return_register
        return Rule(
            *frame,
            saved=tuple((number, at) for number, at in places.items() if isinstance(at, int)),
            computed=tuple((number, at) for number, at in places.items() if isinstance(at, tuple)),
            return_register=-1 if places.get(link, 0) is None else link,
            is_signal_frame="S" in self._common.augmentation,
        )

    def follow(self, code: Cursor) -> int:
        """One instruction. Returns by how many bytes it moves on in the function."""
        opcode = code.byte()
        kind, operand = opcode & 0xC0, opcode & 0x3F
        if kind == DW_CFA_advance_loc or opcode in _ADVANCES:
            steps: int = operand if kind else code.unpack(_ADVANCES[opcode])[0]
            return steps * self._common.code_step
        if kind == DW_CFA_offset:
            self._places[operand] = code.varint() * self._common.data_step
        elif kind == DW_CFA_restore or opcode == DW_CFA_restore_extended:
            self._restore(operand if kind else code.varint())
        elif frame := self._new_frame(opcode, code):
            self._frame = frame
        elif opcode == DW_CFA_remember_state and len(self._remembered) < _MOST_STATES:
            self._remembered.append((self._frame, dict(self._places)))
        elif opcode == DW_CFA_restore_state and self._remembered:
            self._frame, self._places = self._remembered.pop()
        elif opcode == DW_CFA_same_value:
            self._places.pop(code.varint(), None)
        elif opcode == DW_CFA_GNU_args_size:  # only for exceptions
            code.varint()
        elif opcode not in (DW_CFA_nop, DW_CFA_AARCH64_negate_ra_state):
            register = code.varint()
            self._places[register] = self._new_place(opcode, code)
        return 0

    def _restore(self, register: int) -> None:
        if register in self._initial:
            self._places[register] = self._initial[register]
        else:
            self._places.pop(register, None)

    def _new_frame(self, opcode: int, code: Cursor) -> tuple[int, int, Program] | None:
        register, offset, _ = self._frame
        if opcode == DW_CFA_def_cfa_offset:
            return register, code.varint(), ()
        if opcode == DW_CFA_def_cfa_offset_sf:
            return register, code.signed_varint() * self._common.data_step, ()
        if opcode == DW_CFA_def_cfa_register:
            return code.varint(), offset, ()
        if opcode == DW_CFA_def_cfa:
            return code.varint(), code.varint(), ()
        if opcode == DW_CFA_def_cfa_sf:
            return code.varint(), code.signed_varint() * self._common.data_step, ()
        return (0, 0, self._program(code)) if opcode == DW_CFA_def_cfa_expression else None

    def _new_place(self, opcode: int, code: Cursor) -> _Place:
        is_signed = opcode in (DW_CFA_offset_extended_sf, DW_CFA_val_offset_sf)
        if is_signed or opcode in (DW_CFA_offset_extended, DW_CFA_val_offset):
            offset = (code.signed_varint() if is_signed else code.varint()) * self._common.data_step
            is_value = opcode in (DW_CFA_val_offset, DW_CFA_val_offset_sf)
            return (("constant", offset), ("plus",)) if is_value else offset
        if opcode == DW_CFA_expression:
            return (*self._program(code), ("deref",))
        if opcode == DW_CFA_val_expression:
            return self._program(code)
        if opcode == DW_CFA_register:
            return (("register", code.varint(), 0),)
        if opcode == DW_CFA_undefined:
            return None
        raise FormatError(f"the unwinding instruction {opcode:#x} cannot be followed")

    def _program(self, code: Cursor) -> Program:
        program = tuple(_steps(self.cursor(code.take(code.varint()))))
        if len(program) > MOST_STEPS:
            raise FormatError("an unwinding expression is too long")
        return program


def rules_of(entry: Entry, order: str) -> Iterator[tuple[int, LazyRule]]:
    """Each with the address from which it holds."""
    row, address = _Row(entry, order), entry.start
    code = row.cursor(entry.instructions)
    while code.remaining:
        if advance := row.follow(code):
            yield address, row.rule()
            address += advance
    yield address, row.rule()


def _steps(code: Cursor) -> Iterator[tuple[Any, ...]]:
    while code.remaining:
        opcode = code.byte()
        if opcode in _OPERATIONS:
            yield (_OPERATIONS[opcode],)
        elif 0 <= opcode - DW_OP_breg0 < 32:
            yield "register", opcode - DW_OP_breg0, code.signed_varint()
        elif 0 <= opcode - DW_OP_lit0 < 32:
            yield "constant", opcode - DW_OP_lit0
        elif opcode in _CONSTANTS:
            yield "constant", code.unpack(_CONSTANTS[opcode])[0]
        elif opcode in (DW_OP_constu, DW_OP_consts):
            yield "constant", code.varint() if opcode == DW_OP_constu else code.signed_varint()
        elif opcode == DW_OP_plus_uconst:
            yield from (("constant", code.varint()), ("plus",))
        else:  # a walk that needs this one stops
            yield ("unknown",)
            return
