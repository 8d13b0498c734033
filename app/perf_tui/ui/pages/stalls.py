"""The worst stalls in the selection, of every kind."""

from perf_tui.analysis import hints
from perf_tui.analysis.history import Interval
from perf_tui.analysis.stalls import KINDS, Stall, stalls
from perf_tui.index.states import State
from perf_tui.present.units import duration
from perf_tui.present.verdict import stall_kind, thread_name
from perf_tui.ui.grid import Field, Grid
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.page import Browser, Page

_KIND_NAMES = {
    "delay": "delays",
    "open": "open waits",
    "blocked": "blocks",
    "sleep": "unusual sleeps",
}
_PER_THREAD = 3


class StallsPage(Page):
    title = "Stalls"
    has_time_axis = True

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._kind: str | None = None
        self._rows: list[Stall] = []
        self._pointed_at: Interval | None = None
        self._chosen: tuple[int, int] | None = None

    def stall(self) -> list[Interval]:
        return self._rows[self.scroller.row].absence if self._rows else []

    @property
    def thread(self) -> int | None:
        return self._rows[self.scroller.row].thread if self._rows else None

    def moved(self) -> None:
        if absence := self.stall():
            self._chosen = absence[0].thread, absence[0].start
            self.session.viewport.place((absence[0].start + absence[0].end) // 2)

    def lane_count(self, height: int) -> int:
        return 1

    def draw(self, width: int, height: int) -> list[Line]:
        session, kinds = self.session, (self._kind,) if self._kind else KINDS
        snapshot, selection, view = session.snapshot, session.selection, session.viewport
        per_thread = None if selection.thread_mask(snapshot).sum() == 1 else _PER_THREAD
        found = session.later(
            "stalls",
            (selection, kinds),
            lambda s: stalls(s, selection, kinds, 200, per_thread),
            False,
        )
        query = self.query.casefold()
        self._rows = [
            s
            for s in found or ()
            if s.thread < len(snapshot.threads)
            and query in thread_name(snapshot, s.thread).casefold()
        ]
        places = (
            n for n, stall in enumerate(self._rows) if (stall.thread, stall.start) == self._chosen
        )
        self.scroller.row = next(places, 0)
        visible = self.scroller.visible(len(self._rows), height - 1)
        if found is None:
            return [Line(" Ranking the stalls…", "muted")]
        if not self._rows:
            nothing = f"The selection has no {_KIND_NAMES.get(self._kind or '', 'stalls')}."
            return paragraphs(
                [nothing, *hints.schedule_hints(snapshot, selection)][not snapshot.can.states :],
                width,
            )
        first = self.stall()[0]
        if self._chosen is None and not view.is_following and first != self._pointed_at:
            self._pointed_at = first
            view.point_at((first.start + first.end) // 2)
        heading = f"Only {_KIND_NAMES[self._kind]}" if self._kind else "Kind"
        fields: list[Field[Stall]] = [
            Field(">Length", 9, lambda stall, _: (duration(stall.length), "bold")),
            Field("Thread", 15, lambda stall, _: thread_name(snapshot, stall.thread)),
            Field(
                ">TID",
                len(str(snapshot.tids.max())),
                lambda stall, _: str(snapshot.tids[stall.thread]),
                3,
            ),
            Field(
                heading,
                13,
                lambda stall, _: (stall_kind(stall), State.NAMES[stall.absence[0].state]),
            ),
            Field(
                ">From",
                len(session.clock(snapshot.end)),
                lambda stall, _: (session.clock(stall.start), "muted"),
                5,
            ),
            Field("", 18, lambda stall, _: (_remark(stall), "muted"), 1, grows_to=40),
        ]
        return Grid(fields, width).lines(
            self._rows[visible.start : visible.stop], visible, self.scroller, self._open
        )

    def keys(self) -> list[Key]:
        return [
            Key("enter", "Explain the stall", self._open, "open"),
            Key("g", "Show one kind of stall, or all", self._next_kind, "kind"),
            self.search_key("Search by thread name"),
            *super().keys(),
        ]

    def _open(self) -> None:
        if absence := self.stall():
            self.browser.open_explanation(absence)

    def _next_kind(self) -> None:
        choices = (None, *KINDS)
        self._kind, self._chosen = choices[(choices.index(self._kind) + 1) % len(choices)], None


def _remark(stall: Stall) -> str:
    wait = stall.absence[-1]
    if stall.kind == "sleep":
        return f"usually {duration(stall.usual)}"
    cpu = wait.cpu if wait.is_open else wait.end_cpu
    return f"for CPU {cpu}" if stall.kind != "blocked" and cpu >= 0 else ""
