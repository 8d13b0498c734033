"""Tracepoint layouts for unfinished files, in which perf has not written the formats yet."""

import struct
from collections.abc import Iterator
from itertools import product

from perf_parsers.tracefs.formats import MODERN_STATES, Field, TraceFormat

COMMON_FIELDS = {
    "common_type": Field(0, 2, signed=False),
    "common_flags": Field(2, 1, signed=False),
    "common_pid": Field(4, 4),
}
# Where a tracepoint's own fields start. RHEL 9 and real-time kernels have more common ones, such
# as common_preempt_lazy_count.
_STARTS = (8, 12)
# The three wake-up events have one layout. The kernel numbers tracepoints in the order of sched.h,
# forwards or backwards, and these have stood next to sched_switch since sched_waking came in 4.3.
_DISTANCE_FROM_SWITCH = {
    "sched_migrate_task": -1,
    "sched_wakeup_new": 1,
    "sched_wakeup": 2,
    "sched_waking": 3,
}


def _format(name: str, number: int, start: int, declarations: str) -> TraceFormat:
    """Lays out `name:kind` fields as a C compiler would, after the common ones."""
    fields, offset = dict(COMMON_FIELDS), start
    for declaration in declarations.split():
        field_name, kind = declaration.split(":")
        if kind == "comm":
            field = Field(offset, 16, is_text=True, is_array=True)
        elif kind == "loc":
            field = Field(offset, 4, is_text=True, located="__data_loc")
        else:
            field = Field(offset + -offset % int(kind), int(kind))
        fields[field_name] = field
        offset = field.offset + field.size
    return TraceFormat(f"sched:{name}", number, fields, MODERN_STATES)


def switch_layouts(number: int) -> Iterator[TraceFormat]:
    for start, long in product(_STARTS, (8, 4)):
        fields = f"prev_comm:comm prev_pid:4 prev_prio:4 prev_state:{long}"
        fields += " next_comm:comm next_pid:4 next_prio:4"
        yield _format("sched_switch", number, start, fields)


def neighbour_layouts(number: int, distance: int, switch: TraceFormat) -> Iterator[TraceFormat]:
    """What the tracepoint of this id may be, going by its distance from sched_switch."""
    start = switch.fields["prev_comm"].offset
    for name in (name for name, own in _DISTANCE_FROM_SWITCH.items() if own == distance):
        for comm in ("comm", "loc"):
            tails = ["target_cpu:4", "success:4 target_cpu:4"]
            for tail in tails if "wak" in name else ["orig_cpu:4 dest_cpu:4"]:
                yield _format(name, number, start, f"comm:{comm} pid:4 prio:4 {tail}")


def fits(layout: TraceFormat, payload: bytes, order: str) -> bool:
    """Whether a payload has the size of this layout and believable values in its fields."""
    fields = layout.fields
    end = max((field.offset + field.size for field in fields.values()), default=0)
    if len(payload) < max(end, 8) or struct.unpack_from(order + "H", payload)[0] != layout.id:
        return False
    located = [field for field in fields.values() if field.located == "__data_loc"]
    if located:
        (place,) = struct.unpack_from(order + "I", payload.ljust(end + 4), located[0].offset)
        if not end <= place & 0xFFFF <= min(end + 8, len(payload) - (place >> 16)):
            return False
    else:
        # The compiler pads the struct; the kernel pads that and its u32 size to 8 bytes.
        size = end + -end % (8 if any(f.dtype in ("i8", "u8") for f in fields.values()) else 4)
        if len(payload) > size + -(size + 4) % 8:
            return False
    if not layout.name.startswith("sched:"):
        return True
    values = {name: field.value(payload, order) for name, field in fields.items()}
    running = values.get("common_pid")
    return (
        values.get("prev_pid", running) == running
        and values.get("success", 1) == 1
        and all(_believable(name, n) for name, n in values.items() if isinstance(n, int))
    )


def _believable(name: str, value: int) -> bool:
    if name.endswith("prio"):
        return -1 <= value < 140
    if name.endswith("pid"):
        return 0 <= value <= 1 << 22
    return 0 <= value < 1 << 14 if name.endswith(("cpu", "state")) else True
