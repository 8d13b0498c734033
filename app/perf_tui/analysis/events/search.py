"""Finds events by text, with a look at each distinct value and not at each event."""

import re
from collections.abc import Callable

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.model.details import FieldGroup, Label, Samples
from perf_tui.analysis.events.listing import EventList, has_own_rule

_EVENTS_AT_ONCE = 1 << 16

Wording = Callable[[FieldGroup], list[Label]]  # gives events' text as it is shown, in pieces


def matching(events: EventList, samples: Samples, query: str, word: Wording) -> Column:
    """A mask of the events whose name, thread, kind of switch or text holds the query.

    A number, or `field=value`, has to equal a field.
    """
    page, query = events.page(samples, with_times=False), query.strip().casefold()
    name, equals, wanted = query.partition("=")
    found = _holding(page.comms, query) | _holding(page.names, query)
    is_that_switch = _holding(page.switches, query)
    for group in page.groups:
        rows, fields = group.rows, group.fields
        if equals and name in fields:
            found[rows] |= _equal(fields[name], wanted)
            continue
        found[rows] |= is_that_switch[rows]
        for values in fields.values():
            found[rows] |= (
                _holding(values, query) if isinstance(values, Label) else _equal(values, query)
            )
        if has_own_rule(group) and not query.isdecimal():
            texts = zip(*(piece.tolist() for piece in word(group)), strict=True)
            found[rows] |= np.array([query in "".join(each).casefold() for each in texts] or False)
    return found


def _holding(label: Label, query: str) -> Column:
    verdicts = [
        query in v.casefold() if isinstance(v, str) else query == str(v) for v in label.values
    ]
    return np.array(verdicts, bool)[label.places]


def _equal(values: Column | Label, wanted: str) -> Column:
    if isinstance(values, Label):
        return np.array([str(v).casefold() == wanted for v in values.values], bool)[values.places]
    is_number = re.fullmatch(r"0|-?[1-9][0-9]{0,19}", wanted)
    return np.asarray(values == int(wanted)) if is_number else np.zeros(len(values), bool)


def find(
    events: EventList,
    word: Wording,
    query: str,
    origin: int,
    step: int,
    is_cancelled: Callable[[], bool],
) -> int | None:
    """The nearest match from `origin` on, forwards or backwards, wrapping round once."""
    count = len(events)
    legs = [(origin, count), (0, origin)] if step > 0 else [(0, origin + 1), (origin + 1, count)]
    for begin, end in legs:
        for first in range(max(begin, 0), end, _EVENTS_AT_ONCE)[::step]:
            if is_cancelled():
                return None
            samples = events.samples(first, min(first + _EVENTS_AT_ONCE, end))
            if len(hits := np.flatnonzero(matching(events, samples, query, word))):
                return first + int(hits[::step][0])
    return None
