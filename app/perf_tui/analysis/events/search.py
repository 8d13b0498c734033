"""Finds events by text, with a look at each distinct value and not at each event."""

import re
from collections.abc import Callable

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.model.details import FieldGroup, Label, Samples
from perf_parsers.model.events import NO_PRIORITY, PRIORITY_BASE
from perf_tui.analysis.events.listing import EventList, EventPage, has_own_rule
from perf_tui.analysis.filtering import Term, filtered, problem_text, terms_of
from perf_tui.index.snapshot import Snapshot

_EVENTS_AT_ONCE = 1 << 16
_TIMES = ("wait", "delay", "run")
# Any other name that a recorded tracepoint has, such as pid, picks only the events that have it.
_ALWAYS_COMMON = ("cpu", "tid")

Wording = Callable[[FieldGroup], list[Label]]  # gives events' text as it is shown, in pieces


def matching(events: EventList, samples: Samples, query: str, word: Wording) -> Column:
    """A mask. A query that the events' text holds as it is also matches, whatever its signs."""
    terms, whole = terms_of(query), query.strip().casefold()
    page = events.page(samples, with_times=any(term.field in _TIMES for term in terms))

    def test(term: Term) -> Column:
        if term.field:
            return _compared(events.snapshot, page, term, word)
        return np.asarray(np.any([_with_text(page, each, word) for each in term.phrases], axis=0))

    found = filtered(query, len(samples), test)
    if [(term.text, term.is_negated) for term in terms] != [(whole, False)] or "," in whole:
        return (found & bool(terms)) | _literal(events.snapshot, page, whole, word)
    return found


def no_event_text(snapshot: Snapshot, query: str) -> str:
    own = (name for event in snapshot.recording.events if event.samples for name in event.fields)
    fields = dict.fromkeys(("thread", "tid", "cpu", "event", *_TIMES, *own))
    return f"No event matches {query!r}.{problem_text(query, fields)}"


def _literal(snapshot: Snapshot, page: EventPage, text: str, word: Wording) -> Column:
    """As one phrase; or as one field with one value, spaces and all."""
    name, equals, value = text.partition("=")
    if equals:
        return _compared(snapshot, page, Term(text, False, name, "=", (value,)), word)
    return _with_text(page, text, word)


def _compared(snapshot: Snapshot, page: EventPage, term: Term, word: Wording) -> Column:
    """An event's own field comes first, and then what is known of any event."""
    if term.field == "event":  # with or without its system and its options
        forms = ("{}", "{}/*", "{}:*", "*:{}", "*:{}/*")
        term = term._replace(values=tuple(form.format(v) for v in term.values for form in forms))
    is_recorded = any(term.field in event.fields for event in snapshot.recording.events)
    common = (
        None
        if is_recorded and term.field not in _ALWAYS_COMMON
        else _common(snapshot, page, term.field)
    )
    if common is None:
        lacking = [group for group in page.groups if term.field not in group.fields]
        found = _with_text(page._replace(groups=lacking), term.text, word)
    else:
        found = term.holds(common) & (isinstance(common, Label) or common >= 0)
    for group in page.groups:
        if term.field in group.fields:
            found[group.rows] = term.holds(group.fields[term.field])
    return found


def _common(snapshot: Snapshot, page: EventPage, name: str) -> Column | Label | None:
    """Negative where it is unknown."""
    threads = page.samples.tid
    if name in ("tid", "pid", "prio"):
        priorities = np.where(
            snapshot.priorities == NO_PRIORITY, -1, snapshot.priorities + PRIORITY_BASE
        )
        numbers = {"tid": snapshot.tids, "pid": snapshot.pids, "prio": priorities}[name]
        return np.where(threads >= 0, numbers[threads.clip(0)], -1)
    others: dict[str, Column | Label] = {"cpu": page.samples.cpu, "event": page.names}
    others |= {"comm": page.comms, "thread": page.comms}
    return (others | {each: getattr(page, each) for each in _TIMES}).get(name)


def _with_text(page: EventPage, text: str, word: Wording) -> Column:
    """In its name, thread, kind of switch or fields. A number has to equal a field."""
    found = _holding(page.comms, text) | _holding(page.names, text) | _holding(page.switches, text)
    is_number = re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text)
    for group in page.groups:
        for values in group.fields.values():
            if isinstance(values, Label):
                found[group.rows] |= _holding(values, text)
            elif is_number:
                found[group.rows] |= values == int(text)
        if has_own_rule(group.tracepoint) and not text.isdecimal():
            texts = zip(*(piece.tolist() for piece in word(group)), strict=True)
            found[group.rows] |= np.array(
                [text in "".join(each).casefold() for each in texts] or False
            )
    return found


def _holding(label: Label, query: str) -> Column:
    verdicts = [
        query in v.casefold() if isinstance(v, str) else query == str(v) for v in label.values
    ]
    return np.array(verdicts, bool)[label.places]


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
