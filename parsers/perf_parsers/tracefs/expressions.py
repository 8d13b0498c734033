"""The C expressions of a tracepoint's print rule. They are parsed, and never run as code."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from perf_parsers.errors import FormatError

_TOKEN = re.compile(
    r"""\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\w+|->|<<|>>|[<>=!]=|&&|\|\||\S)""", re.DOTALL
)
_NUMBER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|\d{1,20})[uUlL]{0,3}")
_TYPE_WORD = re.compile(
    r"(un)?signed|char|short|int|long|bool|void|const|struct|enum|_*[su]\d+|_*[lb]e\d+|\w+_t"
)
_MOST_DEPTH = 80
_WIDTH = 64

# From the loosest binding to the tightest.
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    *({"|": operator.or_}, {"^": operator.xor}, {"&": operator.and_}),
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << b % _WIDTH, ">>": lambda a, b: a >> b % _WIDTH},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: b and a // b, "%": lambda a, b: b and a % b},
]
BINARY = {sign: apply for level in _LEVELS for sign, apply in level.items()}
UNARY: dict[str, Callable[[int], int]] = {
    **{"-": operator.neg, "+": operator.pos},
    **{"~": operator.invert, "!": operator.not_},
}
_BINDING = {sign: place for place, level in enumerate(_LEVELS, 1) for sign in level}


class Node(NamedTuple):
    """`kind` is number, text, name, field, index, cast, call, list, unary, binary or choice."""

    kind: str
    value: int | str = ""
    parts: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def parse_arguments(source: str) -> list[Node]:
    """Raises `FormatError` for C that is more than an expression, as some rules have."""
    parser = _Parser(_TOKEN.findall(source))
    return list(parser.until(""))


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens, self._at, self._depth = [*tokens, "", ""], 0, 0

    def _peek(self) -> str:
        return self._tokens[self._at]

    def _take(self, expected: str | None = None) -> str:
        token = self._peek()
        if token != expected if expected is not None else not token:
            raise FormatError("a print rule is no list of expressions")
        self._at += bool(token)
        return token

    def _accept(self, token: str) -> bool:
        return self._peek() == token and bool(self._take())

    def until(self, closing: str) -> tuple[Node, ...]:
        found = []
        while self._peek() != closing:
            found.append(self._choice())
            if not self._accept(","):
                break
        self._take(closing)
        return tuple(found)

    def _deeper(self) -> None:
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise FormatError("a print rule is nested too deeply")

    def _choice(self) -> Node:
        depth = self._depth
        self._deeper()
        node = self._binary(1)
        if self._accept("?"):
            if_true = self._choice()
            self._take(":")
            node = Node("choice", "", (node, if_true, self._choice()))
        self._depth = depth
        return node

    def _binary(self, least: int) -> Node:
        node, depth = self._unary(), self._depth
        while _BINDING.get(sign := self._peek(), 0) >= least:
            self._take()
            self._deeper()
            node = Node("binary", sign, (node, self._binary(_BINDING[sign] + 1)))
        self._depth = depth
        return node

    def _unary(self) -> Node:
        token = self._take()
        if token in UNARY:
            self._deeper()
            return Node("unary", token, (self._unary(),))
        if token == "(" and _TYPE_WORD.fullmatch(self._peek()):
            self._deeper()
            words = " ".join(iter(self._take, ")"))
            return Node("cast", words, (self._unary(),))
        node = self._primary(token)
        if self._accept("["):
            node = Node("index", "", (node, *self.until("]")))
        return node

    def _primary(self, token: str) -> Node:
        if token == "(":
            node = self._choice()
            self._take(")")
            if node == Node("name", "REC") and self._accept("->"):
                return Node("field", self._take())
            return node
        if token == "{":
            return Node("list", "", self.until("}"))
        if token.startswith('"'):
            text = _unescaped(token)
            while self._peek().startswith('"'):
                text += _unescaped(self._take())
            return Node("text", text)
        if token.startswith("'") and len(token) > 2:
            return Node("number", ord(_unescaped(token)[:1] or "\0"))
        if number := _NUMBER.fullmatch(token):
            is_octal = re.fullmatch(r"0[0-7]+", number[1])
            return Node(
                "number", int(number[1], 8 if is_octal else 16 if "x" in token.lower() else 10)
            )
        if not token.isidentifier():
            raise FormatError("a print rule is no list of expressions")
        if token == "REC" and self._accept("->"):
            return Node("field", self._take())
        return Node("call", token, self.until(")")) if self._accept("(") else Node("name", token)


def _unescaped(literal: str) -> str:
    return re.sub(
        r"\\(.)", lambda m: {"n": " ", "t": " ", "0": "\0"}.get(m[1], m[1]), literal[1:-1]
    )
