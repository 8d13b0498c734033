"""Records that are few enough to take a Python step each."""

from perf_parsers.abi import Misc, Record
from perf_parsers.batch import AuxData, CgroupPath, Comm, Exit, Fork, Ksymbol, Lost, Mmap, Rare
from perf_parsers.cursor import Cursor, text
from perf_parsers.recording import Recording

_PROT_EXEC = 4
_LAST_ADDRESS = (1 << 64) - 1
_KSYMBOL_REMOVED = 1


def parse_rare(
    raw: bytes, order: str, kind: int, misc: int, time: int, synthesized: bool, tid: int, cpu: int
) -> Rare | None:
    """`time`, `tid` and `cpu` come from the record's trailer. None if we have no use for it."""
    body = Cursor(raw, order, "a record", 8)
    match kind:
        case Record.COMM:
            pid, tid = body.unpack("ii")
            return Comm(time, pid, tid, text(body.rest()), bool(misc & Misc.COMM_EXEC))
        case Record.FORK:
            pid, parent_pid, tid, parent_tid, own_time = body.unpack("iiiiQ")
            synthesized = bool(misc & Misc.FORK_SYNTHESIZED) or (synthesized and not own_time)
            return Fork(time, pid, tid, parent_pid, parent_tid, synthesized)
        case Record.EXIT:
            pid, _, tid = body.unpack("iii")
            return Exit(time, pid, tid)
        case Record.MMAP | Record.MMAP2 if misc & Misc.CPUMODE <= Misc.USER:
            pid, _, start, length, offset = body.unpack("iiQQQ")
            build_id, inode, is_code = b"", 0, not misc & Misc.MMAP_DATA
            if kind == Record.MMAP2:
                identity, protection = body.unpack("24sI4x")
                is_code = is_code or bool(protection & _PROT_EXEC)
                if misc & Misc.MMAP_BUILD_ID:
                    build_id = identity[4 : 4 + identity[0]]
                else:
                    inode = Cursor(identity, order, "a map", 8).u64()
            if misc & Misc.CPUMODE == Misc.KERNEL:
                pid = -1
            end = min(start + length, _LAST_ADDRESS)
            mapping = Mmap(time, pid, start, end, offset, text(body.rest()), build_id, inode)
            return mapping if is_code or pid == -1 else None
        case Record.LOST:
            return Lost(time, cpu, body.unpack("QQ")[1])
        case Record.KSYMBOL:
            start, length, _, flags = body.unpack("QIHH")
            if not flags & _KSYMBOL_REMOVED:
                return Ksymbol(time, start, min(start + length, _LAST_ADDRESS), text(body.rest()))
        case Record.CGROUP:
            return CgroupPath(time, body.unpack("q")[0], text(body.rest()))
        case Record.AUX:
            offset, size = body.unpack("QQ")
            return AuxData(time, offset, size, tid, cpu)
    return None


def count_lost_samples(recording: Recording, raw: bytes, synthesized: bool) -> None:
    _, misc, _, count = Cursor(raw, recording.order, "a record").unpack("IHHQ")
    if misc & Misc.LOST_BY_FILTER:  # dropped on purpose
        return
    if synthesized:
        recording.lost_by_total += count
    else:
        recording.lost_in_hardware += count
