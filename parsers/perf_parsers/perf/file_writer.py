"""Writes what surrounds the records of a perf.data file: its header, attrs and features."""

import struct
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from perf_parsers.model.excerpt import Excerpt
from perf_parsers.native import ALL_BITS
from perf_parsers.perf import abi
from perf_parsers.perf.attr import Attr, pack_attr
from perf_parsers.perf.description import Description, Event
from perf_parsers.perf.features import TEXT_FEATURES, Feature
from perf_parsers.perf.header import FILE_HEADER_SIZE, MAGICS
from perf_parsers.tracefs.formats import MODERN_STATES, TraceFormat
from perf_parsers.tracefs.known_formats import COMMON_FIELDS
from perf_parsers.tracefs.writing import tracing_data

_NAME_ALIGNMENT = 64
_CLOCK_DATA_VERSION = 1


def terminated(text: str, alignment: int = 8) -> bytes:
    raw = text.encode()
    return raw + bytes(alignment - len(raw) % alignment)


def write_file(
    file: BinaryIO,
    description: Description,
    attrs: Sequence[Attr],
    records: Iterable[bytes],
    excerpt: Excerpt,
) -> None:
    """`attrs` take the place of the events' own."""
    order, table = description.order, b""
    file.write(bytes(FILE_HEADER_SIZE))
    for event, attr in zip(description.events, attrs, strict=True):
        ids = struct.pack(f"{order}{len(event.ids)}Q", *event.ids)
        table += pack_attr(attr, order) + struct.pack(order + "QQ", file.tell(), len(ids))
        file.write(ids)
    table_at = file.tell()
    file.write(table)
    data_at = file.tell()
    file.writelines(records)
    data_end, features = file.tell(), dict(sorted(_features(description, attrs, excerpt).items()))
    at = data_end + 16 * len(features)
    for body in features.values():
        file.write(struct.pack(order + "QQ", at, len(body)))
        at += len(body)
    file.writelines(features.values())
    sections = (table_at, len(table), data_at, data_end - data_at, 0, 0)
    bitmap = (sum(1 << feature for feature in features), 0, 0, 0)
    file.seek(0)
    file.write(next(magic for magic, own in MAGICS.items() if own == order))
    file.write(
        struct.pack(order + "12Q", FILE_HEADER_SIZE, len(table) // len(attrs), *sections, *bitmap)
    )


def format_of(event: Event) -> TraceFormat:
    """perf refuses a file with a tracepoint that has none."""
    name = event.tracepoint if event.given_name else f"unknown:tracepoint_{event.attr.config}"
    return event.format or TraceFormat(name, event.attr.config, COMMON_FIELDS, MODERN_STATES)


def _features(
    description: Description, attrs: Sequence[Attr], excerpt: Excerpt
) -> dict[int, bytes]:
    order, events = description.order, description.events

    def pack(layout: str, *values: object) -> bytes:
        return struct.pack(order + layout, *values)

    def sized(text: str) -> bytes:
        return pack("I", len(raw := terminated(text, _NAME_ALIGNMENT))) + raw

    def build_id(path: str, own: bytes) -> bytes:
        is_kernel = path.startswith("[kernel") or ".ko" in path
        misc = abi.PERF_RECORD_MISC_KERNEL if is_kernel else abi.PERF_RECORD_MISC_USER
        body = pack("i20sB3x", -1, own, len(own)) + terminated(path, _NAME_ALIGNMENT)
        return pack("IHH", 0, misc | abi.PERF_RECORD_MISC_BUILD_ID_SIZE, 8 + len(body)) + body

    texts = {number: getattr(description, name) for number, name in TEXT_FEATURES.items()}
    texts[Feature.HOSTNAME] = excerpt.hostname
    features = {number: sized(text) for number, text in texts.items() if text}
    command = description.telling_command
    features[Feature.CMDLINE] = pack("I", len(command)) + b"".join(map(sized, command))
    features[Feature.EVENT_DESC] = pack("II", len(attrs), len(pack_attr(attrs[0], order)))
    for event, attr in zip(events, attrs, strict=True):
        ids = pack(f"{len(event.ids)}Q", *event.ids)
        named = pack("I", len(event.ids)) + sized(event.name) + ids
        features[Feature.EVENT_DESC] += pack_attr(attr, order) + named
    features[Feature.SAMPLE_TIME] = pack("QQ", excerpt.start, excerpt.end)
    if formats := [format_of(event) for event in events if event.attr.is_tracepoint]:
        features[Feature.TRACING_DATA] = tracing_data(formats, order)
    if excerpt.build_ids:
        features[Feature.BUILD_ID] = b"".join(build_id(*each) for each in excerpt.build_ids.items())
    if online := description.cpus_online:
        available = max([online, *(each.cpu + 1 for each in description.placements.values())])
        features[Feature.NRCPUS] = pack("II", available, online)
    if (offset := description.wall_clock_offset) is not None:
        moment = (excerpt.start + offset & ALL_BITS, excerpt.start)
        features[Feature.CLOCK_DATA] = pack(
            "IiQQ", _CLOCK_DATA_VERSION, description.clock or 0, *moment
        )
    return features
