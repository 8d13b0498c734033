"""What every page is, and what it may ask of the browser."""

from collections.abc import Callable, Sequence
from typing import Protocol

from perf_tui.analysis.diagnosis.findings import Finding
from perf_tui.analysis.sched.history import Interval
from perf_tui.analysis.spans.lookup import Span
from perf_tui.ui.grid import Scroller
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Action, Line
from perf_tui.ui.session import Session


class Browser(Protocol):
    """Each `open` goes one level down; Escape comes back."""

    @property
    def session(self) -> Session: ...

    def open(self, page: "Page", around: tuple[int, int] | None = None) -> None: ...

    def open_thread(self, thread: int) -> None: ...

    def open_interval(self, interval: Interval) -> None: ...

    def open_explanation(self, absence: list[Interval]) -> None: ...

    def open_finding(self, finding: Finding) -> None: ...

    def open_span(self, span: Span) -> None: ...

    def open_code(
        self, function: int, thread: int | None = None, as_caller: bool = False
    ) -> None: ...

    def ask(
        self, prompt: str, done: Callable[[str], object], text: str = "", as_typed: bool = False
    ) -> None: ...


class Page:
    title = ""
    has_time_axis = False
    has_detail = True
    shows_top_finding = False
    explains_spans = False  # `e` is for the span that is drawn under the cursor, if there is one

    def __init__(self, browser: Browser) -> None:
        self.browser = browser
        self.session = browser.session
        self.scroller = Scroller(self.moved)
        self.query = ""

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def keys(self) -> list[Key]:
        return self.scroller.keys()

    def moved(self) -> None:
        """The user has moved the scroller."""

    @property
    def thread(self) -> int | None:
        """The one that the timeline's keys act on."""
        return None

    def lane_count(self, height: int) -> int:
        """How many of the rows that it shares with the timeline should be lanes."""
        return 0

    def lanes(self, count: int) -> Sequence[int]:
        return [] if self.thread is None else [self.thread]

    def stressed(self, thread: int) -> Sequence[tuple[int, int]] | None:
        """The times to stress in a thread's lane, if the page points at some."""
        return None

    def choose_thread(self, thread: int) -> None:
        """Its lane was clicked."""

    def stall(self) -> list[Interval]:
        """The wait that `e` explains, if the page points at one."""
        thread = self.thread
        return [] if thread is None else self.session.stall_at(thread, self.session.viewport.cursor)

    def detail(self) -> str | None:
        """For the lines above the keys; None for whatever is under the timeline's cursor."""
        return None

    def search_key(self, meaning: str) -> Key:
        def narrow(text: str) -> None:
            self.query = text
            self.scroller.go(0)

        return Key(
            "/",
            meaning,
            lambda: self.browser.ask("Search", narrow, self.query, as_typed=True),
            "search",
        )


class Document(Page):
    """Lines to scroll through, of which the cursor visits those that lead somewhere."""

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._actions: list[Action] = []
        self._link_lines: list[Line] = []
        self._top = 0

    def compose(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def link(self, content: Line, action: Action) -> Line:
        place = len(self._actions)
        line = self.scroller.mark(self.scroller.pointer(place).extend(content), place, action)
        self._actions.append(action)
        self._link_lines.append(line)
        return line

    def stand_in(self, link: Line, joined: Line) -> Line:
        """For a link that has become the start of a wider line."""
        joined.on_click = link.on_click
        self._link_lines = [joined if line is link else line for line in self._link_lines]
        return joined

    def draw(self, width: int, height: int) -> list[Line]:
        self._actions, self._link_lines = [], []
        lines, scroller = self.compose(width, height), self.scroller
        last_top = max(len(lines) - height, 0)
        if not self._actions:
            scroller.visible(last_top + 1, height)
            self._top = scroller.row
        else:
            # Moving on past the last link scrolls to whatever comes after it.
            tail = (
                max(last_top - lines.index(self._link_lines[-1]) + height - 1, 0) if last_top else 0
            )
            scroller.visible(len(self._actions) + min(tail, last_top), height)
            beyond = max(scroller.row - len(self._actions) + 1, 0)
            wanted = lines.index(self._link_lines[scroller.row - beyond]) + beyond
            self._top = max(
                min(self._top, wanted, last_top) if scroller.row else 0, wanted - height + 1
            )
        shown = lines[self._top : self._top + height]
        if shown and self._top + height < len(lines):
            shown[-1] = shown[-1].fitted(max(width - 8, 0)).add(" ↓ more", "accent")
        return shown

    def keys(self) -> list[Key]:
        if self.scroller.row >= len(self._actions):
            return super().keys()
        return [
            Key("enter", "Open the row", self._actions[self.scroller.row], "open"),
            *super().keys(),
        ]
