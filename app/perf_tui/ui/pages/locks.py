"""Each contended lock. Enter lists its longest waits."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from perf_tui.analysis.family_hints import can_show_locks, lock_hints
from perf_tui.analysis.filtering import text_filter
from perf_tui.analysis.locks.table import UNKNOWN, Lock
from perf_tui.analysis.sched.history import Interval
from perf_tui.api import Phase, Trace
from perf_tui.index.states import IDLE
from perf_tui.present.locks import holders_text, lock_summary
from perf_tui.present.text import short_symbol, shown_name
from perf_tui.present.text import width as text_width
from perf_tui.present.threads import unique_name
from perf_tui.present.units import DASH, duration
from perf_tui.ui.grid import Cell, Field, Grid
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.page import Browser, Page

_MOST_LOCKS = _MOST_WAITS = 200
_ADDRESS_CELLS, _WIDEST = 18, 40


class _Row(NamedTuple):
    """Its names have been looked up, which must not happen during a frame."""

    lock: Lock
    name: str
    waits_in: str
    held_by: str
    summary: str


class _Wait(NamedTuple):
    thread: int
    start: int
    length: int
    releaser: int
    is_unanswered: bool


def _rows_of(trace: Trace) -> list[_Row]:
    snapshot = trace.snapshot
    return [
        _Row(
            *(lock, shown_name(lock.name), lock.waits_in.name if lock.waits_in else DASH),
            *(holders_text(snapshot, lock) or DASH, lock_summary(snapshot, lock)),
        )
        for lock in trace.locks()[:_MOST_LOCKS]
    ]


class _WaitsPage(Page):
    """Each row stands for one wait, at which the timeline points."""

    has_time_axis = True

    @property
    def _wait(self) -> _Wait | None:
        raise NotImplementedError

    @property
    def thread(self) -> int | None:
        return wait.thread if (wait := self._wait) and wait.thread > IDLE else None

    def lane_count(self, height: int) -> int:
        return 1

    def moved(self) -> None:
        if wait := self._wait:
            self.session.viewport.place(wait.start + wait.length // 2)

    def stall(self) -> list[Interval]:
        thread, wait = self.thread, self._wait
        if thread is None or wait is None:
            return []
        return self.session.stall_at(thread, wait.start + wait.length // 2)

    def explain(self) -> None:
        """A spinner never leaves its CPU."""
        if absence := self.stall():
            self.browser.open_explanation(absence)
        else:
            self.session.message = "It spun on its CPU, or its states were not recorded."


def _longest_waits(lock: Lock, count: int) -> list[_Wait]:
    waits = lock.waits[np.argsort(-lock.waits.length, kind="stable")[:count]]
    columns = (waits.thread, waits.start, waits.length, waits.releaser, waits.is_unanswered)
    return list(map(_Wait, *(each.tolist() for each in columns)))


class LocksPage(_WaitsPage):
    title = "Locks"
    keeps_lanes_close = True

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._rows: list[_Row] = []

    @property
    def _row(self) -> _Row | None:
        return self._rows[self.scroller.row] if self.scroller.row < len(self._rows) else None

    @property
    def _wait(self) -> _Wait | None:
        if (row := self._row) is None:
            return None
        return self.session.now("worst lock wait", row.lock, lambda: _longest_waits(row.lock, 1)[0])

    def lane_count(self, height: int) -> int:
        return self.lanes_under(len(self._rows), height)

    def lanes(self, count: int) -> Sequence[int]:
        """The thread with the longest wait, the chief holder, and then the other waiters."""
        row, wait = self._row, self._wait
        if row is None or wait is None:
            return []
        holders = (holder.threads[0] for holder in row.lock.holders[:1])
        threads = [wait.thread, *holders, *row.lock.waiters[:count]]
        return [thread for thread in dict.fromkeys(threads) if thread > IDLE][:count]

    def draw(self, width: int, height: int) -> list[Line]:
        session, matches = self.session, text_filter(self.query)
        is_loading = session.status.phase is Phase.LOADING
        found = None if is_loading else session.later("locks", session.selection, _rows_of)
        self._rows = [row for row in found or () if matches(" ".join(row[1:4]))]
        visible = self.scroller.visible(len(self._rows), height - 1)
        if found is None:
            return [Line(" Finding the locks…", "muted")]
        if not self._rows:
            nothing = (
                f"No lock matches {self.query!r}." if found else "No thread here waited for a lock."
            )
            shown = [nothing] * can_show_locks(session.snapshot)
            return paragraphs(shown + lock_hints(session.snapshot), width)
        if (wait := self._wait) and not session.viewport.is_placed and not session.viewport.is_live:
            session.viewport.point_at(wait.start + wait.length // 2)
        rows = self._rows[visible.start : visible.stop]
        return Grid(_fields(rows or self._rows), width).lines(
            rows, visible, self.scroller, self._open
        )

    def detail(self) -> str:
        return self._row.summary if self._row else ""

    sentence = detail

    def keys(self) -> list[Key]:
        return [
            Key("enter", "List the lock's longest waits", self._open, "open"),
            Key("e", "Explain its longest wait", self.explain, "explain"),
            self.search_key("Search by lock, function or holder"),
            *super().keys(),
        ]

    def _open(self) -> None:
        if row := self._row:
            self.browser.open(LockPage(self.browser, row))


def _fields(rows: list[_Row]) -> list[Field[_Row]]:
    def name(row: _Row, _: int) -> Cell:
        return row.name, "muted" if row.name == UNKNOWN else "bold"

    def held_by(row: _Row, cells: int) -> Cell:
        return row.held_by if text_width(row.held_by) <= cells else row.held_by.rpartition(" (")[0]

    names = min(max(text_width(row.name) for row in rows), _WIDEST)
    functions = min(max(text_width(row.waits_in) for row in rows), _WIDEST)
    return [
        Field("Lock", min(names, _ADDRESS_CELLS), name, grows_to=names),
        Field("Kind", 8, lambda row, _: (row.lock.kind, "muted"), 2),
        Field(">Waiters", 7, lambda row, _: f"{len(row.lock.waiters):,}", 5),
        Field(">Waits", 7, lambda row, _: f"{len(row.lock.waits):,}", 3),
        Field(">Total", 8, lambda row, _: (duration(row.lock.total), "bold")),
        Field(">Max", 8, lambda row, _: duration(row.lock.waits.length.max()), 4),
        Field(
            "Waits in", 14, lambda row, cells: short_symbol(row.waits_in, cells), 7, "", functions
        ),
        Field("Held by", 24, held_by, 8, grows_to=100),
    ]


class LockPage(_WaitsPage):
    def __init__(self, browser: Browser, row: _Row) -> None:
        super().__init__(browser)
        self.title, self._summary = row.name, row.summary
        self._waits = _longest_waits(row.lock, _MOST_WAITS)
        self.moved()

    @property
    def _wait(self) -> _Wait:
        return self._waits[self.scroller.row]

    def draw(self, width: int, height: int) -> list[Line]:
        session = self.session
        name = partial(unique_name, session.snapshot)

        def ending(wait: _Wait, _: int) -> tuple[str, str]:
            if wait.is_unanswered:
                return "nobody: it never got the lock", "warning"
            return (name(wait.releaser), "") if wait.releaser > IDLE else (DASH, "muted")

        cells = len(session.clock(session.snapshot.end))
        fields: list[Field[_Wait]] = [
            Field(">Wait", 8, lambda wait, _: (duration(wait.length), "bold")),
            Field(">From", cells, lambda wait, _: (session.clock(wait.start), "muted")),
            Field("Thread", 22, lambda wait, _: name(wait.thread), grows_to=28),
            Field("Released by", 22, ending, grows_to=40),
        ]
        summary = paragraphs([self._summary], width, "bold")[1:]
        visible = self.scroller.visible(len(self._waits), height - 1 - len(summary))
        rows = self._waits[visible.start : visible.stop]
        return summary + Grid(fields, width).lines(rows, visible, self.scroller, self.explain)

    def keys(self) -> list[Key]:
        return [
            Key("enter", "Explain the wait", self.explain, "open"),
            Key("e", "Explain the wait", self.explain),
            *super().keys(),
        ]
