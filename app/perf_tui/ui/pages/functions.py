"""The function histogram. A row opens into its callers and callees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_tui.analysis import hints
from perf_tui.analysis.filtering import text_filter
from perf_tui.analysis.profile.call_tree import CALLEES, CALLERS, Node, row_tree
from perf_tui.analysis.profile.histogram import Histogram, Row
from perf_tui.analysis.profile.stacks import NO_SAMPLES, NO_STACK_RECORDED
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.text import short_symbol, shown_name
from perf_tui.present.title import amount_text
from perf_tui.present.units import percent
from perf_tui.ui.grid import Cell, Field, Grid, Sorting
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.page import Browser, Page

_GROUPINGS = (("dso", "symbol"), ("comm", "dso", "symbol"), ("dso",), ("comm",))
_GROUP_WORDS = ["+".join(grouping) for grouping in _GROUPINGS]
_SORTS = ("self", "children", "samples")
_MOST_BRANCHES = 20
_FIRST_OPENED_DEPTH = 4


def has_profile(snapshot: Snapshot) -> bool:
    return snapshot.can.states or any(event.samples for event in snapshot.recording.events)


class _Branch(NamedTuple):
    node: Node
    path: tuple[str, ...]
    is_open: bool


class FunctionsPage(Page):
    title = "Functions"
    choice_names = ("group",)

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self.sorting: Sorting = Sorting("self", _SORTS)
        self._chosen: tuple[object, ...] | None = None  # a row's names, which outlast updates
        self._opened: tuple[object, ...] | None = None
        self._toggled: set[tuple[str, ...]] = set()
        self._shown: dict[int, Row | _Branch] = {}
        self._histogram: Histogram | None = None

    @property
    def _grouping(self) -> tuple[str, ...]:
        return tuple(self.choice("group", _GROUP_WORDS).split("+"))

    def _rows(self) -> tuple[Histogram, Column] | None:
        found = self.session.functions()
        if found is None:
            return None
        grouping, query, sorting = self._grouping, self.query.casefold(), self.sorting
        key, step = sorting.key, -1 if sorting.is_reversed else 1
        if (grouping, query) == (_GROUPINGS[0], ""):
            return found.histogram, self.session.now(
                "function order",
                (id(found), key, step),
                lambda: _sorted(found.histogram, key)[::step],
            )

        def compute(_: object) -> tuple[Histogram, Column]:
            histogram = (
                found.histogram
                if grouping == _GROUPINGS[0]
                else Histogram(found.by_reason, grouping)
            )
            order = _sorted(histogram, key)[::step]
            if query:
                names = (" ".join(filter(None, row[:3])) for row in histogram.rows_at(order))
                order = order[np.array(list(map(text_filter(query), names)), bool)]
            return histogram, order

        question = self.session.selection, self.session.measure, grouping, query, key, step
        return self.session.later("function rows", question, compute)

    def moved(self) -> None:
        self._chosen = None

    @property
    def has_data(self) -> bool:
        return has_profile(self.session.snapshot)

    def draw(self, width: int, height: int) -> list[Line]:
        session, scroller = self.session, self.scroller
        if (found := self._rows()) is None:
            return [Line(" Naming the functions…", "muted")]
        histogram, order = found
        if not len(order):
            nothing = (
                f"No function matches {self.query!r}."
                if self.query
                else "The selection has no samples."
            )
            return paragraphs(
                [nothing, *hints.profile_hints(session.snapshot, session.selection)], width
            )
        opened = self._place_of(self._opened, histogram, order)
        tree = self._tree(histogram, int(order[opened])) if opened is not None else []
        after = len(order) if opened is None else opened + 1
        if (
            histogram is not self._histogram
            and (place := self._place_of(self._chosen, histogram, order)) is not None
        ):
            scroller.row = place + len(tree) * (place >= after)
        self._histogram = histogram

        visible = scroller.visible(len(order) + len(tree), height - 1)
        plain = [n for n in visible if not after <= n < after + len(tree)]
        rows = histogram.rows_at(order[[n - len(tree) * (n >= after) for n in plain]])
        self._shown = dict(zip(plain, rows, strict=True))
        self._shown.update({n: tree[n - after] for n in visible if n not in self._shown})
        if scroller.row and isinstance(current := self._shown.get(scroller.row), Row):
            self._chosen = current[:4]
        grid = Grid(self._fields(histogram, width), width, self.sorting)
        return grid.lines([self._shown[n] for n in visible], visible, scroller, self._toggle)

    def _place_of(
        self, names: tuple[object, ...] | None, histogram: Histogram, order: Column
    ) -> int | None:
        def search() -> int | None:
            return next(
                (n for n, row in enumerate(histogram.rows_at(order[:5000])) if row[:4] == names),
                None,
            )

        return (
            self.session.now(f"place of {names is self._opened}", (names, id(order)), search)
            if names
            else None
        )

    def _tree(self, histogram: Histogram, row: int) -> list[_Branch]:
        roots = self.session.now(
            "tree",
            (id(histogram), row),
            lambda: [row_tree(histogram, row, step) for step in (CALLERS, CALLEES)],
        )
        pending: list[tuple[Node, tuple[str, ...], bool]] = [
            (root, (root.name,), True) for root in reversed(roots) if root.children
        ]
        branches = []
        while pending:
            node, path, is_heaviest = pending.pop()
            is_open = (is_heaviest and len(path) <= _FIRST_OPENED_DEPTH) != (path in self._toggled)
            branches.append(_Branch(node, path, is_open))
            children = list(enumerate(node.children[:_MOST_BRANCHES])) if is_open else []
            pending += [
                (child, (*path, f"{child.name} {child.state}"), is_heaviest and not n)
                for n, child in reversed(children)
            ]
        return branches

    def _fields(self, histogram: Histogram, width: int) -> list[Field[Row | _Branch]]:
        session, total = self.session, max(histogram.profile.total, 1)
        functions = histogram.profile.symbolizer.functions

        def of_row(
            heading: str, cells: int, cell: Callable[[Row], Cell], need: int = 9, sort: str = ""
        ) -> Field[Row | _Branch]:
            return Field(
                heading, cells, lambda row, _: cell(row) if isinstance(row, Row) else "", need, sort
            )

        def children(row: Row | _Branch, _: int) -> Cell:
            return (
                percent(row.children_percent, 2)
                if isinstance(row, Row)
                else (percent(100 * row.node.weight / total, 2), "muted")
            )

        def name(row: Row | _Branch, cells: int) -> Cell:
            if isinstance(row, Row):
                return short_symbol(row.symbol or "", cells)
            sign = ("▾" if row.is_open else "▸") if row.node.children else " "
            start = Line(" " * min(2 * len(row.path) - 1, cells // 2) + sign + " ", "accent")
            return start.add(
                short_symbol(row.node.name, max(cells - start.width, 1)),
                "accent" if len(row.path) == 1 else "",
            )

        def binary(row: Row | _Branch, _: int) -> Cell:
            if isinstance(row, Row):
                return row.dso or "", "muted"
            return functions[
                row.node.function
            ].binary.name if row.node.function >= 0 else "", "muted"

        fields = [
            of_row(">Self", 7, lambda row: (percent(row.self_percent, 2), "bold"), sort="self"),
            Field(">Children", 8, children, 8, "children"),
            of_row(">Samples", 7, lambda row: str(row.samples), 3, "samples"),
            of_row(
                ">Amount",
                9,
                lambda row: amount_text(session.headline, session.snapshot, row.self_weight, ""),
                2,
            ),
            of_row("On/off", 3, lambda row: ("off", "muted") if row.offcpu else ("on", "running")),
        ]
        if "comm" in self._grouping:
            fields.append(of_row("Thread", 15, lambda row: shown_name(row.comm or ""), 7))
        if "symbol" in self._grouping:
            fields.append(Field("Function", 28, name, 10, grows_to=min(max(width - 70, 28), 90)))
        if "dso" in self._grouping:
            fields.append(Field("Binary", 17, binary, 5, grows_to=40))
        return fields

    def detail(self) -> str:
        row, functions = self._shown.get(self.scroller.row), self.session.symbolizer.functions
        number = -1 if row is None else row.function if isinstance(row, Row) else row.node.function
        if not 0 <= number < len(functions) or "symbol" not in self._grouping:
            return ""
        function = functions[number]
        if function.name.endswith((NO_STACK_RECORDED, NO_SAMPLES)):
            snapshot = self.session.snapshot
            if function.name == NO_SAMPLES:
                is_sampled = hints.has_code_samples(snapshot)
                return (
                    "It ran too briefly to be sampled."
                    if is_sampled
                    else hints.no_samples(self.session.snapshot)
                )
            is_stacked = snapshot.can.switch_stacks
            return "These switch-outs have no stacks." if is_stacked else hints.NO_SWITCH_STACKS
        advice = "" if function.is_named else function.binary.advice
        return f"{function.name}, in {function.binary.path}. {advice}"

    def keys(self) -> list[Key]:
        return [
            Key("enter", "Show or hide callers and callees", self._toggle, "expand"),
            Key("a", "Annotate the function", self._annotate, "annotate"),
            self.search_key("Search the functions"),
            *self.sorting.keys(_SORTS, lambda: self.scroller.go(0)),
            Key("g", "Group by thread, binary or function", self._regroup, "group"),
            *super().keys(),
        ]

    def _toggle(self) -> None:
        row = self._shown.get(self.scroller.row)
        if isinstance(row, _Branch):
            self._toggled ^= {row.path}
        elif row and "symbol" in self._grouping:
            self._opened, self._toggled = None if row[:4] == self._opened else row[:4], set()
            self._chosen, self._histogram = row[:4], None

    def _annotate(self) -> None:
        row = self._shown.get(self.scroller.row)
        if isinstance(row, Row) and "symbol" in self._grouping:
            self.browser.open_code(row.function, as_caller=row.offcpu or not row.self_weight)
        elif isinstance(row, _Branch) and row.node.function >= 0:
            self.browser.open_code(row.node.function, as_caller=True)

    def _regroup(self) -> None:
        self.cycle("group", _GROUP_WORDS)
        self._opened = None
        self.scroller.go(0)


def _sorted(histogram: Histogram, key: str) -> Column:
    if key == "self":
        return np.arange(len(histogram))
    return np.argsort(
        -(histogram.children if key == "children" else histogram.samples), kind="stable"
    )
