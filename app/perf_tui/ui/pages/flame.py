"""The flame graph of the selection."""

from functools import partial

import numpy as np

from perf_tui.analysis import hints
from perf_tui.analysis.filtering import text_filter
from perf_tui.analysis.profile.call_tree import Node, flame_tree, with_addresses_merged
from perf_tui.analysis.profile.wait_reasons import without_plumbing
from perf_tui.index.states import State
from perf_tui.present.text import shown_name
from perf_tui.present.title import STATE_WORDS, amount_text
from perf_tui.present.units import percent
from perf_tui.ui.flame_graph import SIDES, FlameGraph, path_of, ranks_of
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.looks import STATE_GLYPHS, tint
from perf_tui.ui.page import Browser, Page
from perf_tui.ui.pages.functions import has_profile

_SIDE_WORDS = ("", "on", "off")


class FlamePage(Page):
    title = "Flame"
    choice_names = ("side",)

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._wanted: dict[str, str] = {}  # of an address, until there is a tree
        self._graph = FlameGraph()
        self._root: Node | None = None

    @property
    def _side(self) -> int:
        return _SIDE_WORDS.index(self.choice("side", _SIDE_WORDS))

    def address(self) -> dict[str, str]:
        paths = {"frame": self._graph.cursor, "base": self._graph.zoom}
        return self.choices | {name: ranks_of(self._root, path) for name, path in paths.items()}

    def restore(self, words: dict[str, str]) -> None:
        super().restore(words)
        self._wanted = words

    def _tree(self) -> Node | None:
        session, side = self.session, self._side
        if (found := session.functions()) is None:
            return None
        shows_plumbing = session.shows_plumbing

        def compute(_: object) -> Node:
            profile = found.profile if shows_plumbing else without_plumbing(found.profile)
            profile = with_addresses_merged(profile)
            return flame_tree(profile.where(profile.is_off_cpu == (side == 2)) if side else profile)

        return session.later(
            "flame", (session.selection, session.measure, side, shows_plumbing), compute
        )

    @property
    def has_data(self) -> bool:
        return has_profile(self.session.snapshot)

    def draw(self, width: int, height: int) -> list[Line]:
        session = self.session
        self._root = root = self._tree()
        if root is None:
            return [Line(" Naming the functions…", "muted")]
        if not root.weight:
            self._graph.clear()
            return paragraphs(
                [
                    f"Nothing is {SIDES[self._side]} here.",
                    *hints.profile_hints(session.snapshot, session.selection),
                ],
                width,
            )
        graph = self._graph
        if self._wanted:
            graph.cursor, graph.zoom = (
                path_of(root, self._wanted.get(n, "")) for n in ("frame", "base")
            )
            self._wanted = {}
        heading = Line(f" Time {SIDES[self._side]} ", "bold")
        for state in np.flatnonzero(np.bincount(root.profile.state)).tolist():
            heading.add(" ").add(f"{self._edge(state)}{STATE_WORDS[state]} ", _tint(state))
        lines = graph.draw(root, width, height - 1, self._paint, self.query)
        if len(lines) == 1 < height - 1:
            narrow = (
                "Each thread has less than a column. Select some first: f in Threads, or --comm."
            )
            lines += paragraphs([narrow], width, "muted")
        return [heading, *lines]

    def _paint(self, node: Node, depth: int) -> tuple[str, str]:
        return (self._edge(node.state), _tint(node.state)) if depth > 1 else ("▏", "bar")

    def _edge(self, state: int) -> str:
        """Where colour cannot tell the state, a frame's first cell does."""
        return STATE_GLYPHS[state] if self.session.lane_rows > 1 else "▏"

    def detail(self) -> str:
        if not self._root or not (node := self._graph.node):
            return ""
        total = self._root.weight
        amount = amount_text(self.session.headline, self.session.snapshot, node.weight)
        state = f", {STATE_WORDS[node.state]}" if len(self._graph.cursor) > 1 else ""
        text = f"{shown_name(node.name)}: {amount}, {percent(100 * node.weight / total)}{state}."
        if self.query:
            share = self.session.now(
                "flame matches",
                (id(self._root), self.query),
                partial(_matching, self._root, self.query),
            )
            text += f" {percent(100 * share / total)} of all has {self.query!r} in its stack."
        return text

    def keys(self) -> list[Key]:
        return self._graph.keys(
            Key(
                "g",
                "Show time on the CPU, off it, or both",
                partial(self.cycle, "side", _SIDE_WORDS),
                "on/off",
            ),
            self.search_key("Highlight frames by name"),
            Key("a", "Annotate the function", self._annotate, "annotate"),
        )

    def _annotate(self) -> None:
        if (node := self._graph.node) and node.function >= 0:
            self.browser.open_code(node.function, as_caller=True)


def _tint(state: int) -> str:
    return tint(state, 2 if state == State.RUNNING else 1)


def _matching(root: Node, query: str) -> float:
    profile, matches = root.profile, text_filter(query)
    used = np.flatnonzero(np.bincount(profile.functions)).tolist()
    wanted = [number for number in used if matches(profile.symbolizer.functions[number].name)]
    found = np.array(list(map(matches, profile.names)), bool)[profile.comm]
    found[profile.owners[np.isin(profile.functions, wanted)]] = True
    return float(profile.weight[found].sum())
