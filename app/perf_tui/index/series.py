"""What a family of events says about the pairing of its readings."""

from typing import NamedTuple

MOST_SERIES = 127


class Scope:
    """Where an end is looked for."""

    THREAD = 0
    CPU = 1
    MACHINE = 2  # among the spans of one label


class Repeat:
    """What a beginning means for a span of the same scope and key that is still open."""

    REPLACES = 0  # in a thread or on a CPU, so does one with another key
    IS_IGNORED = 1
    NESTS = 2


class Series(NamedTuple):
    kind: str
    scope: int = Scope.THREAD
    repeat: int = Repeat.REPLACES
    name: str = ""  # tells apart the series of one kind
    empty_key: int | None = None  # the key by which a beginning with no amount is ended


ARGUMENTS = Series("call argument")
