"""Says in the model's terms what perf's attrs and counts say."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from perf_parsers.model.capabilities import Capabilities
from perf_parsers.model.info import Diagnostics, EventInfo, TraceInfo
from perf_parsers.perf import abi
from perf_parsers.perf.attr import Attr
from perf_parsers.perf.capabilities import Seen, attached_tids
from perf_parsers.perf.description import Description, Event
from perf_parsers.perf.roles import has_stacks


def trace_info(
    description: Description,
    seen: Seen,
    can: Capabilities,
    diagnostics: Diagnostics,
    records: Counter[int],
    times: tuple[int | None, int | None],
    in_pid_namespace: bool,
) -> TraceInfo:
    return TraceInfo(
        events=tuple(map(_event_info, description.events, seen.samples, seen.off_cpu_samples)),
        can=can,
        diagnostics=diagnostics,
        hostname=description.hostname,
        kernel=description.kernel,
        perf_version=description.perf_version,
        arch=description.arch,
        cpu_model=description.cpu_model,
        cpus_online=description.cpus_online,
        command=description.command,
        is_from_own_recorder=description.is_from_own_recorder,
        buffer_bytes=description.buffer_bytes,
        wall_clock_offset=description.wall_clock_offset,
        build_ids=dict(description.build_ids),
        symbols=description.symbols,
        clock=_clock_name(description.clock),
        is_pipe=description.is_pipe,
        data_size=description.data_size,
        byte_order="little" if description.order == "<" else "big",
        formats_from=description.formats_from,
        record_counts={
            abi.RECORD_NAMES.get(kind, str(kind)): count
            for kind, count in sorted(records.items())
            if count
        },
        aux_buffers=tuple(description.aux_buffers),
        has_times=description.has_times,
        first_time=times[0],
        last_time=times[1],
        in_pid_namespace=in_pid_namespace,
        attached_tids=attached_tids(description),
        written_backward=description.written_backward,
        has_unsampled_spells=description.has_unsampled_spells,
    )


def _clock_name(number: int | None) -> str:
    return "perf" if number is None else abi.CLOCK_NAMES.get(number, str(number))


def _event_info(event: Event, samples: int, off_cpu_samples: int) -> EventInfo:
    attr = event.attr
    is_hardware = attr.type not in (abi.PERF_TYPE_SOFTWARE, abi.PERF_TYPE_TRACEPOINT)
    has_frequency = "freq" in attr.flags
    return EventInfo(
        name=event.name,
        ids=event.ids,
        tracepoint=event.tracepoint,
        fields=tuple(event.format.fields) if event.format else (),
        samples=samples,
        off_cpu_samples=off_cpu_samples,
        period=0 if has_frequency else attr.sample_period,
        frequency=max(attr.sample_period, 1) if has_frequency else 0,
        pmu=attr.pmu if is_hardware else None,
        is_tracepoint=attr.is_tracepoint,
        is_readable=bool(event.format) and attr.has(abi.PERF_SAMPLE_RAW) and not event.is_injected,
        is_thinned=attr.is_thinned,
        is_clock=attr.is_clock,
        is_dummy=attr.is_software(abi.PERF_COUNT_SW_DUMMY),
        is_injected=event.is_injected,
        is_bpf_off_cpu=event.is_bpf_off_cpu,
        marks_switch_out=event.marks_switch_out,
        sees_all_code=not attr.flags & {"exclude_user", "exclude_kernel"},
        has_stacks=has_stacks(event),
        has_branches=attr.has(abi.PERF_SAMPLE_BRANCH_STACK),
        has_data_source=attr.has(abi.PERF_SAMPLE_DATA_SRC),
        sig_data=attr.sig_data,
        sends_sigtrap="sigtrap" in attr.flags,
        settings=_settings(attr),
    )


@lru_cache(maxsize=256)
def _settings(attr: Attr) -> Mapping[str, Any]:
    values: dict[str, Any] = attr._asdict()
    if "freq" in attr.flags:
        values["sample_freq"] = values.pop("sample_period")
    values["flags"] = sorted(attr.flags)
    values["sample_fields"] = [
        name for bit, name in abi.SAMPLE_FIELD_NAMES.items() if attr.has(bit)
    ]
    return values
