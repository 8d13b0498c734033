"""What `perf-tui record` writes between a file's attrs and its records, where perf does not look.

It says which of our conventions the records follow. It also has the features that are needed to
read them, which perf's format keeps for the end of a finished file.
"""

import struct
from collections.abc import Callable, Mapping
from functools import partial

from perf_parsers.cursor import Cursor
from perf_parsers.errors import FormatError
from perf_parsers.perf.description import Description, Series
from perf_parsers.perf.features import apply_feature

VERSION = 1
_MAGIC = b"PERF-TUI"


def pack_preamble(description: Description, features: Mapping[int, bytes]) -> bytes:
    pack = partial(struct.pack, description.order + "II")
    sections = b"".join(pack(number, len(body)) + body for number, body in features.items())
    whole = _MAGIC + pack(VERSION, description.series) + pack(len(features), 0) + sections
    return whole + bytes(-len(whole) % 8)


def apply_preamble(description: Description, room: int, read: Callable[[int], bytes]) -> None:
    """`read` gives the first so many of the `room` bytes. Other writers leave none, or zeros."""
    if room < len(_MAGIC) or read(len(_MAGIC)) != _MAGIC:
        return
    body = Cursor(read(room), description.order, "its preamble", len(_MAGIC))
    description.own_version, description.series, count = body.unpack("III4x")
    if description.own_version > VERSION:
        raise FormatError("it is from a newer perf-tui")
    if description.series not in (Series.NONE, Series.PIECES, Series.DUMPS):
        raise FormatError("its preamble is damaged")
    for _ in range(count):
        feature, size = body.unpack("II")
        apply_feature(description, feature, partial(bytes, body.take(size)))
