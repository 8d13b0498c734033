"""The symbol tables that simpleperf puts in its recordings."""

from collections import defaultdict
from collections.abc import Iterator

from perf_parsers.cursor import Cursor, text
from perf_parsers.errors import FormatError
from perf_parsers.model.info import RecordedSymbols

DSO_KERNEL_MODULE, DSO_ELF_FILE, DSO_DEX_FILE = 1, 2, 3
_UNKNOWN_OFFSET = (1 << 64) - 1
_VARINT, _SIZED = 0, 2  # protobuf's wire types


def files(body: Cursor) -> Iterator[tuple[str, RecordedSymbols]]:
    """The `file` section."""
    for entry in _entries(body):
        path, (kind, lowest, count) = entry.terminated_text(), entry.unpack("IQI")
        symbols = [(entry.u64(), entry.u32(), entry.terminated_text()) for _ in range(count)]
        has_offset = kind in (DSO_KERNEL_MODULE, DSO_ELF_FILE) and entry.remaining
        yield path, _table(kind, lowest, entry.u64() if has_offset else _UNKNOWN_OFFSET, symbols)


def protobuf_files(body: Cursor) -> Iterator[tuple[str, RecordedSymbols]]:
    """The `file2` section: the same, as FileFeature messages."""
    for entry in _entries(body):
        numbers, parts = _message(entry.rest())
        symbols = [
            (own[1], own[2], text(b"".join(name[3]))) for own, name in map(_message, parts[4])
        ]
        offset = next((_message(each)[0][1] for each in parts[6] + parts[7]), _UNKNOWN_OFFSET)
        yield text(b"".join(parts[1])), _table(numbers[2], numbers[3], offset, symbols)


def _table(
    kind: int, lowest: int, offset: int, symbols: list[tuple[int, int, str]]
) -> RecordedSymbols:
    """`offset` is that of the lowest address: in a program's file, or in a module's memory."""
    if kind not in (DSO_KERNEL_MODULE, DSO_ELF_FILE):
        return RecordedSymbols(symbols, "file" if kind == DSO_DEX_FILE else "memory", 0)
    if offset == _UNKNOWN_OFFSET:
        return RecordedSymbols(symbols, "map", lowest)
    return RecordedSymbols(symbols, "file" if kind == DSO_ELF_FILE else "map", lowest - offset)


def _entries(body: Cursor) -> Iterator[Cursor]:
    while body.remaining:
        yield Cursor(body.take(body.u32()), body.order, "a file's symbols")


def _message(raw: bytes) -> tuple[dict[int, int], dict[int, list[bytes]]]:
    """Its numbers and its sized parts, by field."""
    numbers, parts = defaultdict[int, int](int), defaultdict[int, list[bytes]](list)
    cursor = Cursor(raw, "<", "a file's symbols")
    while cursor.remaining:
        field, wire_type = divmod(cursor.varint(), 8)
        if wire_type == _VARINT:
            numbers[field] = cursor.varint()
        elif wire_type == _SIZED:
            parts[field].append(cursor.take(cursor.varint()))
        else:
            raise FormatError(f"a file's symbols have a field of wire type {wire_type}")
    return numbers, parts
