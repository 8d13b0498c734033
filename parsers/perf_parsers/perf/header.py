"""The start of a perf.data file, and the tables that it points to."""

import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from perf_parsers.cursor import Cursor
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_EVENTS, MAX_SECTION_BYTES
from perf_parsers.perf.attr import SMALLEST_ATTR, parse_attr
from perf_parsers.perf.description import Description, Event, Series
from perf_parsers.perf.features import Feature, apply_feature
from perf_parsers.perf.foreign import name_foreign_file
from perf_parsers.perf.preamble import apply_preamble

PIPE_HEADER_SIZE = 16
FILE_HEADER_SIZE = 104
SNIFF_SIZE = 512
MAGICS = {b"PERFILE2": "<", b"2ELIFREP": ">"}

ReadAt = Callable[[int, int], bytes]


class HeaderMissing(FormatError):
    """The header is not all there. More of it may still be written."""


class Header(NamedTuple):
    description: Description
    data_start: int
    data_end: int | None  # unknown in a pipe, and until perf finishes a file

    @property
    def is_pipe(self) -> bool:
        return self.description.is_pipe

    @property
    def is_finished(self) -> bool:
        return self.description.finished

    @property
    def is_cut_short(self) -> bool:
        return bool(self.description.truncation)

    @property
    def is_dump(self) -> bool:
        """Of a flight recorder's buffers. One dump does not go on where another ends."""
        return self.description.written_backward or self.description.series == Series.DUMPS

    @property
    def rotates(self) -> bool:
        return self.description.rotates

    def is_of_same_run(self, other: "Header") -> bool:
        """The kernel never gives an id twice in one boot."""
        mine, theirs = self.description.events, other.description.events
        return [(e.attr, e.ids) for e in mine] == [(e.attr, e.ids) for e in theirs]

    def unfinished(self) -> "Header":
        """For the next file of a rotating perf, which has no header yet."""
        self.description.finished = False
        return self._replace(data_end=None)


def pipe_header(start: bytes) -> Header | None:
    """The header of a recording in pipe format, or None for one in file format."""
    order = MAGICS.get(start[:8])
    if not start.strip(b"\0") or (order and len(start) < PIPE_HEADER_SIZE):
        problem = "its header is blank or cut short" if start else "it is empty"
        raise HeaderMissing(problem)
    if order is None:
        if any(magic.startswith(start) for magic in MAGICS):
            raise HeaderMissing("its header is cut short")
        raise FormatError(name_foreign_file(start))
    if struct.unpack_from(order + "Q", start, 8)[0] != PIPE_HEADER_SIZE:
        return None
    return Header(Description(order, is_pipe=True), PIPE_HEADER_SIZE, None)


def has_data_size(read_at: ReadAt) -> bool:
    """Whether perf has finished the file: it writes the size last of all."""
    return any(read_at(48, 8))


def read_header(read_at: ReadAt, file_size: int) -> Header:
    start = read_at(0, SNIFF_SIZE)
    if header := pipe_header(start):
        return header
    order = MAGICS[start[:8]]

    def section(offset: int, size: int, what: str) -> bytes:
        if size > MAX_SECTION_BYTES:
            raise FormatError(f"{what} claims {size} bytes, past the limit of {MAX_SECTION_BYTES}")
        if offset + size > file_size:
            raise HeaderMissing(f"{what} lies past the end of the file")
        return read_at(offset, size)

    fields = Cursor(section(0, 72, "the header"), order, "the header", 8)
    header_size, stride, attrs_at, attrs_size, data_start, data_size = fields.u64s(6)
    if stride < SMALLEST_ATTR + 16 or not 0 < attrs_size // stride <= MAX_EVENTS:
        raise FormatError(f"its header does not list between 1 and {MAX_EVENTS} events", 16)
    description = Description(order, finished=data_size > 0)
    description.header_data_size = data_size
    table, id_bytes = section(attrs_at, attrs_size, "the event table"), 0
    for at in range(0, attrs_size - stride + 1, stride):
        ids_at, ids_size = struct.unpack_from(order + "QQ", table, at + stride - 16)
        if (id_bytes := id_bytes + ids_size) > MAX_SECTION_BYTES:
            raise FormatError(f"the event ids pass the limit of {MAX_SECTION_BYTES} bytes")
        ids = Cursor(section(ids_at, ids_size, "an event's id list"), order, "an id list")
        attr = parse_attr(table[at : at + stride - 16], order)
        description.add_event(Event(attr, ids.u64s(ids_size // 8)))
    if data_start > file_size:
        raise HeaderMissing("its data lies past the end of the file")
    attrs_end = attrs_at + attrs_size
    apply_preamble(
        description, data_start - attrs_end, lambda n: section(attrs_end, n, "a section")
    )
    if not data_size:  # the feature bitmap is already set, but there is no table yet
        return Header(description, data_start, None)

    data_end = data_start + data_size
    bitmap = start[72:FILE_HEADER_SIZE] if header_size >= FILE_HEADER_SIZE else b""
    features = _set_bits(bitmap.ljust(32, b"\0"), order)
    if data_end + 16 * len(features) > file_size:
        description.truncation = f"the file is cut short at byte {file_size}"
        return Header(description, data_start, min(data_end, file_size))
    places = struct.iter_unpack(order + "QQ", read_at(data_end, 16 * len(features)))
    for feature, (offset, size) in zip(features, places, strict=False):
        if offset + size > file_size:
            description.truncation = (
                f"the file's closing sections are cut short at byte {file_size}"
            )
        else:
            apply_feature(description, feature, partial(section, offset, size, "it"))
    return Header(description, data_start, data_end)


def _set_bits(bitmap: bytes, order: str) -> list[int]:
    def read(code: str, width: int) -> list[int]:
        words = struct.unpack(f"{order}{256 // width}{code}", bitmap)
        return [bit for bit in range(256) if words[bit // width] >> bit % width & 1]

    # The bitmap is an array of longs, and only the host name's bit shows how wide they were.
    narrow, wide = read("I", 32), read("Q", 64)
    return narrow if Feature.HOSTNAME in narrow and Feature.HOSTNAME not in wide else wide
