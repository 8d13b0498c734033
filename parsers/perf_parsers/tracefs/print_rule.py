"""Shows a payload as its format's own `print fmt` means it."""

import re
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from perf_parsers.cursor import text
from perf_parsers.errors import FormatError
from perf_parsers.native import ALL_BITS
from perf_parsers.tracefs.expressions import BINARY, UNARY, Node, parse_arguments
from perf_parsers.tracefs.formats import Field

Value = int | str | bytes

_CONVERSION = re.compile(
    r"%([-+ #0]*)(\d{0,2}|\*)(?:\.(\d{0,3}|\*))?(hh|h|ll|l|L|z|Z|t|j|)(p[a-zA-Z0-9]*|[diuxXocs%])"
)
_BITS = {"hh": 8, "h": 16, "": 32}
_CAST_BITS = re.compile(r"\b_*[su](8|16|32)\b|(char)$|(short)( int)?$|^(unsigned|(unsigned )?int)$")
_CODE_POINTERS = ("ps", "pS", "pf", "pF", "pB")
# The kernel leaves these enums in its rules by name.
_CONSTANTS = {
    **{"NULL": 0, "false": 0, "true": 1},
    **{f"IOPRIO_CLASS_{name}": n for n, name in enumerate(("NONE", "RT", "BE", "IDLE"))},
    **{
        f"HRTIMER_MODE_{base}{pinned}{context}": a | b | c
        for base, a in (("ABS", 0), ("REL", 1))
        for pinned, b in (("", 0), ("_PINNED", 2))
        for context, c in (("", 0), ("_SOFT", 4), ("_HARD", 8))
    },
    **{
        f"TCP_{name}": n
        for n, name in enumerate(
            (
                *("ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"),
                *("CLOSE", "CLOSE_WAIT", "LAST_ACK", "LISTEN", "CLOSING", "NEW_SYN_RECV"),
            ),
            1,
        )
    },
}


class Piece(NamedTuple):
    """Some text, and then one conversion."""

    before: str
    conversion: tuple[str, ...] = ()  # flags, width, precision, length and letter
    arguments: tuple[Node, ...] = ()

    @property
    def is_address(self) -> bool:
        """It may have a name in the kernel."""
        return self.conversion[4:] in [(each,) for each in ("p", "px", "pK", *_CODE_POINTERS)]

    @property
    def is_code(self) -> bool:
        return self.conversion[4] in _CODE_POINTERS

    def shown(self, rows: list[list[Value]]) -> list[str]:
        """Each row has the values of its arguments."""
        flags, width, precision, length, letter = self.conversion
        if len(self.arguments) == 1:
            return list(map(_converter(*self.conversion), (value for (value,) in rows)))
        found = []
        for *sizes, value in rows:
            cells, most = (str(sizes.pop(0)) if n == "*" else n for n in (width, precision))
            found.append(_converter(flags, cells, most, length, letter)(value))
        return found

    def field_names(self) -> set[str]:
        """Helpers such as `__get_str` take a field by its bare name."""
        nodes = (node for argument in self.arguments for node in argument.walk())
        return {str(node.value) for node in nodes if node.kind in ("field", "name")}


def _converter(
    flags: str, width: str, precision: str, length: str, letter: str
) -> Callable[[Value], str]:
    if letter.startswith("p"):
        return partial(_pointer, letter)
    most = int(precision) if precision.isdecimal() else None
    digits = int(precision[:2]) if precision.isdecimal() else 0
    cells = min(int(width), 64) if width.isdecimal() else 0
    pad = str.ljust if "-" in flags else str.zfill if "0" in flags and letter != "s" else str.rjust
    bits, is_signed = _BITS.get(length, 64), letter in "di"
    style = "#" * ("#" in flags and letter in "xX") + letter.strip("iu")

    def number(value: Value) -> str:
        return pad(format(_wrapped(_number(value), bits, is_signed), style).zfill(digits), cells)

    if letter == "s":
        return lambda value: pad(_text(value)[:most], cells)
    if letter == "c":
        return lambda value: pad(chr(_number(value) & 0x7F).strip("\0"), cells)
    return number


@lru_cache(maxsize=1024)
def pieces_of(rule: str) -> list[Piece] | None:
    """None for a rule that is beyond this reader."""
    with suppress(FormatError, StopIteration):
        match parse_arguments(rule):
            case [Node("text", str(template)), *arguments]:
                return _pieces(template, map(_with_constants_folded, arguments))
    return None


def _pieces(template: str, arguments: Iterator[Node]) -> list[Piece]:
    pieces, at = [], 0
    for found in _CONVERSION.finditer(template):
        before, conversion, at = template[at : found.start()], found.groups(""), found.end()
        if conversion[4] == "%":
            pieces.append(Piece(before + "%"))
        else:
            own = [next(arguments) for _ in range(1 + conversion.count("*"))]
            pieces.append(Piece(before, conversion, tuple(own)))
    return [*pieces, Piece(template[at:].rstrip())]


