"""Many events as lines of a table."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from perf_parsers.interning import group_rows
from perf_parsers.model.details import FieldGroup, Label
from perf_parsers.model.events import Flag
from perf_tui.analysis.events.listing import EventPage
from perf_tui.analysis.explain.code import Code
from perf_tui.present.cells import labelled, moment_parts, moments, rounded, texts, worded
from perf_tui.present.event_fields import field_pieces
from perf_tui.present.text import fit, safe, shown_name, width
from perf_tui.present.units import DASH, duration

# Each column after the time has its heading, its width, and whether it is aligned right.
_COLUMNS = (
    *(("CPU", 3, True), ("Thread", 16, False), ("TID", 7, True), ("Event", 26, False)),
    *(("Switch", 11, False), ("Wait", 8, True), ("Delay", 8, True), ("Run", 8, True)),
)
_LEAST_TIME_WIDTH = 15
_NO_SWITCH = -2
_FEW = 32


class EventTable:
    def __init__(self, code: Code, wall_clock_offset: int | None) -> None:
        self._code, snapshot = code, code.snapshot
        longest = max(
            (width(safe(e.name)) for e in snapshot.recording.events if e.samples), default=0
        )
        self._columns = [
            (heading, max(cells, longest * (heading == "Event")), is_right)
            for heading, cells, is_right in _COLUMNS
        ]
        self._tids = np.append(snapshot.tids, [-1, -1])  # for the negative thread numbers
        self._offset = wall_clock_offset
        last = moments(np.array([snapshot.recording.last_time or 0]), wall_clock_offset)[0]
        self._time_width = max(len(last), _LEAST_TIME_WIDTH)

    def heading(self) -> str:
        return "  ".join(
            ["Time".rjust(self._time_width), *(fit(*each) for each in self._columns), "Fields"]
        )

    def text(self, page: EventPage) -> str:
        """A line for each event. It is put together from pieces, of which many rows share each."""
        samples = page.samples
        times = np.where(samples.flags & Flag.UNTIMED, -1, samples.time)
        *most, last = moment_parts(times, self._offset, self._time_width)
        columns = [_joined(most), last, *self._cells(page)]
        fields = [_field_pieces(self._code, group) for group in page.groups]
        pieces = np.empty((len(samples), len(columns) + max(map(len, fields)) + 1), object)
        for place, label in enumerate(columns):
            pieces[:, place] = texts(label)
        pieces[:, len(columns) : -1], pieces[:, -1] = "", "\n"
        for group, labels in zip(page.groups, fields, strict=True):
            for place, label in enumerate(labels, len(columns)):
                pieces[group.rows, place] = texts(label)
        pieces[-1, -1] = ""
        text = "".join(pieces.ravel().tolist())
        endings = (labels[-1].values if labels else [" "] for labels in fields)
        is_ragged = any(" \n" in "\n".join([*values, ""]) for values in endings)
        return "\n".join(map(str.rstrip, text.split("\n"))) if is_ragged else text

    def _cells(self, page: EventPage) -> Iterator[Label]:
        cpus, tids = labelled(page.samples.cpu), labelled(self._tids[page.samples.tid])
        lengths = (
            np.where(page.run < 0, _NO_SWITCH, each) for each in (page.wait, page.delay, page.run)
        )
        cells = [
            worded(cpus, lambda cpu: str(cpu) if cpu >= 0 else DASH),
            *(worded(page.comms, shown_name), worded(tids, str), worded(page.names, safe)),
            page.switches,
            *(worded(rounded(each), _length) for each in lengths),
        ]
        fitted = [
            worded(label, partial(_cell, room, is_right))
            for label, (_, room, is_right) in zip(cells, self._columns, strict=True)
        ]
        yield _joined(fitted[:-3])
        yield from fitted[-3:-1]
        yield worded(fitted[-1], "{}  ".format)


def _length(nanoseconds: int) -> str:
    return "" if nanoseconds == _NO_SWITCH else duration(nanoseconds)


@lru_cache(maxsize=1 << 15)
def _cell(cells: int, is_right: bool, text: str) -> str:
    return f"  {fit(text, cells, is_right)}"


def _joined(labels: list[Label]) -> Label:
    places, firsts = group_rows(*(label.places for label in labels))
    parts = (texts(Label(label.values, label.places[firsts])).tolist() for label in labels)
    return Label(list(map("".join, zip(*parts, strict=True))), places)


def _field_pieces(code: Code, group: FieldGroup) -> list[Label]:
    """Fields that have few values become one piece with their neighbours."""
    runs = groupby(field_pieces(code, group), key=lambda label: len(label.values) <= _FEW)
    return [each for is_few, run in runs for each in ([_joined(list(run))] if is_few else run)]
