"""A verdict on one stall, with the evidence. The timeline shows the path."""

from collections.abc import Sequence
from functools import partial

from perf_tui.analysis.critical_path import Hop
from perf_tui.analysis.explain import Explanation
from perf_tui.analysis.history import Interval
from perf_tui.index.states import IDLE, State
from perf_tui.present.sheet import Sheet, sheet_lines
from perf_tui.present.verdict import (
    culprit_sheet,
    evidence_notes,
    path_sheet,
    shown_culprits,
    shown_hops,
    thread_name,
    verdict,
)
from perf_tui.ui.line import Action, Line, wrapped
from perf_tui.ui.page import Browser, Document


class ExplanationPage(Document):
    has_detail = False
    has_time_axis = True

    def __init__(self, browser: Browser, absence: list[Interval]) -> None:
        super().__init__(browser)
        self._absence = absence
        self._rows: list[tuple[int, int]] = []  # each link's thread, and a moment of it
        self.title = f"why {thread_name(self.session.snapshot, absence[0].thread)} waited"

    @property
    def _found(self) -> Explanation | None:
        return self.session.explanation("explanation", self._absence)

    @property
    def thread(self) -> int:
        row = self.scroller.row
        return (
            self._rows[row][0]
            if row < len(self._rows) and self._rows[row][0] > IDLE
            else self._absence[0].thread
        )

    def moved(self) -> None:
        if self.scroller.row < len(self._rows):
            self.session.viewport.place(self._rows[self.scroller.row][1])

    def _threads(self) -> list[int]:
        threads = [self._absence[0].thread]
        if found := self._found:
            threads += [hop.interval.thread for hop in shown_hops(found)]
            threads += [culprit.thread for culprit in shown_culprits(found)]
        return [thread for thread in dict.fromkeys(threads) if thread > IDLE]

    def lane_count(self, height: int) -> int:
        return min(len(self._threads()), max(height // 4 + 1, 2))

    def lanes(self, count: int) -> Sequence[int]:
        threads = self._threads()
        return (
            threads[:count]
            if self.thread in threads[:count]
            else [*threads[: count - 1], self.thread]
        )

    def stressed(self, thread: int) -> Sequence[tuple[int, int]] | None:
        if (found := self._found) is None:
            return None
        own = [(start, end) for each, start, end in found.path.stretches if each == thread]
        if found.delay and not own and any(each.thread == thread for each in shown_culprits(found)):
            return [(found.delay.interval.start, found.delay.interval.end)]
        return own

    def compose(self, width: int, height: int) -> list[Line]:
        session, found = self.session, self._found
        self._rows = []
        if found is None:
            return [Line(" Working it out…", "muted")]
        snapshot, gap = session.snapshot, [Line()] * (height > 14)
        lines = [*gap, *wrapped(verdict(snapshot, found, session.clock), width, "bold")]
        if hops := shown_hops(found):
            self._rows += [(hop.interval.thread, _middle(hop.interval, found)) for hop in hops]
            actions: list[Action | None] = [partial(self._follow, hop) for hop in hops]
            roles = ["bold" if hop is found.cause else "" if hop.time else "muted" for hop in hops]
            lines += [*gap, *self._table(path_sheet(snapshot, found), actions, roles)]
        if found.delay and (culprits := shown_culprits(found)):
            self._rows += [
                (each.thread, _middle(found.delay.interval, found))
                for each in culprits
                if each.thread > IDLE
            ]
            actions = [
                partial(self.browser.open_thread, c.thread) if c.thread > IDLE else None
                for c in culprits
            ]
            lines += [
                *gap,
                *self._table(culprit_sheet(snapshot, found), actions, [""] * len(culprits)),
            ]
        notes = [
            line
            for note in evidence_notes(snapshot, found)
            for line in wrapped(note, width, "muted")
        ]
        return [*lines, *gap, *notes]

    def _table(self, sheet: Sheet, actions: list[Action | None], roles: list[str]) -> list[Line]:
        heading, *rows = sheet_lines(sheet, 30)
        lines = [Line(f" {heading}", "bold").with_roles("bar")]
        for text, action, role in zip(rows, actions, roles, strict=True):
            lines.append(self.link(Line(text, role), action) if action else Line(f" {text}", role))
        return lines

    def _follow(self, hop: Hop) -> None:
        interval = hop.interval
        if interval.state in (State.RUNNING, State.UNKNOWN) or interval == self._absence[0]:
            self.browser.open_interval(interval)
        else:
            self.browser.open_explanation(self.session.stall_at(interval.thread, interval.start))


def _middle(interval: Interval, found: Explanation) -> int:
    return (max(interval.start, found.start) + min(interval.end, found.end)) // 2
