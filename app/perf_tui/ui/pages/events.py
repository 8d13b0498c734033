"""Every event in time order. Its cursor and the timeline's move each other."""

from functools import partial

from perf_tui.analysis.events.listing import EventList, EventPage, EventRow, has_own_rule
from perf_tui.analysis.events.search import find, no_event_text
from perf_tui.analysis.sched.history import Interval
from perf_tui.api import Trace
from perf_tui.index.states import IDLE
from perf_tui.present.event_fields import field_pieces, field_texts
from perf_tui.present.event_names import distinct_names
from perf_tui.present.text import shown_name
from perf_tui.present.units import DASH, duration
from perf_tui.ui.grid import Cell, Field, Grid
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.page import Browser, Page

_SWITCH_ROLES = {"OUT yield": "sleeping", "OUT preempt": "preempted", "IN": "running"}


class EventsPage(Page):
    title = "Events"
    has_time_axis = True

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._current: EventRow | None = None
        self._synced: tuple[object, ...] = ()  # what the row was last matched to
        self._text = self._current_text = ""
        self._search: tuple[str, int, int, int] | None = None  # text, origin, step and a serial
        self._searches = 0

    @property
    def _events(self) -> EventList:
        session = self.session
        return session.now("events", session.selection, session.trace.events)

    @property
    def thread(self) -> int | None:
        return self._current.thread if self._current and self._current.thread > IDLE else None

    def lane_count(self, height: int) -> int:
        return 1

    def stall(self) -> list[Interval]:
        """The longer of the wait that a switch-out's row tells of, and the one that it begins."""
        row, after = self._current, super().stall()
        if (
            row is None
            or row.time is None
            or row.run is None
            or row.delay is None
            and row.wait is None
        ):
            return after
        before = self.session.history.absence(row.thread, row.time - row.run - 1)
        return max(before, after, key=lambda absence: sum(each.length for each in absence))

    def _state(self) -> tuple[object, ...]:
        session = self.session
        return (
            session.viewport.cursor,
            session.selection,
            session.snapshot.is_trimmed and session.snapshot.start,
        )

    def moved(self) -> None:
        for time in self._events.samples(self.scroller.row, self.scroller.row + 1).time.tolist():
            self.session.viewport.place(time)
        self._synced = self._state()

    def draw(self, width: int, height: int) -> list[Line]:
        session, events, scroller = self.session, self._events, self.scroller
        scroller.count = len(events)
        self._take_search_result()
        if self._synced != self._state():
            self._synced = self._state()
            place = (
                events.place_of(session.viewport.cursor)
                if session.snapshot.recording.has_times
                else 0
            )
            scroller.top += place - scroller.row
            scroller.row = place
        visible = scroller.visible(len(events), height - 1)
        page = events.page(events.samples(visible.start, visible.stop)) if visible else None
        rows = list(page.rows()) if page else []
        texts = dict(zip(map(id, rows), self._texts(page), strict=True))
        room = 18 if width < 140 else 25
        every = tuple(event.name for event in session.snapshot.recording.events if event.samples)
        names = session.now("event names", (every, room), lambda: distinct_names(every, room))
        self._current = rows[scroller.row - visible.start] if rows else None
        self._current_text = texts.get(id(self._current), "")
        if not len(events):
            return paragraphs(["The selection has no events."], width)

        def name(row: EventRow, _: int) -> Cell:
            if width >= 140:
                return row.name if len(row.name) <= room else names.get(row.name, row.name)
            if row.switch and session.snapshot.can.from_tracepoint and ":" not in row.name:
                return f"record {row.switch}", "muted"  # it repeats the tracepoint
            if row.switch:
                return row.switch, _SWITCH_ROLES.get(row.switch, "")
            return names.get(row.name, row.name)

        def timed(heading: str, place: int) -> Field[EventRow]:
            return Field(
                f">{heading}",
                8,
                lambda row, _: (
                    "" if row.run is None else duration((row.wait, row.delay, row.run)[place])
                ),
                3,
            )

        fields: list[Field[EventRow]] = [
            Field(
                ">Time",
                len(session.clock(session.snapshot.end)),
                lambda row, _: (DASH if row.time is None else session.clock(row.time), "muted"),
            ),
            Field(">CPU", 3, lambda row, _: str(row.cpu) if row.cpu >= 0 else DASH, 5),
            Field("Thread", 15, lambda row, _: shown_name(row.comm)),
            Field("Event", room, name),
            *[Field("Switch", 11, lambda row, _: (row.switch, _SWITCH_ROLES.get(row.switch, "")))]
            * (width >= 140),
            *[timed("Wait", 0), timed("Delay", 1), timed("Run", 2)] * (width >= 110),
            Field("Fields", 20, lambda row, _: texts[id(row)], 8, grows_to=width),
        ]
        return Grid(fields, width).lines(rows, visible, scroller, self._open)

    def _texts(self, page: EventPage | None) -> list[str]:
        if page is None:
            return []
        session, named = self.session, None
        if any(has_own_rule(group.tracepoint) for group in page.groups):
            shown = page.samples.address.tobytes()
            named = session.later("event texts", shown, lambda t: field_texts(t.code(), page))
        return named or field_texts(session.trace.code(), page, with_names=False)

    def detail(self) -> str:
        if self._search:
            return f"Searching for {self._search[0]!r}…"
        if (row := self._current) is None:
            return ""
        times = (
            ""
            if row.run is None
            else "wait {}, delay {}, run {}; ".format(
                *map(duration, (row.wait, row.delay, row.run))
            )
        )
        fields = " ".join(f"{name}={value}" for name, value in row.fields.items())
        if ":" in row.name and not row.name.startswith("sched:"):
            fields = f"{row.name} {self._current_text}"
        return f"{self.scroller.row + 1:,} of {self.scroller.count:,}: {times}{fields}"

    def keys(self) -> list[Key]:
        prompt = "Find, as in low,high or prio<20 cpu=1"
        return [
            Key("enter", "Open the event's thread", self._open, "open"),
            Key("/", prompt, lambda: self.browser.ask(prompt, self._find, self._text), "find"),
            Key("n", "Next match", lambda: self._find(self._text), "next"),
            Key("p N", "Previous match", lambda: self._find(self._text, -1)),
            *super().keys(),
        ]

    def address(self) -> dict[str, str]:
        """The cursor gives its row."""
        return {"line": str(self.scroller.row - self.scroller.top or ""), "find": self._text}

    def restore(self, words: dict[str, str]) -> None:
        self.scroller.top, self.scroller.row = 0, int(words.get("line", 0))
        self._text = words.get("find", self._text)

    def _open(self) -> None:
        if self.thread is not None:
            self.browser.open_thread(self.thread)

    def search(self, text: str) -> None:
        """It goes to a match, and hides nothing."""
        if text:
            self._find(text)

    def _find(self, text: str, step: int = 1) -> None:
        self._text, self._searches = text, self._searches + 1
        if not text.strip():
            self.scroller.move(step)
        self._search = (
            (text, self.scroller.row + step, step, self._searches) if text.strip() else None
        )

    def _take_search_result(self) -> None:
        if (search := self._search) is None:
            return
        session = self.session

        def compute(trace: Trace) -> list[int | None]:
            word = partial(field_pieces, trace.code())
            return [find(trace.events(), word, *search[:3], lambda: self._search != search)]

        if (found := session.later("event search", search, compute, False)) is not None:
            self._search = None
            if found[0] is None:
                session.message = no_event_text(session.snapshot, search[0])
            else:
                self.scroller.go(found[0])
