"""Tracepoint formats: the text that says where each field of a payload lies."""

import re
from pathlib import Path
from typing import NamedTuple

from perf_parsers.cursor import Cursor, text
from perf_parsers.errors import FormatError

TRACING_MAGIC = b"\x17\x08\x44tracing"
_NAME = re.compile(r"^name:\s*(\S+)", re.MULTILINE)
_ID = re.compile(r"^ID:\s*(\d{1,9})", re.MULTILINE)
_FIELD = re.compile(
    r"field:([^;\n]{1,200});\s*offset:\s*(\d{1,5});\s*size:\s*(\d{1,5});(?:\s*signed:\s*(\d);)?"
)
_DECLARATION = re.compile(r"(\w+)(\[[^\]]*\])?$")
_COUNT = re.compile(r"\[(\d{1,5})\]")
_STATE_LETTER = re.compile(r'\{\s*(0x[0-9a-fA-F]{1,16}|0|[1-9]\d{0,18})\s*,\s*"(\w)"\s*\}')
MODERN_STATES = dict(zip((1, 2, 4, 8, 16, 32, 64, 128), "SDTtXZPI", strict=True))


class Field(NamedTuple):
    offset: int
    size: int
    signed: bool = True
    is_text: bool = False
    is_array: bool = False
    located: str = ""  # "__data_loc" or "__rel_loc": the field says where its value lies
    is_pointer: bool = False
    elements: int = 0  # of an array whose declaration tells

    @property
    def dtype(self) -> str | None:
        """The numpy type of a plain integer field."""
        if self.is_array or self.located or self.size not in (1, 2, 4, 8):
            return None
        return f"{'i' if self.signed else 'u'}{self.size}"

    def element(self, place: int) -> "Field":
        size = self.size // self.elements if self.elements else 1
        return Field(self.offset + place * size, size, self.signed)

    @property
    def origin(self) -> int:
        """Where in the payload a located field's offset counts from."""
        return self.offset + self.size if self.located == "__rel_loc" else 0

    def number(self, payload: bytes, order: str) -> int:
        raw = payload[self.offset : self.offset + self.size]
        return int.from_bytes(raw, "little" if order == "<" else "big", signed=self.signed)

    def content(self, payload: bytes, order: str) -> bytes:
        if not self.located:
            return payload[self.offset : self.offset + self.size]
        place = self.number(payload, order)
        start = (place & 0xFFFF) + self.origin
        return payload[start : start + (place >> 16 & 0xFFFF)]

    def value(self, payload: bytes, order: str) -> int | str:
        if self.is_text:
            return text(self.content(payload, order))
        if self.is_pointer:
            return hex(self.number(payload, order))
        return self.number(payload, order) if self.dtype else self.content(payload, order).hex()


class TraceFormat(NamedTuple):
    name: str  # with its system, as in "sched:sched_switch"
    id: int
    fields: dict[str, Field]
    states: dict[int, str]  # the letter of each bit of prev_state
    print_rule: str = ""
    source: str = ""  # all of its text

    def agrees_with(self, other: "TraceFormat") -> bool:
        """Whether the other format has this one's fields in the same places."""
        return (self.name, self.states) == (other.name, other.states) and all(
            name in other.fields and other.fields[name][:2] == field[:2]
            for name, field in self.fields.items()
        )

    @property
    def own_fields(self) -> dict[str, Field]:
        """Without those that every tracepoint has."""
        return {name: each for name, each in self.fields.items() if not name.startswith("common_")}

    def state_bits(self, letters: str) -> int:
        return sum({bit & 0x7FFF for bit, letter in self.states.items() if letter in letters})

    def value(self, name: str, payload: bytes, order: str) -> int | str:
        value = self.fields[name].value(payload, order)
        if name == "prev_state" and isinstance(value, int):
            letters = [letter for bit, letter in self.states.items() if value & bit]
            return "|".join(letters) or ("R+" if value else "R")
        return value


def parse_format(system: str, source: str) -> TraceFormat:
    name, number = _NAME.search(source), _ID.search(source)
    if not name or not number:
        raise FormatError("a tracepoint format has no name or no ID")
    fields = {}
    for declaration, offset, size, signed in _FIELD.findall(source):
        if declared := _DECLARATION.search(declaration.strip()):
            located = next((k for k in ("__data_loc", "__rel_loc") if k in declaration), "")
            is_array = bool(declared[2])
            fields[declared[1]] = Field(
                int(offset),
                int(size),
                signed=signed == "1" if signed else "unsigned" not in declaration,
                is_text="char" in declaration and bool(is_array or located),
                is_array=is_array,
                located=located,
                is_pointer="*" in declaration and not is_array,
                elements=int(count[1]) if (count := _COUNT.fullmatch(declared[2] or "")) else 0,
            )
    rule = source.partition("print fmt:")[2].strip()
    states = {int(bit, 0): letter for bit, letter in _STATE_LETTER.findall(rule)}
    states = states or MODERN_STATES
    return TraceFormat(f"{system}:{name[1]}", int(number[1]), fields, states, rule, source)


def parse_tracing_data(data: bytes) -> list[TraceFormat]:
    cursor = Cursor(data, "<", "the tracing data")
    if cursor.take(len(TRACING_MAGIC)) != TRACING_MAGIC:
        raise FormatError("the tracing data has a wrong signature")
    cursor.terminated_text()
    cursor.order = ">" if cursor.take(6)[0] else "<"  # then the sizes of a long and a page
    for _ in ("header_page", "header_event"):
        cursor.terminated_text()
        cursor.take(cursor.u64())

    def system(name: str) -> list[TraceFormat]:
        return [parse_format(name, text(cursor.take(cursor.u64()))) for _ in range(cursor.u32())]

    formats = system("ftrace")
    for _ in range(cursor.u32()):
        formats += system(cursor.terminated_text())
    return formats


def read_format_folder(events: Path, wanted_ids: set[int], systems: str = "*") -> list[TraceFormat]:
    """Formats from tracefs's `events/` folder, or a copy of it."""
    formats = []
    for path in events.glob(f"{systems}/*/format") if wanted_ids else ():
        source = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        if (number := _ID.search(source)) and int(number[1]) in wanted_ids:
            formats.append(parse_format(path.parent.parent.name, source))
    return formats