class Payload(NamedTuple):
    """Raises `FormatError` for an expression that needs more than the payload."""

    fields: dict[str, Field]
    raw: bytes
    order: str

    def number(self, node: Node) -> int:
        return _number(self.value(node))

    def value(self, node: Node) -> Value:
        match node:
            case Node("number" | "text", constant):
                return constant
            case Node("field" | "name", str(name)) if name in self.fields:
                return self._field(self.fields[name])
            case Node("name", str(name)) if name in _CONSTANTS:
                return _CONSTANTS[name]
            case Node("index", _, (Node("field", str(name)), place)) if name in self.fields:
                array = self.fields[name]
                return self._field(array.element(self.number(place) % max(array.elements, 1)))
            case Node("cast", str(words), (inner,)):
                return _cast(words, self.value(inner))
            case Node("unary", str(sign), (inner,)):
                return int(UNARY[sign](self.number(inner)))
            case Node("binary", str(sign), (left, right)):
                result = int(BINARY[sign](self.number(left), self.number(right)))
                return result if result.bit_length() <= 64 else result & ALL_BITS
            case Node("choice", _, (condition, if_true, if_false)):
                return self.value(if_true if self.value(condition) else if_false)
            case Node("call", str(name), arguments):
                return self._call(name.lstrip("_").removesuffix("_u64"), arguments)
        raise FormatError("a print rule needs what only the kernel knows")

    def _field(self, field: Field) -> Value:
        return (field.number if field.dtype else field.content)(self.raw, self.order)

    def _call(self, name: str, arguments: tuple[Node, ...]) -> Value:
        match name, arguments:
            case ("get_str" | "get_rel_str" | "get_dynamic_array" | "get_sockaddr", (field,)):
                return self.value(field)
            case ("get_dynamic_array_len", (field,)):
                return len(_bytes(self.value(field)))
            case ("get_bitmask" | "get_cpumask", (field,)):
                return f"{int.from_bytes(_bytes(self.value(field)), 'little'):x}"
            case ("print_hex" | "print_hex_str", (data, length)):
                raw = _bytes(self.value(data))[: self.number(length)]
                return raw.hex(" ") if name == "print_hex" else raw.hex()
            case ("print_symbolic", (value, *table)):
                number = self.number(value)
                names = (word for own, word in _table(table) if not (own ^ number) & ALL_BITS)
                return next(names, f"{number & ALL_BITS:#x}")
            case ("print_flags", (value, separator, *table)):
                return _text(self.value(separator)).join(_flags(self.number(value), table))
            case ("builtin_expect", (value, _)):
                return self.value(value)
        raise FormatError("a print rule calls a function of the kernel")


def _with_constants_folded(node: Node) -> Node:
    """A table of flags has hundreds of terms, which would be worked out for every event."""
    node = node._replace(parts=tuple(map(_with_constants_folded, node.parts)))
    if node.kind in ("name", "cast", "unary", "binary", "choice"):
        with suppress(FormatError):
            return Node("number", Payload({}, b"", "<").number(node))
    return node


def _table(entries: list[Node]) -> Iterator[tuple[int, str]]:
    """Without those whose number is an enum that we do not know."""
    for entry in entries:
        match entry.parts:
            case (Node("number", int(number)), Node("text", str(word))):
                yield number, word


def _flags(bits: int, table: list[Node]) -> Iterator[str]:
    for mask, word in _table(table):
        if mask and bits & mask == mask:
            bits &= ~mask
            yield word
    yield from [f"{bits & ALL_BITS:#x}"] * bool(bits)


def _number(value: Value) -> int:
    if not isinstance(value, int):
        raise FormatError("a print rule computes with an address")
    return value


def _bytes(value: Value) -> bytes:
    return value if isinstance(value, bytes) else b""


def _text(value: Value) -> str:
    """A string that lies in the kernel can only be shown by its address."""
    if isinstance(value, int):
        return f"{value & ALL_BITS:#x}"
    return text(value) if isinstance(value, bytes) else value


def _wrapped(number: int, bits: int, is_signed: bool) -> int:
    number &= (1 << bits) - 1
    return number - (number >> bits - 1 << bits) * is_signed


def _cast(words: str, value: Value) -> Value:
    if not isinstance(value, int):
        return value
    narrow, is_signed = _CAST_BITS.search(words), not re.search(r"unsigned|\b_*u\d|\*", words)
    if not narrow:
        return _wrapped(value, 64, is_signed) if re.search(r"long|64|\*", words) else value
    return _wrapped(
        value, int(narrow[1] or (8 if narrow[2] else 16 if narrow[3] else 32)), is_signed
    )


def _pointer(letter: str, value: Value) -> str:
    if not isinstance(value, bytes):
        return _text(value)
    with suppress(ValueError, IndexError):
        if letter.lower().startswith(("pi4", "pi6")):
            return _host(value[: 4 if letter[2] == "4" else 16])
        if letter.lower().startswith("pis"):  # a sockaddr_in, or a sockaddr_in6
            is_inet = socket.AF_INET in value[:2]
            host = _host(value[4:8]) if is_inet else f"[{_host(value[8:24])}]"
            return f"{host}:{value[2] << 8 | value[3]}" if "p" in letter[1:] else host.strip("[]")
    return value[:6].hex(":") if letter == "pM" else value.hex()


def _host(raw: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(raw) == 4 else socket.AF_INET6, raw)
