"""Unwinding rules as numbers, which the compiled walk can read."""

from perf_parsers.elf.rules import Op, Program, Rule
from perf_parsers.native import ALL_BITS, zeros
from perf_parsers.native.rows import Rows

REGISTERS = 128  # no machine that we unwind keeps a frame in a higher one
_OPS = {name.lower(): getattr(Op, name) for name in dir(Op) if name.isupper()}


def _register(number: int) -> int:
    """The spare one for those that cannot be known."""
    return number if 0 <= number < REGISTERS else REGISTERS


class Steps(Rows):
    """Programs, each ended by END. They also list the registers that a frame has saved."""

    def __init__(self) -> None:
        super().__init__()
        self.op = zeros("q")
        self.number = zeros("q")  # of a register
        self.operand = zeros("Q")

    def add_step(self, op: int, register: int = 0, operand: int = 0) -> None:
        row = self.add()
        self.op[row], self.number[row] = op, _register(register)
        self.operand[row] = operand & ALL_BITS

    def add_program(self, program: Program) -> None:
        for name, *arguments in program:
            op = _OPS.get(name, Op.UNKNOWN)
            if op == Op.REGISTER and len(arguments) == 2:
                self.add_step(op, *arguments)
            elif op == Op.CONSTANT and len(arguments) == 1:
                self.add_step(op, 0, *arguments)
            else:
                self.add_step(Op.UNKNOWN if op in (Op.REGISTER, Op.CONSTANT, Op.END) else op)


class RuleTable(Rows):
    def __init__(self) -> None:
        super().__init__()
        self.steps = Steps()
        self.frame_program = zeros("q")  # places in `steps`
        self.computed_programs = zeros("q")
        self.computed_count = zeros("q")
        self.saved = zeros("q")
        self.saved_count = zeros("q")
        self.return_register = zeros("q")  # -1 in the outermost frame
        self.is_signal_frame = zeros("q")
        self._numbers: dict[Rule, int] = {}

    def number(self, rule: Rule) -> int:
        if rule not in self._numbers:
            self._numbers[rule] = self._add_rule(rule)
        return self._numbers[rule]

    def _add_rule(self, rule: Rule) -> int:
        row, steps = self.add(), self.steps
        self.frame_program[row] = steps.count
        steps.add_program(
            rule.frame_program or (("register", rule.frame_register, rule.frame_offset),)
        )
        steps.add_step(Op.END)
        self.computed_programs[row], self.computed_count[row] = steps.count, len(rule.computed)
        for register, program in rule.computed:
            steps.add_program(program)
            steps.add_step(Op.END, register)
        self.saved[row], self.saved_count[row] = steps.count, len(rule.saved)
        for register, offset in rule.saved:
            steps.add_step(Op.END, register, offset)
        self.return_register[row] = (
            -1 if rule.return_register < 0 else _register(rule.return_register)
        )
        self.is_signal_frame[row] = bool(rule.is_signal_frame)
        return row
