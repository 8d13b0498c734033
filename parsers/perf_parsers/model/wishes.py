"""What the reader of a recording is asked to keep of events beyond the scheduler's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# The series of the first argument of the system call in which a thread switches out. It needs no
# wish, as it comes from the user registers.
CALL_ARGUMENTS = 0


class Role:
    """What a reading does to its series."""

    POINT = 0  # it stands alone
    BEGIN = 1
    SERVE = 2  # the span leaves its queue; it begins here if it was in none
    END = 3
    CANCEL = 4


class Wish(NamedTuple):
    """One reading for each hit of an event.

    Its three values are each a constant, or the name of a field. Of names with `|` between, the
    first that the event has is taken, and with none the value is 0. Text becomes its place in the
    batch's `names`, and an array its first element.
    """

    event: int
    series: int
    role: int
    key: str | int = 0  # tells which beginning an end belongs to
    label: str | int = 0
    amount: str | int = 0  # limited to 32 bits


# Is given each event's tracepoint; an empty name for an event that is of no use.
Wishing = Callable[[tuple[str, ...]], Sequence[Wish]]
