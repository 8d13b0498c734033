"""Two recordings side by side."""

from collections.abc import Callable, Sequence

from perf_tui.analysis.filtering import text_filter
from perf_tui.analysis.sched.diff import FIGURES, Pair, Side
from perf_tui.index.states import State
from perf_tui.present.diff import HEADINGS, rise_text, side_text
from perf_tui.present.text import fit, shown_name
from perf_tui.ui.grid import Cell, Field, Grid, Scroller, Sorting
from perf_tui.ui.keys import Key, key_hints
from perf_tui.ui.legend import state_legend
from perf_tui.ui.line import Line, share_bar
from perf_tui.ui.looks import STATE_GLYPHS, Looks
from perf_tui.ui.shell import Shell

_NEEDS = {"max": 9, "p99": 7, "p50": 1, "avg": 4, "switches": 6, "preempts": 2, "offcpu": 5}
_NOTABLE_RISE = 0.2


class DiffApp(Shell):
    TITLE = "perf-tui diff"
    PANELS = ("page",)

    def __init__(self, pairs: list[Pair], summaries: list[str], looks: Looks) -> None:
        super().__init__(looks)
        self._pairs, self._summaries = pairs, summaries
        self._scroller, self._sorting, self._query = Scroller(), Sorting("max"), ""
        self._orders: dict[str, list[Pair]] = {
            "max": pairs,
            "comm": sorted(pairs, key=lambda pair: pair.comm),
        }

    def _rows(self) -> list[Pair]:
        key = self._sorting.key
        if key not in self._orders:
            self._orders[key] = sorted(
                self._pairs, key=lambda pair: (pair.rise(key) is None, -(pair.rise(key) or 0))
            )
        matches = text_filter(self._query)
        rows = [pair for pair in self._orders[key] if matches(pair.comm)]
        return rows[::-1] if self._sorting.is_reversed else rows

    def draw(self, width: int, height: int) -> Sequence[list[Line]]:
        rows = self._rows()
        top = [Line(f" {summary}", "bold").with_roles("bar") for summary in self._summaries]
        has_detail = height >= 18 and bool(rows)
        room = height - len(top) - 1 - 8 * has_detail
        visible = self._scroller.visible(len(rows), room - 2)
        fields: list[Field[Pair]] = [
            Field("Thread", 15, lambda pair, _: shown_name(pair.comm), 10, "comm")
        ]
        fields += [Field(">New max", 9, lambda pair, _: side_text(pair.new or pair.old, "max"), 8)]
        fields += [
            Field(f">{HEADINGS[name]}", 9, _rise_cell(name), _NEEDS[name], name) for name in FIGURES
        ]
        table = Grid(fields, width, self._sorting).lines(
            rows[visible.start : visible.stop], visible, self._scroller
        )
        table = [Line(" Changes from old to new, by thread name", "accent bold"), *table]
        table += [Line() for _ in range(room - len(table))]
        detail = _detail(rows[self._scroller.row], width) if has_detail else []
        return [[*top, *table, *detail, key_hints(self.keys(), width)][:height]]

    def keys(self) -> list[Key]:
        def narrow(text: str) -> None:
            self._query = text

        return [
            *self._sorting.keys(("comm", *FIGURES), lambda: self._scroller.go(0)),
            Key(
                "/",
                "Search by name",
                lambda: self.ask("Search", narrow, self._query, True),
                "search",
            ),
            Key("escape", "Clear the search", lambda: narrow(""), "clear" * bool(self._query)),
            *self._scroller.keys(),
            Key("? f1", "List the commands", self.action_command_palette, "help"),
            Key("q ctrl+c", "Quit", self.exit, "quit"),
        ]


def _rise_cell(name: str) -> Callable[[Pair, int], Cell]:
    def cell(pair: Pair, _: int) -> Cell:
        rise, old = pair.rise(name) or 0, (pair.old.figure(name) if pair.old else None) or 0
        is_notable = abs(rise) > old * _NOTABLE_RISE
        role = "warning bold" if rise > 0 else ""
        return rise_text(pair, name), role if is_notable else "muted"

    return cell


def _detail(pair: Pair, width: int) -> list[Line]:
    names = [name for name in FIGURES if width >= 100 or name != "p50"]
    heading = Line(" " + fit(shown_name(pair.comm), 12), "bold").add(
        "".join(fit(HEADINGS[n], 11, True) for n in names), "bold"
    )
    sides = {"old": pair.old, "new": pair.new}.items()
    figures = [
        Line(f" {age:<12}", "muted").add("".join(fit(side_text(side, n), 11, True) for n in names))
        for age, side in sides
    ]
    bars = [
        Line(f" {age} time    ", "muted").extend(_states_bar(side, max(width - 14, 1)))
        for age, side in sides
    ]
    return [Line(), heading.with_roles("bar"), *figures, *bars, state_legend(), Line()]


def _states_bar(side: Side | None, cells: int) -> Line:
    return (
        share_bar(side.table.states[side.row].tolist(), STATE_GLYPHS, State.NAMES, cells)
        if side
        else Line()
    )
