"""The flame graph, hanging from its root so that the cursor starts at the top."""

from functools import partial
from typing import NamedTuple

import numpy as np

from perf_tui.analysis import hints
from perf_tui.analysis.filtering import text_filter
from perf_tui.analysis.profile.call_tree import Node, flame_tree, with_addresses_merged
from perf_tui.analysis.profile.wait_reasons import without_plumbing
from perf_tui.index.states import State
from perf_tui.present.text import fit, short_symbol, shown_name
from perf_tui.present.title import STATE_WORDS, amount_text
from perf_tui.present.units import percent
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, paragraphs
from perf_tui.ui.looks import STATE_GLYPHS, tint
from perf_tui.ui.page import Browser, Page
from perf_tui.ui.pages.functions import has_profile

_SIDES = ("on and off the CPU", "on the CPU", "off the CPU")
_SIDE_WORDS = ("", "on", "off")
_Path = tuple[tuple[str, int], ...]  # each node's name and state, from the root on


class _Box(NamedTuple):
    node: Node
    path: _Path
    left: float
    width: float


class FlamePage(Page):
    title = "Flame"
    choice_names = ("side",)

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._wanted: dict[str, str] = {}  # of an address, until there is a tree
        self._zoom: _Path = ()
        self._cursor: _Path = ()
        self._rows: list[list[_Box]] = []
        self._root: Node | None = None

    @property
    def _side(self) -> int:
        return _SIDE_WORDS.index(self.choice("side", _SIDE_WORDS))

    def address(self) -> dict[str, str]:
        """A frame goes by its rank among its siblings, and those of its callers."""
        paths = {"frame": self._cursor, "base": self._zoom}
        return self.choices | {name: _ranks(self._root, path) for name, path in paths.items()}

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

    def _lay_out(self, root: Node, width: int) -> list[list[_Box]]:
        rows = [[_Box(root, (), 0, width)]]
        for key in self._zoom:
            above = rows[-1][0]
            if child := next(
                (each for each in above.node.children if _key(each, len(rows)) == key), None
            ):
                rows.append([_Box(child, (*above.path, key), 0, width)])
            else:
                break
        self._zoom = rows[-1][0].path
        while rows[-1]:
            rows.append([])
            for box in rows[-2]:
                left = box.left
                for child in box.node.children:
                    if (cells := box.width * child.weight / (box.node.weight or 1)) < 1:
                        break
                    rows[-1].append(
                        _Box(child, (*box.path, _key(child, len(rows) - 1)), left, cells)
                    )
                    left += cells
        return rows[:-1]

    @property
    def has_data(self) -> bool:
        return has_profile(self.session.snapshot)

    def draw(self, width: int, height: int) -> list[Line]:
        session = self.session
        self._root = root = self._tree()
        if root is None:
            return [Line(" Naming the functions…", "muted")]
        if not root.weight:
            self._rows = []
            return paragraphs(
                [
                    f"Nothing is {_SIDES[self._side]} here.",
                    *hints.profile_hints(session.snapshot, session.selection),
                ],
                width,
            )
        if self._wanted:
            self._cursor, self._zoom = (
                _path(root, self._wanted.get(n, "")) for n in ("frame", "base")
            )
            self._wanted = {}
        self._rows = session.now(
            "flame rows", (id(root), self._zoom, width), partial(self._lay_out, root, width)
        )
        while not self._box(self._cursor):
            self._cursor = self._cursor[:-1]
        self.scroller.row = len(self._cursor)
        heading = Line(f" Time {_SIDES[self._side]} ", "bold")
        for state in np.flatnonzero(np.bincount(root.profile.state)).tolist():
            heading.add(" ").add(f"{self._edge(state)}{STATE_WORDS[state]} ", _tint(state))
        if len(self._rows) == 1:
            narrow = (
                "Each thread has less than a column. Select some first: f in Threads, or --comm."
            )
            return [heading, self._line(self._rows[0]), *paragraphs([narrow], width, "muted")]
        return [
            heading,
            *(
                self._line(self._rows[depth])
                for depth in self.scroller.visible(len(self._rows), height - 1)
            ),
        ]

    def _line(self, boxes: list[_Box]) -> Line:
        line, matches = Line(), text_filter(self.query)
        for box in boxes:
            line.pad(int(box.left + 0.5))
            cells = int(box.left + box.width + 0.5) - line.width
            role = "bar" if len(box.path) < 2 else _tint(box.node.state)
            if self.query and matches(box.node.name):
                role = "found"
            name = short_symbol(shown_name(box.node.name), cells - 1) if cells > 2 else ""
            role += " reverse bold" if box.path == self._cursor else ""
            edge = self._edge(box.node.state) if len(box.path) > 1 else "▏"
            line.add(fit(f"{edge}{name}", cells), role, partial(self._click, box.path))
        return line

    def _edge(self, state: int) -> str:
        """Where colour cannot tell the state, a frame's first cell does."""
        return STATE_GLYPHS[state] if self.session.lane_rows > 1 else "▏"

    def _box(self, path: _Path) -> _Box | None:
        row = self._rows[len(path)] if len(path) < len(self._rows) else []
        return next((box for box in row if box.path == path), None)

    def detail(self) -> str:
        if not self._root or not (box := self._box(self._cursor)):
            return ""
        node, total = box.node, self._root.weight
        amount = amount_text(self.session.headline, self.session.snapshot, node.weight)
        state = f", {STATE_WORDS[node.state]}" if len(box.path) > 1 else ""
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
        return [
            Key("enter +", "Zoom in on the frame", self._zoom_in, "zoom"),
            Key("- backspace", "Zoom out", self._zoom_out, "out"),
            Key(
                "g",
                "Show time on the CPU, off it, or both",
                partial(self.cycle, "side", _SIDE_WORDS),
                "on/off",
            ),
            self.search_key("Highlight frames by name"),
            Key("a", "Annotate the function", self._annotate, "annotate"),
            Key("down j", "To the heaviest callee", partial(self._climb, 1)),
            Key("up k", "To the caller", partial(self._climb, -1)),
            Key("left h", "To the frame on the left", partial(self._sidestep, -1)),
            Key("right l", "To the frame on the right", partial(self._sidestep, 1)),
        ]

    def _click(self, path: _Path) -> None:
        self._zoom, self._cursor = path if path == self._cursor else self._zoom, path

    def _zoom_in(self) -> None:
        self._zoom = self._cursor

    def _zoom_out(self) -> None:
        self._zoom = self._zoom[:-1]

    def _climb(self, step: int) -> None:
        depth = len(self._cursor) + 1
        below = [
            box.path
            for row in self._rows[depth : depth + 1]
            for box in row
            if box.path[:-1] == self._cursor
        ]
        self._cursor = self._cursor[:-1] if step < 0 else (below or [self._cursor])[0]

    def _sidestep(self, step: int) -> None:
        if box := self._box(self._cursor):
            row = self._rows[len(box.path)]
            self._cursor = row[(row.index(box) + step) % len(row)].path

    def _annotate(self) -> None:
        if (box := self._box(self._cursor)) and box.node.function >= 0:
            self.browser.open_code(box.node.function, as_caller=True)


