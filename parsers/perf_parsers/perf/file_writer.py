"""Writes what surrounds the records of a perf.data file: its header, attrs and features."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from perf_parsers.native import ALL_BITS
from perf_parsers.perf import abi
from perf_parsers.perf.attr import Attr, pack_attr
from perf_parsers.perf.description import Description, Event
from perf_parsers.perf.features import TEXT_FEATURES, Feature
from perf_parsers.perf.header import FILE_HEADER_SIZE, MAGICS
from perf_parsers.perf.side_records import terminated
from perf_parsers.tracefs.formats import MODERN_STATES, TraceFormat
from perf_parsers.tracefs.known_formats import COMMON_FIELDS
from perf_parsers.tracefs.writing import tracing_data

_NAME_ALIGNMENT = 64
_CLOCK_DATA_VERSION = 1


class FileWriter:
    """Until `finish`, the file is one that is still being recorded."""

    def __init__(
        self, file: BinaryIO, description: Description, attrs: Sequence[Attr], preamble: bytes = b""
    ) -> None:
        """`attrs` take the place of the events' own."""
        self._file, self._order = file, description.order
        ids = table = b""
        for event, attr in zip(description.events, attrs, strict=True):
            place = self._pack("QQ", FILE_HEADER_SIZE + len(ids), 8 * len(event.ids))
            table += pack_attr(attr, self._order) + place
            ids += self._pack(f"{len(event.ids)}Q", *event.ids)
        table_at = FILE_HEADER_SIZE + len(ids)
        self._data_at = table_at + len(table) + len(preamble)
        self._sections = len(table) // len(attrs), table_at, len(table), self._data_at
        file.write(self._header(0, ()) + ids + table + preamble)

    def finish(self, features: Mapping[int, bytes]) -> None:
        file, features = self._file, dict(sorted(features.items()))
        data_size = file.tell() - self._data_at
        at = file.tell() + 16 * len(features)
        for body in features.values():
            file.write(self._pack("QQ", at, len(body)))
            at += len(body)
        file.writelines(features.values())
        file.seek(0)
        file.write(self._header(data_size, features))
        file.flush()

    def _header(self, data_size: int, features: Iterable[int]) -> bytes:
        magic = next(magic for magic, own in MAGICS.items() if own == self._order)
        bitmap = sum(1 << feature for feature in features)
        return magic + self._pack("6Q16xQ24x", FILE_HEADER_SIZE, *self._sections, data_size, bitmap)

    def _pack(self, layout: str, *values: object) -> bytes:
        return struct.pack(self._order + layout, *values)


class Facts(NamedTuple):
    """Those of a new file that need not be its description's."""

    hostname: str
    command: Sequence[str]
    start: int
    end: int
    build_ids: Mapping[str, bytes] = {}


def format_of(event: Event) -> TraceFormat:
    """perf refuses a file with a tracepoint that has none."""
    name = event.tracepoint if event.given_name else f"unknown:tracepoint_{event.attr.config}"
    return event.format or TraceFormat(name, event.attr.config, COMMON_FIELDS, MODERN_STATES)


def features_of(description: Description, attrs: Sequence[Attr], facts: Facts) -> dict[int, bytes]:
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
    texts[Feature.HOSTNAME] = facts.hostname
    features = {number: sized(text) for number, text in texts.items() if text}
    command = facts.command
    features[Feature.CMDLINE] = pack("I", len(command)) + b"".join(map(sized, command))
    features[Feature.EVENT_DESC] = pack("II", len(attrs), len(pack_attr(attrs[0], order)))
    for event, attr in zip(events, attrs, strict=True):
        ids = pack(f"{len(event.ids)}Q", *event.ids)
        named = pack("I", len(event.ids)) + sized(event.name) + ids
        features[Feature.EVENT_DESC] += pack_attr(attr, order) + named
    features[Feature.SAMPLE_TIME] = pack("QQ", facts.start, facts.end)
    if formats := [format_of(event) for event in events if event.attr.is_tracepoint]:
        features[Feature.TRACING_DATA] = tracing_data(formats, order)
    if facts.build_ids:
        features[Feature.BUILD_ID] = b"".join(build_id(*each) for each in facts.build_ids.items())
    if online := description.cpus_online:
        available = max([online, *(each.cpu + 1 for each in description.placements.values())])
        features[Feature.NRCPUS] = pack("II", available, online)
    if (offset := description.wall_clock_offset) is not None:
        moment = (facts.start + offset & ALL_BITS, facts.start)
        features[Feature.CLOCK_DATA] = pack(
            "IiQQ", _CLOCK_DATA_VERSION, description.clock or 0, *moment
        )
    return features
