"""Finds events by text, without decoding each one."""

from collections.abc import Callable

import numpy as np

from perf_parsers.abi import Record, Sample
from perf_parsers.batch import Samples
from perf_parsers.block import Block
from perf_parsers.columns import Column, spans, split_by
from perf_parsers.interning import group_rows, scramble
from perf_parsers.layout import SampleFields
from perf_parsers.tracing import Field, TraceFormat
from perf_tui.analysis.events import SWITCH_WORDS, EventList, EventRow, event_name
from perf_tui.analysis.profile import comm_names

_EVENTS_AT_ONCE = 1 << 16


def matching(events: EventList, samples: Samples, query: str) -> Column:
    """A mask of the events whose name, thread, kind of switch or any text field holds the query.

    A number, or `field=value`, has to equal a field.
    """
    snapshot, query = events.snapshot, query.strip().casefold()
    names, places = comm_names(snapshot, snapshot.contexts_at(samples.tid, samples.time))
    found: Column = np.array([query in name.casefold() for name in names], bool)[places]
    block = events.raw(samples)
    for number, rows in split_by(samples.event, np.arange(len(samples))):
        event = snapshot.recording.events[number] if number >= 0 else None
        if query in event_name(snapshot, number).casefold():
            found[rows] = True
        elif event and event.format and event.attr.has(Sample.RAW):
            fields = SampleFields(block, event.attr, rows)
            key = _deciding_key(event.format, fields, query)
            found[rows] |= _by_example(events, samples[rows], key, query)
        elif -number in (Record.SWITCH, Record.SWITCH_CPU_WIDE):
            key = block.misc[rows] * np.uint64(2) + (samples.tid[rows] == 0)
            if number == -Record.SWITCH_CPU_WIDE:
                key = scramble(block.read("u8", block.starts[rows], 8)) + key
            found[rows] |= _by_example(events, samples[rows], key, query)
        elif event is None:
            found[rows] |= _by_example(events, samples[rows], rows, query)
    return found


def find(
    events: EventList, query: str, origin: int, step: int, is_cancelled: Callable[[], bool]
) -> int | None:
    """The nearest match from `origin` on, forwards or backwards, wrapping round once."""
    count = len(events)
    legs = [(origin, count), (0, origin)] if step > 0 else [(0, origin + 1), (origin + 1, count)]
    for begin, end in legs:
        for first in range(max(begin, 0), end, _EVENTS_AT_ONCE)[::step]:
            if is_cancelled():
                return None
            samples = events.samples(first, min(first + _EVENTS_AT_ONCE, end))
            if len(hits := np.flatnonzero(matching(events, samples, query))):
                return first + int(hits[::step][0])
    return None


def _row_matches(row: EventRow, query: str) -> bool:
    name, equals, wanted = query.partition("=")
    if equals and name in row.fields:
        return str(row.fields[name]).casefold() == wanted
    return query in row.switch.casefold() or any(
        query in value.casefold() if isinstance(value, str) else query == str(value)
        for value in row.fields.values()
    )


def _by_example(events: EventList, samples: Samples, keys: Column, query: str) -> Column:
    """Decodes one event for each key."""
    groups, firsts = group_rows(keys)
    verdicts = [_row_matches(row, query) for row in events.decode(samples[firsts])]
    return np.array(verdicts, bool)[groups]


def _deciding_key(layout: TraceFormat, fields: SampleFields, query: str) -> Column:
    """Events share a key only if they agree in all that the query could match."""
    name, equals, wanted = query.partition("=")
    own = {n: field for n, field in layout.fields.items() if not n.startswith("common_")}
    if equals and name in own:
        own, query = {name: own[name]}, wanted
    (at, sizes), block = fields.payloads(), fields.block
    key = np.zeros(len(fields), np.uint64)
    for field_name, field in own.items():
        if field.is_text or field.located or field.is_array:
            value = _hash_bytes(block, at, sizes, field)
        else:
            value = block.read(field.dtype or "u1", at + np.minimum(field.offset, sizes))
            if field_name != "prev_state" and not field.is_pointer:  # those are shown as text
                value = value == int(query) if query.removeprefix("-").isdecimal() else at < 0
        key = scramble(key) + value.astype(np.uint64)
    if any(query in words.casefold() for words in SWITCH_WORDS.values()):
        key = scramble(key) + (fields.number(Sample.TID, "i4", 4) == 0)
    return key


def _hash_bytes(block: Block, payloads: Column, sizes: Column, field: Field) -> Column:
    start, length = np.minimum(field.offset, sizes), np.full(len(sizes), field.size)
    if field.located:
        place = block.read("u4", payloads + start).astype(np.int64)
        start = (place & 0xFFFF) + (field.located == "__rel_loc") * (field.offset + 4)
        start, length = np.minimum(start, sizes), place >> 16
    words = (np.minimum(length, sizes - start) + 7) // 8
    steps = spans(np.zeros_like(words), words)
    values = block.read("u8", np.repeat(payloads + start, words) + steps * 8)
    hashes = np.zeros(len(sizes), np.uint64)
    np.add.at(
        hashes, np.repeat(np.arange(len(sizes)), words), scramble(values + steps.view(np.uint64))
    )
    return hashes
