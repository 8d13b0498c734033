"""The words in which a family says what it wants."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from perf_parsers.model.wishes import Role
from perf_tui.index.series import Series

Events = Mapping[str, int]  # the number of each tracepoint that a recording can decode


class Rule(NamedTuple):
    """A `Wish`, with its event and its series by name."""

    series: Series
    tracepoint: str
    role: int
    key: str | int = 0
    label: str | int = 0
    amount: str | int = 0


class Names(Protocol):
    """What a label can refer to."""

    def text(self, number: int) -> str: ...
    def tracepoint(self, event: int) -> str: ...
    def kernel_function(self, address: int) -> str: ...
    def system_call(self, number: int) -> str: ...
    def device(self, number: int) -> str: ...


Namer = Callable[[int, Names], str]  # of a span, by its label


class Recorded(NamedTuple):
    """An event for `perf-tui record --with`. One that the kernel lacks is left out."""

    tracepoint: str
    has_stack: bool = False
    leaves_out_recorder: bool = False  # whose work on these events would make more of them


def pair(
    events: Events,
    series: Series,
    begin: str,
    end: str,
    key: str | int = 0,
    label: str | int = 0,
    amount: str | int = 0,
    result: str | int = 0,
) -> Iterator[Rule]:
    """Nothing, unless both were recorded."""
    if begin in events and end in events:
        yield Rule(series, begin, Role.BEGIN, key, label, amount)
        yield Rule(series, end, Role.END, key, label, result)
