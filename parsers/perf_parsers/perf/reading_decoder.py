"""Makes the readings that have been wished for."""

from perf_parsers.model.events import NO_STACK, ExtraRow, Kind
from perf_parsers.model.ordering import Reorderer
from perf_parsers.model.wishes import CALL_ARGUMENTS, Role
from perf_parsers.native import LOW_HALF
from perf_parsers.perf.abi import PERF_SAMPLE_REGS_ABI_64
from perf_parsers.perf.layout import Record
from perf_parsers.perf.plans import Form, Plans
from perf_parsers.perf.task_decoder import TaskDecoder

_LEAST_AMOUNT, _MOST_AMOUNT = -(1 << 31), (1 << 31) - 1
_MOST_LETTERS = 256


class ReadingDecoder:
    def __init__(self, record: Record, order: Reorderer, tasks: TaskDecoder, plans: Plans) -> None:
        self.plans = plans
        self.stack = NO_STACK  # of the sample that is read next
        self.is_late = False  # then its time is not its own, and it only spoils its span
        self._record = record
        self._order = order
        self._tasks = tasks
        self._payload = self._end = 0
        self._is_direct = False  # whether its 32-bit numbers can be read as they are, low first

    def decode(self, event: int, time: int, tid: int, cpu: int, payload: int, end: int) -> None:
        """Of a sample whose payload is whole, in a record that ends at `end`."""
        self._payload, self._end = payload, end
        self._is_direct = not (
            (payload | self._record.misalignment) & 3 or self._record.is_big_endian
        )
        first = self.plans.first_wish[event]
        for wish in range(first, first + self.plans.wish_count[event]):
            key = self._operand(3 * wish, 0)
            label, amount = self._operand(3 * wish + 1, key), self._operand(3 * wish + 2, key)
            amount = max(min(amount, _MOST_AMOUNT), _LEAST_AMOUNT)
            reading = self._add(time, self.plans.wishes.series[wish], tid, cpu, amount)
            reading.value, reading.label = key, label
            reading.role = Role.CANCEL if self.is_late else self.plans.wishes.role[wish]

    def decode_argument(self, time: int, place: int) -> None:
        """Of the switch-out that `record` is at: the register at this place among its own."""
        at = self._record.registers_at
        if (
            at + 16 + 8 * place <= self._record.end
            and self._record.word(at) & PERF_SAMPLE_REGS_ABI_64
        ):
            reading = self._add(time, CALL_ARGUMENTS, self._record.tid, self._record.cpu, 0)
            reading.value = self._record.word(at + 8 + 8 * place)
            reading.label, reading.role = 0, Role.POINT

    def _add(self, time: int, series: int, tid: int, cpu: int, amount: int) -> ExtraRow:
        row = self._order.add(time, Kind.READING, tid, amount)
        row.remark, row.cpu = series, cpu
        reading = self._order.extra()
        reading.stack = self.stack
        return reading

    def _operand(self, row: int, key: int) -> int:
        form = self.plans.operands.form[row]
        if form == Form.KEY:
            return key
        if form == Form.CONSTANT:
            return self.plans.operands.offset[row]
        at = self._payload + self.plans.operands.offset[row]
        if form == Form.LONG and self._is_direct:
            low, high = self._record.halves[at >> 2], self._record.halves[at + 4 >> 2]
            return high << 32 | low & LOW_HALF
        if form == Form.TEXT:
            return self._text(at, self.plans.operands.size[row], self.plans.operands.origin[row])
        size, is_signed = self.plans.operands.size[row], self.plans.operands.is_signed[row]
        return self._record.integer(at, size, is_signed > 0)

    def _text(self, at: int, size: int, origin: int) -> int:
        if origin >= 0:
            at, size = self._payload + origin + (self._record.half(at) & 0xFFFF), _MOST_LETTERS
        return self._tasks.name_at(min(at, self._end), max(min(size, self._end - at), 0))