def _tint(state: int) -> str:
    return tint(state, 2 if state == State.RUNNING else 1)


def _key(node: Node, depth: int) -> tuple[str, int]:
    return node.name, node.state if depth > 1 else 0


def _ranks(node: Node | None, path: _Path) -> str:
    ranks = []
    for depth, key in enumerate(path, 1):
        keys = [_key(child, depth) for child in node.children] if node else []
        if node is None or key not in keys:
            break
        ranks.append(keys.index(key))
        node = node.children[ranks[-1]]
    return ".".join(map(str, ranks))


def _path(node: Node, ranks: str) -> _Path:
    path: _Path = ()
    for rank in ranks.split("."):
        if not rank.isdecimal() or int(rank) >= len(node.children):
            break
        node = node.children[int(rank)]
        path = (*path, _key(node, len(path) + 1))
    return path


def _matching(root: Node, query: str) -> float:
    profile, matches = root.profile, text_filter(query)
    used = np.flatnonzero(np.bincount(profile.functions)).tolist()
    wanted = [number for number in used if matches(profile.symbolizer.functions[number].name)]
    found = np.array(list(map(matches, profile.names)), bool)[profile.comm]
    found[profile.owners[np.isin(profile.functions, wanted)]] = True
    return float(profile.weight[found].sum())
