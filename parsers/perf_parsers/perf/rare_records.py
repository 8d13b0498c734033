"""Records that are few enough to take a Python step each."""

from perf_parsers.cursor import Cursor, text
from perf_parsers.errors import FormatError
from perf_parsers.model.events import AuxData, CgroupPath, Gap, Ksymbol, Mmap, Note
from perf_parsers.native import ALL_BITS
from perf_parsers.perf import abi
from perf_parsers.perf.decoder import RareRecords

_COLUMNS = (
    "serial",
    "start",
    "end",
    "is_timed",
    "last_switch",
    "type",
    "misc",
    "time",
    "tid",
    "cpu",
)

_PROT_JIT_SYMFILE_MAP = 0x4000  # simpleperf's


class RareRecordParser:
    def __init__(self, order: str) -> None:
        self.notes: dict[int, Note] = {}  # by serial, until they are handed on
        self.gaps: list[Gap] = []
        self.malformed = 0
        self._order = order
        self._lost_in_buffers = self._lost_by_total = self._lost_in_hardware = 0

    @property
    def lost_events(self) -> int:
        # perf's closing totals count the buffers' losses again, and those after the last LOST.
        return max(self._lost_in_buffers, self._lost_by_total) + self._lost_in_hardware

    @property
    def has_undated_loss(self) -> bool:
        return self._lost_by_total > self._lost_in_buffers

    def parse(self, data: memoryview, rare: RareRecords) -> None:
        columns = rare.columns()
        rows = zip(*(columns[name].tolist() for name in _COLUMNS), strict=True)
        for serial, start, end, is_timed, last_switch, kind, misc, time, tid, cpu in rows:
            body = Cursor(bytes(data[start:end]), self._order, "a record", 8)
            try:
                if kind == abi.PERF_RECORD_LOST:
                    told, count = body.unpack("qQ")
                    self._lost_in_buffers += count
                    # It tells when the gap ended. That began after its CPU's last switch.
                    since = max(told, 0) if misc & abi.MISC_LOST_SINCE else last_switch
                    self.gaps.append(Gap(time, min(since, last_switch, time), cpu))
                elif kind == abi.PERF_RECORD_LOST_SAMPLES:
                    self._count_lost_samples(body.u64(), misc, is_timed)
                elif note := parse_note(body, kind, misc, time, tid, cpu):
                    self.notes[serial] = note
            except FormatError:
                self.malformed += 1

    def _count_lost_samples(self, count: int, misc: int, is_timed: bool) -> None:
        if misc & abi.PERF_RECORD_MISC_LOST_SAMPLES_BPF:  # dropped on purpose, by a filter
            return
        if is_timed:
            self._lost_in_hardware += count
        else:
            self._lost_by_total += count


def parse_note(body: Cursor, kind: int, misc: int, time: int, tid: int, cpu: int) -> Note | None:
    """`time`, `tid` and `cpu` come from the record's trailer. None if we have no use for it."""
    match kind:
        case abi.PERF_RECORD_MMAP | abi.PERF_RECORD_MMAP2:
            return _mapping(body, kind, misc, time)
        case abi.PERF_RECORD_KSYMBOL:
            start, length, _, flags = body.unpack("QIHH")
            if not flags & abi.PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER:
                return Ksymbol(time, start, min(start + length, ALL_BITS), text(body.rest()))
        case abi.PERF_RECORD_CGROUP:
            return CgroupPath(time, body.unpack("q")[0], text(body.rest()))
        case abi.PERF_RECORD_AUX:
            offset, size = body.unpack("QQ")
            return AuxData(time, offset, size, tid, cpu)
    return None


def _mapping(body: Cursor, kind: int, misc: int, time: int) -> Mmap | None:
    cpumode = misc & abi.PERF_RECORD_MISC_CPUMODE_MASK
    if cpumode in abi.GUEST_CPUMODES:
        return None
    pid, _, start, length, offset = body.unpack("iiQQQ")
    build_id, inode, is_code = b"", 0, not misc & abi.PERF_RECORD_MISC_MMAP_DATA
    is_generated = False
    if kind == abi.PERF_RECORD_MMAP2:
        identity, protection = body.unpack("24sI4x")
        is_generated = bool(protection & _PROT_JIT_SYMFILE_MAP)
        is_code = is_code or bool(protection & abi.PROT_EXEC)
        if misc & abi.PERF_RECORD_MISC_MMAP_BUILD_ID:
            build_id = identity[4 : 4 + identity[0]]
        else:
            inode = Cursor(identity, body.order, "a map", 8).u64()
    if cpumode == abi.PERF_RECORD_MISC_KERNEL:
        pid = -1
    if not is_code and pid != -1:
        return None
    end = min(start + length, ALL_BITS)
    return Mmap(time, pid, start, end, offset, text(body.rest()), build_id, inode, is_generated)
