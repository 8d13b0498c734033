"""Feature sections, and the records that carry the same facts through a pipe."""

from collections.abc import Callable

from perf_parsers.cursor import Cursor, text
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_CPUS
from perf_parsers.model.info import AuxBuffer
from perf_parsers.perf import abi, simpleperf
from perf_parsers.perf.attr import SMALLEST_ATTR, parse_attr
from perf_parsers.perf.description import Description, Event, Placement
from perf_parsers.tracefs.formats import parse_tracing_data


class Feature:
    """perf's HEADER_ numbers."""

    TRACING_DATA = 1
    BUILD_ID = 2
    HOSTNAME = 3
    ARCH = 6
    NRCPUS = 7
    CMDLINE = 11
    EVENT_DESC = 12
    SAMPLE_TIME = 21
    DIR_FORMAT = 24
    COMPRESSED = 27
    CLOCK_DATA = 29


_LAST_KNOWN_FEATURE = 36
TEXT_FEATURES = {3: "hostname", 4: "kernel", 5: "perf_version", 6: "arch", 8: "cpu_model"}
_EVENT_UPDATE_NAME = 2


def _tracing_data(description: Description, body: Cursor) -> None:
    description.add_formats(parse_tracing_data(body.rest()), "the recording")


def _build_ids(description: Description, body: Cursor) -> None:
    while body.remaining:
        _, misc, size, _, raw = body.unpack("IHHi24s")
        path = text(body.take(size - 36))
        if (
            misc & abi.PERF_RECORD_MISC_CPUMODE_MASK not in abi.GUEST_CPUMODES
        ):  # a guest's files have the host's names
            description.build_ids[path] = raw[
                : min(raw[20], 20) if misc & abi.PERF_RECORD_MISC_BUILD_ID_SIZE else 20
            ]


def _cpu_counts(description: Description, body: Cursor) -> None:
    online = min(body.unpack("II"))
    if online > MAX_CPUS:
        raise FormatError(f"{online} CPUs are more than the limit of {MAX_CPUS}")
    description.cpus_online = online


def _command(description: Description, body: Cursor) -> None:
    try:
        description.command = tuple(body.sized_text() for _ in range(body.u32()))
    except FormatError:  # hiperf writes one string, not a list
        body.position = 0
        description.command = tuple(body.sized_text().split())


def _event_names(description: Description, body: Cursor) -> None:
    count, attr_size = body.unpack("II")
    by_id = {event.ids[0]: event for event in description.events if event.ids}
    for position in range(count):
        body.take(attr_size)
        id_count, name = body.u32(), body.sized_text()
        ids = body.u64s(id_count)
        if ids and ids[0] in by_id:
            by_id[ids[0]].given_name = name
        elif position < len(description.events):
            description.events[position].given_name = name


def _clock(description: Description, body: Cursor) -> None:
    _, _, wall, clock = body.unpack("IIqq")
    description.wall_clock_offset = wall - clock


def _simpleperf_meta(description: Description, body: Cursor) -> None:
    words = body.rest().decode(errors="replace").split("\0")
    for line in dict(zip(words[::2], words[1::2], strict=False)).get("event_type_info", "").split():
        name, _, numbers = line.partition(",")
        for event in description.events:
            if numbers == f"{event.attr.type},{event.attr.config}":
                event.given_name = name


_FEATURES: dict[int, Callable[[Description, Cursor], None]] = {
    Feature.TRACING_DATA: _tracing_data,
    Feature.BUILD_ID: _build_ids,
    Feature.NRCPUS: _cpu_counts,
    Feature.CMDLINE: _command,
    Feature.EVENT_DESC: _event_names,
    Feature.CLOCK_DATA: _clock,
    128: lambda description, body: description.symbols.update(simpleperf.files(body)),
    129: _simpleperf_meta,
    132: lambda description, body: description.symbols.update(simpleperf.protobuf_files(body)),
}


def apply_feature(description: Description, feature: int, read_body: Callable[[], bytes]) -> None:
    """A damaged feature costs only its own facts. Unused ones are never read."""
    if feature not in _FEATURES and feature not in TEXT_FEATURES:
        description.unknown_features += feature > _LAST_KNOWN_FEATURE
        return
    try:
        body = Cursor(read_body(), description.order, "it")
        if feature in _FEATURES:
            _FEATURES[feature](description, body)
        elif body.remaining:
            setattr(description, TEXT_FEATURES[feature], body.sized_text())
    except FormatError as error:
        description.warn(f"Header section {feature} was skipped: {error}.")


def apply_description(description: Description, kind: int, raw: bytes) -> None:
    """Applies one of perf's own records, which describe the recording and have no time."""
    body = Cursor(raw, description.order, f"a record of type {kind}", 8)
    match kind:
        case abi.PERF_RECORD_HEADER_ATTR:
            attr = parse_attr(raw[8:], description.order)
            body.take(max(attr.size, SMALLEST_ATTR))
            description.add_event(Event(attr, body.u64s(body.remaining // 8)))
        case abi.PERF_RECORD_HEADER_FEATURE if (
            len(raw) > 16
        ):  # an empty one only marks the end of the list
            apply_feature(description, body.u64(), body.rest)
        case abi.PERF_RECORD_HEADER_TRACING_DATA | abi.SIMPLE_PERF_RECORD_TRACING_DATA:
            size = body.u32()
            start = 12 if raw[12:15] == b"\x17\x08\x44" else max(len(raw) - size, 12)
            apply_feature(description, Feature.TRACING_DATA, lambda: raw[start:])
        case abi.PERF_RECORD_HEADER_BUILD_ID:
            apply_feature(description, Feature.BUILD_ID, lambda: raw)
        case abi.PERF_RECORD_ID_INDEX:
            for _ in range(body.u64()):
                event_id, _, cpu, tid = body.unpack("QQqq")
                # Some writers widen these from 32 bits without the sign.
                cpu, tid = (-1 if n & 0xFFFFFFFF == 0xFFFFFFFF else n for n in (cpu, tid))
                description.placements[event_id] = Placement(cpu, tid)
        case abi.PERF_RECORD_THREAD_MAP:
            description.target_tids = tuple(body.unpack("q16x")[0] for _ in range(body.u64()))
        case abi.PERF_RECORD_EVENT_UPDATE if body.u64() == _EVENT_UPDATE_NAME:
            event_id, name = body.u64(), text(body.rest())
            for event in description.events:
                if event_id in event.ids:
                    event.given_name = name
        case abi.PERF_RECORD_HEADER_EVENT_TYPE:
            config, name = body.u64(), text(body.rest())
            for event in description.events:
                if event.attr.is_tracepoint and event.attr.config == config:
                    event.given_name = name
        case abi.PERF_RECORD_AUXTRACE:
            size, offset, tid, cpu = body.unpack("QQ12xii")
            description.aux_buffers.append(AuxBuffer(offset, size, tid, cpu))
