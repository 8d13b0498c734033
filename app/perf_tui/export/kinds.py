"""How our earlier outputs are known, those of every released version too."""

import os
import re
from typing import BinaryIO

from perf_tui.writing import Kind, lacks_our_mark

_START_BYTES, _MOST_LINE_BYTES = 1024, 1 << 24
_PAGE = re.compile(rb"<!doctype html>\n.*\n:root \{ color-scheme: light dark; --faint:", re.DOTALL)
_FLAME_GRAPH = re.compile(rb"<\?xml.*\n<svg .*\n<style>text\{font:12px monospace;fill:#111;")
_CHROME = b'{"displayTimeUnit": "ns", "otherData": {"origin_ns": '
_PERFETTO = b"\n\x04P\x01h\x01\n"  # a packet with only our sequence's number and its first flag
_STATES = (";[preempted]", ";[woken]", ";[sleeping]", ";[blocked]", ";[off-cpu]")
_FOLDED_LINE = re.compile(r"([^;]*;.*?)(?: \d+){1,2}\n")


def _is_export(file: BinaryIO) -> bool:
    start = file.read(_START_BYTES)
    if start.startswith((_CHROME, _PERFETTO)) or _FLAME_GRAPH.match(start):
        return True
    file.seek(0)
    return _is_folded(file)


def _is_folded(file: BinaryIO) -> bool:
    """Other profilers write the format too, but none with our states, and not all in order."""
    last, has_states = "", False
    for line in iter(lambda: file.readline(_MOST_LINE_BYTES), b""):
        found = _FOLDED_LINE.fullmatch(line.decode(errors="replace"))
        if not found or found[1] < last:
            return False
        last, has_states = found[1], has_states or found[1].endswith(_STATES)
    return has_states or not lacks_our_mark(file)


def _is_table(file: BinaryIO) -> bool:
    """A Parquet file ends with the size of its footer, which names its columns."""
    if (size := file.seek(0, os.SEEK_END)) < 8:
        return False
    file.seek(size - 8)
    footer_size, magic = int.from_bytes(file.read(4), "little"), file.read(4)
    file.seek(max(size - 8 - footer_size, 0))
    return magic == b"PAR1" and b"clock_offset_ns" in file.read(_START_BYTES)


PAGE = Kind("page from diagnose", lambda file: bool(_PAGE.match(file.read(_START_BYTES))))
EXPORT = Kind("earlier export", _is_export)
TABLE = Kind("exported table", _is_table)
