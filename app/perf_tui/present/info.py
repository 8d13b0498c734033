"""All that a recording says about itself, as JSON values and as tables."""

import re
import shlex
from typing import Any

from perf_parsers.model.info import EventInfo, TraceInfo
from perf_parsers.native.hash_table import IS_COMPILED
from perf_tui.analysis import hints
from perf_tui.analysis.hardware.aux_trace import aux_coverage
from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import listed, shown_name
from perf_tui.present.units import DASH, duration, percent, seconds, size, time_of_day
from perf_tui.symbols.binary import Binary

_HEXADECIMAL = ("config", "sample_regs", "branch_sample_type", "read_format", "sig_data")
_THIRTY_TWO_BIT = re.compile(r"i\d86|arm(v\w+)?|ppc|mips(el)?|riscv32|s390|sh\d?|m68k")
_MOST_BUFFERS_SHOWN = 200


def is_32_bit(snapshot: Snapshot) -> bool:
    arch, maps = snapshot.recording.arch, snapshot.tasks.maps
    if _THIRTY_TWO_BIT.fullmatch(arch):
        return True
    own = [mapping for _, mapping in maps if mapping.pid >= 0]
    return len(own) > 1 and all(mapping.end <= 1 << 32 for mapping in own)


def _event_values(event: EventInfo) -> dict[str, Any]:
    return {
        **{"name": event.name, "samples": event.samples, "sig_data": event.sig_data},
        **{"sigtrap": event.sends_sigtrap, "attr": dict(event.settings)},
    }


def shown_events(recording: TraceInfo) -> list[EventInfo]:
    """A dummy event only carries the other records, unless there is nothing else."""
    real = [event for event in recording.events if not event.is_dummy]
    return real or list(recording.events)


def info_hints(snapshot: Snapshot, path: str) -> list[str]:
    recording = snapshot.recording
    found = hints.schedule_hints(snapshot, Selection()) + hints.profile_hints(snapshot, Selection())
    if "stat" in recording.record_counts:
        found = [
            "This file is from `perf stat record`, and has only counts. Use `perf stat report`."
        ]
    for event in recording.events:
        if event.sig_data >> 32 and is_32_bit(snapshot):
            found.append(
                f"The sig_data of {event.name} does not fit 32 bits, so the signal handler of this "
                f"32-bit recording sees it truncated, as {event.sig_data & 0xFFFFFFFF:#x}."
            )
    if recording.aux_buffers:
        found.append(
            "Hardware traces are listed, not decoded. Decode them with: "
            f"perf script --itrace=be -i {shlex.quote(path)}"
        )
    return list(dict.fromkeys(found))


def info_values(snapshot: Snapshot, binaries: list[tuple[Binary, float]]) -> dict[str, Any]:
    recording, can = snapshot.recording, snapshot.can
    is_timed = recording.has_times and recording.first_time is not None
    shown = shown_events(recording)
    return {
        "sample_records": recording.record_counts.get("sample", 0),
        "lost_events": recording.diagnostics.lost_events,
        "events": [_event_values(event) for event in shown],
        "dummy_events": [
            _event_values(event)
            for event in recording.events
            if not any(event is each for each in shown)
        ],
        "format": "pipe" if recording.is_pipe else "file",
        "byte_order": recording.byte_order,
        **{
            n: getattr(recording, n) or None for n in ("hostname", "kernel", "arch", "perf_version")
        },
        "cpus": recording.cpus_online or None,
        "command": list(recording.command),
        "start_ns": snapshot.start if is_timed else None,
        "end_ns": snapshot.end if is_timed else None,
        "thread_count": snapshot.tasks.known_count,
        "switch_source": can.source.value if can.switches else None,
        "formats_from": recording.formats_from or None,
        "records": dict(recording.record_counts),
        "unknown_records": recording.diagnostics.unknown_records,
        "unknown_features": recording.diagnostics.unknown_features,
        "malformed_records": recording.diagnostics.malformed_records,
        "core": "compiled" if IS_COMPILED else "uncompiled",
        "binaries": [
            {
                **{"path": binary.path, "build_id": binary.build_id.hex() or None},
                **{"status": binary.status()[0].value, "percent": round(float(share), 2)},
                **{"symbols_from": binary.origin or None, "fix": binary.status()[1] or None},
            }
            for binary, share in binaries
        ],
        "aux_buffers": [
            {
                **{"offset": each.buffer.offset, "size": each.buffer.size},
                **{"start_ns": each.start, "end_ns": each.end, "cpus": each.cpus},
                "threads": [
                    {"tid": snapshot.threads[n].tid, "comm": snapshot.threads[n].name}
                    for n in each.threads
                ],
            }
            for each in aux_coverage(snapshot)
        ],
    }


