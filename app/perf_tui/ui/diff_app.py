"""Two sides of a comparison, in three views."""

from collections.abc import Sequence
from functools import partial

from perf_tui.analysis.gate.comparison import Comparison
from perf_tui.analysis.sched.diff import Pair
from perf_tui.present.diff import notable_growth
from perf_tui.present.text import width as cells_of
from perf_tui.ui.diff_views import DelaysView, FlameView, StepsView, View
from perf_tui.ui.keys import Key, key_hints
from perf_tui.ui.line import Line
from perf_tui.ui.looks import Looks
from perf_tui.ui.shell import Shell


class DiffApp(Shell):
    TITLE = "perf-tui diff"
    PANELS = ("page",)

    def __init__(
        self, pairs: list[Pair], summaries: list[str], looks: Looks, found: Comparison | None = None
    ) -> None:
        super().__init__(looks)
        self._summaries, self._query = summaries, ""
        self._views: list[View] = [DelaysView(pairs, bool(found and found.has_several_runs))]
        self._views += [StepsView(found), FlameView(found)] if found else []
        has_grown = found and any(notable_growth(found, pool) for pool in list(found.steps)[:1])
        self._view = self._views[bool(has_grown)]

    def draw(self, width: int, height: int) -> Sequence[list[Line]]:
        top = [
            Line(f" {_fitted(each, width - 1)}", "bold").with_roles("bar")
            for each in self._summaries
        ]
        tabs = Line()
        for number, view in enumerate(self._views, 1):
            roles = "reverse bold" if view is self._view else ""
            tabs.add(f" {number} {view.title} ", roles, partial(self._show, view)).add(" ")
        room = max(height - len(top) - 2, 0)
        body = self._view.draw(width, room, self._query)[:room]
        body += [Line() for _ in range(room - len(body))]
        return [[*top, tabs, *body, key_hints(self.keys(), width)][:height]]

    def _show(self, view: View) -> None:
        self._view = view

    def keys(self) -> list[Key]:
        def narrow(text: str) -> None:
            self._query = text

        following = self._views[(self._views.index(self._view) + 1) % len(self._views)]
        return [
            *self._view.keys(),
            Key("tab", "The next view", partial(self._show, following), "view"),
            *(
                Key(str(number), f"The {view.title} view", partial(self._show, view))
                for number, view in enumerate(self._views, 1)
            ),
            Key(
                "/",
                "Search by name",
                lambda: self.ask("Search", narrow, self._query, True),
                "search",
            ),
            Key("escape", "Clear the search", lambda: narrow(""), "clear" * bool(self._query)),
            Key("? f1", "List the commands", self.action_command_palette, "help"),
            Key("q ctrl+c", "Quit", self.exit, "quit"),
        ]


def _fitted(summary: str, cells: int) -> str:
    """The parts of the off-CPU share, in brackets, give way first."""
    before, bracket, rest = summary.rpartition(" offcpu (")
    is_too_long = cells_of(summary) > cells and bracket
    return f"{before} offcpu{rest.partition(')')[2]}" if is_too_long else summary
