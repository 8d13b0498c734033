"""Reads entries of `.eh_frame` and `.debug_frame`. pyelftools takes several times as long."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from perf_parsers.cursor import Cursor
from perf_parsers.errors import FormatError

DW_EH_PE_absptr, DW_EH_PE_uleb128, DW_EH_PE_sleb128, DW_EH_PE_pcrel = 0x00, 0x01, 0x09, 0x10
_POINTER_CODES = {0x02: "H", 0x03: "I", 0x04: "Q", 0x0A: "h", 0x0B: "i", 0x0C: "q"}
_WHAT = "an unwinding table"
_LONG_FORM = 0xFFFFFFFF  # as a length, it says that 64 bits follow


class Common(NamedTuple):
    """A CIE: what some functions' entries share."""

    code_step: int
    data_step: int
    return_register: int
    augmentation: str
    pointer_encoding: int
    instructions: bytes


class Entry(NamedTuple):
    """An FDE, for the code from `start` to `end`."""

    common: Common
    start: int
    end: int
    instructions: bytes


class Entries:
    def __init__(self, data: bytes, order: str, word_size: int, address: int | None) -> None:
        """`address` is that of an `.eh_frame`; a `.debug_frame` has none."""
        self._data, self._order, self._address = data, order, address
        self._codes = _POINTER_CODES | {DW_EH_PE_absptr: "Q" if word_size == 8 else "I"}
        self._commons: dict[int, Common] = {}

    def at(self, offset: int) -> Entry:
        body, end, owner = self._open(offset)
        if owner is None:
            raise FormatError(f"{_WHAT} leads to no function's entry")
        common = self._common(owner)
        start = self._start(body, common)
        size = self._number(body, common.pointer_encoding)
        if common.augmentation.startswith("z"):
            body.take(body.varint())
        return Entry(common, start, start + size, body.take(end - body.position))

    def starts(self) -> Iterator[tuple[int, int]]:
        """Each entry's first address and its offset. Damage costs only what it hides."""
        offset = 0
        with suppress(FormatError):
            while offset + 8 <= len(self._data):
                body, end, owner = self._open(offset)
                try:
                    start = 0 if owner is None else self._start(body, self._common(owner))
                except FormatError:
                    start = 0  # as the linker leaves what it discards
                if 0 < start < 1 << 63:
                    yield start, offset
                offset = end

    def _open(self, offset: int) -> tuple[Cursor, int, int | None]:
        """What follows its header, where it ends, and for an FDE the offset of its CIE."""
        body, code = Cursor(self._data, self._order, _WHAT, max(offset, 0)), "I"
        if (length := body.u32()) == _LONG_FORM:
            length, code = body.u64(), "I" if self._address is not None else "Q"
        here = body.position
        owner = body.unpack(code)[0] if length else 0
        if not length or owner in ((_LONG_FORM, 2**64 - 1) if self._address is None else (0,)):
            return body, here + length, None
        return body, here + length, owner if self._address is None else here - owner

    def _common(self, offset: int) -> Common:
        if offset not in self._commons:
            body, end, _ = self._open(offset)
            version, augmentation = body.byte(), body.terminated_text()
            body.take(2 if version >= 4 else 0)  # the sizes of an address and of a segment
            code_step, data_step = body.varint(), body.signed_varint()
            link = body.byte() if version == 1 else body.varint()
            encoding = self._pointer_encoding(body, augmentation)
            instructions = body.take(end - body.position)
            self._commons[offset] = Common(
                code_step, data_step, link, augmentation, encoding, instructions
            )
        return self._commons[offset]

    def _pointer_encoding(self, body: Cursor, augmentation: str) -> int:
        """Each letter after the z announces some of the data."""
        if augmentation.startswith("z"):
            data = Cursor(body.take(body.varint()), self._order, _WHAT)
            for letter in augmentation:
                if letter == "R":
                    return data.byte()
                if letter == "P":
                    self._number(data, data.byte())
                elif letter == "L":
                    data.byte()
        return DW_EH_PE_absptr

    def _start(self, body: Cursor, common: Common) -> int:
        is_relative = common.pointer_encoding & 0x70 == DW_EH_PE_pcrel
        here = (self._address or 0) + body.position
        return here * is_relative + self._number(body, common.pointer_encoding)

    def _number(self, body: Cursor, encoding: int) -> int:
        if code := self._codes.get(encoding & 0x0F):
            return int(body.unpack(code)[0])
        if encoding & 0x0F == DW_EH_PE_uleb128:
            return body.varint()
        if encoding & 0x0F == DW_EH_PE_sleb128:
            return body.signed_varint()
        raise FormatError(f"{_WHAT} has a pointer of the unknown kind {encoding:#x}")
