"""Walks the copies of the user stack in `--call-graph dwarf` samples, a frame at a time."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from perf_parsers.elf.rule_table import REGISTERS, RuleTable
from perf_parsers.elf.rules import MOST_STEPS, Architecture, Op, Rule
from perf_parsers.model.events import Mode
from perf_parsers.model.stack_table import StackTable
from perf_parsers.native import ALL_BITS, HASH_FACTOR, zeros
from perf_parsers.native.hash_table import HashTable
from perf_parsers.native.rows import Numbers, Rows

if TYPE_CHECKING:
    import cython

    from perf_parsers.model.details import StackCopies
else:
    from perf_parsers.native import uncompiled as cython

_MOST_FRAMES = 512
_UNMAPPED = -3

# For an address in a view: the start and end of its map, the number of the binary, and what to
# take off an address to get an offset in that.
FindMap = Callable[[int, int], tuple[int, int, int, int] | None]
FindRule = Callable[[int, int], Rule | None]  # for an offset in a binary


class KnownMaps(Rows):
    def __init__(self) -> None:
        super().__init__()
        self.start = zeros("Q")
        self.end = zeros("Q")
        self.binary = zeros("q")
        self.bias = zeros("Q")
        self.previous = zeros("q")  # the one of the same view that was found before it, or -1


class Walker:
    """It asks for each map and each rule once. Equal walks get one number in `walks`."""

    def __init__(
        self, machine: Architecture, walks: StackTable, find_map: FindMap, find_rule: FindRule
    ) -> None:
        self._machine, self._walks = machine, walks
        self._find_map, self._find_rule = find_map, find_rule
        self._sp, self._pc = machine.stack_pointer, machine.program_counter
        self._address_mask = machine.address_mask
        self._views, self._last_maps, self._maps = HashTable(), Numbers(), KnownMaps()
        self._places, self._rule_of_place, self._rules = HashTable(), Numbers(), RuleTable()
        self._registers = zeros("Q", REGISTERS + 1)  # by DWARF's numbers
        self._is_known = zeros("b", REGISTERS + 1)
        self._computed = zeros("Q", REGISTERS + 1)
        self._operands = zeros("Q", MOST_STEPS + 1)
        self._frames = zeros("Q", _MOST_FRAMES)
        self._depth = self._value = self._step = 0
        self.drops_unmapped = False  # a last frame that is no code, and so is a word of data
        self._base = self._at = self._size = (
            0  # the copy: its address, and where it lies in `_data`
        )

    def walk_all(self, copies: "StackCopies", views: memoryview, found: memoryview) -> None:
        """Fills in the number of each one's walk. An unfinished one ends in a TRUNCATED frame."""
        bits = [bit for bit in range(64) if copies.register_mask >> bit & 1]
        numbers = Numbers.of([self._machine.dwarf_numbers.get(bit, REGISTERS) for bit in bits])
        self._data, self._is_big_endian = copies.data.data, copies.is_big_endian
        registers, starts, sizes = (
            copies.registers.ravel().data,
            copies.starts.data,
            copies.sizes.data,
        )
        has_registers = copies.has_registers.view("b").data
        is_in_user_code = copies.is_in_user_code.view("b").data
        with cython.nogil:
            for row in range(len(found)):
                for number in range(REGISTERS):
                    self._is_known[number] = False
                for place in range(numbers.count if has_registers[row] else 0):
                    self._set(numbers.values[place], registers[row * numbers.count + place])
                self._at, self._size, self._depth = starts[row], sizes[row], 0
                is_whole = self._walk(views[row])
                found[row] = self._intern(is_in_user_code[row], is_whole)

    def _intern(self, first: int, is_whole: bool) -> int:
        hashed = HASH_FACTOR if is_whole else ALL_BITS
        for depth in range(first, self._depth):
            hashed = (hashed ^ self._frames[depth]) * HASH_FACTOR & ALL_BITS
            hashed ^= hashed >> 29
        number = self._walks.intern(hashed)
        if self._walks.is_new:
            for depth in range(first, self._depth):
                self._walks.add_frame(self._frames[depth], Mode.USER)
            if not is_whole:
                self._walks.add_frame(0, Mode.TRUNCATED)
        return number

    def _walk(self, view: int) -> bool:
        """Lists an address inside each frame's current instruction. True if it reached the top."""
        if not self._is_known[self._sp] or not self._is_known[self._pc]:
            return False
        self._base = top = self._registers[self._sp]
        self._frames[0] = address = self._registers[self._pc]
        self._depth = 1
        while self._depth < _MOST_FRAMES:
            rule = self._rule_at(view, address)
            if rule < 0:
                if rule == _UNMAPPED and self.drops_unmapped and self._depth > 1:
                    self._depth -= 1
                return False
            link = self._rules.return_register[rule]
            if link < 0:
                return True
            if not self._evaluate(self._rules.frame_program[rule], 0):
                return False
            frame = self._value
            if not self._restore(rule, frame) or not self._is_known[link]:
                return False
            returns_to = self._registers[link] & self._address_mask
            if not returns_to:
                return True
            is_signal = self._rules.is_signal_frame[rule]
            # Only a signal handler can run on another stack, which may lie above its caller's.
            if frame <= top and not is_signal and (frame < top or returns_to - 1 == address):
                return False
            top, address = frame, returns_to if is_signal else returns_to - 1
            self._set(self._sp, frame)
            self._set(self._pc, returns_to)
            self._frames[self._depth] = address
            self._depth += 1
        return False

    def _restore(self, rule: int, frame: int) -> bool:
        """Gives the registers the values that the caller had."""
        first = self._step = self._rules.computed_programs[rule]
        for _ in range(self._rules.computed_count[rule]):
            if not self._evaluate(self._step, frame):
                return False
            self._computed[self._rules.steps.number[self._step - 1]] = self._value
        for step in range(first, self._rules.saved[rule]):  # only now, as each reads the old ones
            if self._rules.steps.op[step] == Op.END:
                number = self._rules.steps.number[step]
                self._set(number, self._computed[number])
        first = self._rules.saved[rule]
        for step in range(first, first + self._rules.saved_count[rule]):
            place, number = (
                frame + self._rules.steps.operand[step] & ALL_BITS,
                self._rules.steps.number[step],
            )
            if self._read(place):
                self._set(number, self._value)
            elif place >= self._base:  # else it has been restored already
                self._is_known[number] = False
        return True

    def _evaluate(self, step: int, frame: int) -> bool:
        """Into `_value`. False for what the sample does not hold, or an operation that we lack."""
        self._operands[0], count = frame, 1
        while self._rules.steps.op[step] != Op.END:
            op, operand = self._rules.steps.op[step], self._rules.steps.operand[step]
            if op == Op.REGISTER:
                if not self._is_known[self._rules.steps.number[step]]:
                    return False
                operand = operand + self._registers[self._rules.steps.number[step]] & ALL_BITS
            if op in (Op.REGISTER, Op.CONSTANT) and count <= MOST_STEPS:
                self._operands[count] = operand
                count += 1
            elif op == Op.DEREF and count and self._read(self._operands[count - 1]):
                self._operands[count - 1] = self._value
            elif op == Op.DROP and count:
                count -= 1
            elif count > 1 and self._combine(
                op, self._operands[count - 2], self._operands[count - 1]
            ):
                count -= 1
                self._operands[count - 1] = self._value
            else:
                return False
            step += 1
        self._step, self._value = step + 1, self._operands[max(count - 1, 0)]
        return count > 0

    def _combine(self, op: int, left: int, right: int) -> bool:
        if op == Op.PLUS:
            self._value = left + right & ALL_BITS
        elif op == Op.MINUS:
            self._value = left - right & ALL_BITS
        elif op == Op.MUL:
            self._value = left * right & ALL_BITS
        elif op == Op.AND:
            self._value = left & right
        elif op == Op.SHL:
            self._value = left << right & ALL_BITS if right < 64 else 0
        elif op == Op.GE:
            self._value = 1 if left >= right else 0
        else:
            return False
        return True

    def _set(self, number: int, value: int) -> None:
        self._registers[number], self._is_known[number] = value, number < REGISTERS

    def _read(self, address: int) -> bool:
        """Into `_value`, if the copy has that word."""
        if self._size < 8 or not self._base <= address or address - self._base > self._size - 8:
            return False
        at, self._value = self._at + (address - self._base), 0
        for place in range(8):
            self._value = (
                self._value << 8 | self._data[at + (place if self._is_big_endian else 7 - place)]
            )
        return True

    def _rule_at(self, view: int, address: int) -> int:
        """Negative if there is none."""
        known = self._views.number(view & ALL_BITS)
        if known == self._last_maps.count:
            self._last_maps.append(-1)
        row = self._last_maps.values[known]
        while row >= 0 and not self._maps.start[row] <= address < self._maps.end[row]:
            row = self._maps.previous[row]
        if row < 0:
            row = self._ask_for_map(view, known, address)
        if row < 0:
            return _UNMAPPED
        binary, offset = self._maps.binary[row], address - self._maps.bias[row] & ALL_BITS
        place = self._places.number(offset + binary * HASH_FACTOR & ALL_BITS)
        if place == self._rule_of_place.count:
            self._rule_of_place.append(self._ask_for_rule(binary, offset))
        return self._rule_of_place.values[place]

    def _ask_for_map(self, view: int, known: int, address: int) -> int:
        found = self._find_map(view, address)
        if found is None:
            return -1
        row, maps = self._maps.add(), self._maps
        maps.start[row], maps.end[row], maps.binary[row], maps.bias[row] = found
        maps.previous[row], self._last_maps.values[known] = self._last_maps.values[known], row
        return row

    def _ask_for_rule(self, binary: int, offset: int) -> int:
        rule = self._find_rule(binary, offset)
        return self._rules.number(rule) if rule else -1


def empty_walk(walks: StackTable) -> int:
    """The number of the one that could not even begin."""
    number = walks.intern(ALL_BITS)
    if walks.is_new:
        walks.add_frame(0, Mode.TRUNCATED)
    return number