def info_sheets(snapshot: Snapshot, values: dict[str, Any]) -> list[Sheet]:
    recording, start, end = snapshot.recording, values["start_ns"], values["end_ns"]
    span = (
        None
        if start is None
        else f"{duration(end - start)}, from {seconds(start)} to {seconds(end)}"
    )
    if span and recording.wall_clock_offset is not None:
        span += f" (began at {time_of_day(start, recording.wall_clock_offset, 3)})"
    cpus = values["cpus"] and f"{values['cpus']} CPUs"
    skipped = {
        "unknown records": recording.diagnostics.unknown_records,
        "unknown features": recording.diagnostics.unknown_features,
    }
    facts = {
        "Command": shlex.join(recording.command),
        "Machine": ", ".join(
            filter(None, [recording.hostname, recording.arch, cpus, recording.cpu_model])
        ),
        "Kernel": recording.kernel,
        "perf": recording.perf_version,
        "Format": f"{values['format']}, {values['byte_order']}-endian, "
        + ("complete" if recording.complete else "partial"),
        "Time": span,
        "Threads": str(values["thread_count"]),
        "Switches": values["switch_source"],
        "Formats from": values["formats_from"],
        "Lost events": str(recording.diagnostics.lost_events),
        "Records": ", ".join(f"{count} {name}" for name, count in values["records"].items()),
        "Skipped": ", ".join(f"{count} {what}" for what, count in skipped.items() if count)
        or "nothing",
        "Core": values["core"],
    }
    events = [
        [e["name"], str(e["samples"]), _attr_text(e["attr"])]
        for e in values["events"] + values["dummy_events"]
    ]
    binaries = [
        [percent(b["percent"]), b["status"], b["path"], b["fix"] or f"from {b['symbols_from']}"]
        for b in values["binaries"]
    ]
    buffers = [
        [
            *(hex(b["offset"]), size(b["size"]), seconds(b["start_ns"]), seconds(b["end_ns"])),
            listed([str(cpu) for cpu in b["cpus"]], 6) or DASH,
            listed([f"{shown_name(t['comm'])} ({t['tid']})" for t in b["threads"]], 6) or DASH,
        ]
        for b in values["aux_buffers"][:_MOST_BUFFERS_SHOWN]
    ]
    sheets = [
        Sheet(["", ""], [[name, value or DASH] for name, value in facts.items()], "Recording"),
        Sheet([">Samples", "Status", "Binary", "Names"], binaries, "Binaries"),
        Sheet(["Event", ">Samples", "Attributes (others are 0)"], events, "Events"),
        Sheet(
            [">Offset", ">Size", "From", "To", "CPUs", "Threads"], buffers, "Hardware trace buffers"
        ),
    ]
    return [sheet for sheet in sheets if sheet.rows]


def _attr_text(attr: dict[str, Any]) -> str:
    """Whatever is left out is 0."""
    words = [
        f"{name}={value:#x}" if name.startswith(_HEXADECIMAL) else f"{name}={value}"
        for name, value in attr.items()
        if isinstance(value, int)
        and name != "sample_type"
        and (value or name in ("type", "config"))
    ]
    return " ".join([*words, "sample_type=" + "|".join(attr["sample_fields"]), *attr["flags"]])
