"""A flame graph with a cursor. It hangs from its root, so that the cursor starts at the top."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from perf_tui.analysis.filtering import text_filter
from perf_tui.analysis.profile.call_tree import Node
from perf_tui.present.text import fit, short_symbol, shown_name
from perf_tui.ui.grid import Scroller
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line

SIDES = ("on and off the CPU", "on the CPU", "off the CPU")
Path = tuple[tuple[str, int], ...]  # each node's name and state, from the root on
Paint = Callable[[Node, int], tuple[str, str]]  # for a node at a depth: its first cell and roles


class _Box(NamedTuple):
    node: Node
    path: Path
    left: float
    width: float


class FlameGraph:
    def __init__(self) -> None:
        self.zoom: Path = ()
        self.cursor: Path = ()
        self._rows: list[list[_Box]] = []
        self._laid_out_for: object = None
        self._scroller = Scroller()

    @property
    def node(self) -> Node | None:
        """The one under the cursor."""
        box = self._box(self.cursor)
        return box.node if box else None

    def clear(self) -> None:
        self._rows, self._laid_out_for = [], None

    def draw(self, root: Node, width: int, height: int, paint: Paint, query: str) -> list[Line]:
        if self._laid_out_for != (root, self.zoom, width):
            self._rows = self._lay_out(root, width)
            self._laid_out_for = root, self.zoom, width
        while not self._box(self.cursor):
            self.cursor = self.cursor[:-1]
        self._scroller.row = len(self.cursor)
        depths = self._scroller.visible(len(self._rows), height)
        return [self._line(self._rows[depth], paint, query) for depth in depths]

    def _lay_out(self, root: Node, width: int) -> list[list[_Box]]:
        rows = [[_Box(root, (), 0, width)]]
        for key in self.zoom:
            above = rows[-1][0]
            if child := next(
                (each for each in above.node.children if _key(each, len(rows)) == key), None
            ):
                rows.append([_Box(child, (*above.path, key), 0, width)])
            else:
                break
        self.zoom = rows[-1][0].path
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

    def _line(self, boxes: list[_Box], paint: Paint, query: str) -> Line:
        line, matches = Line(), text_filter(query)
        for box in boxes:
            line.pad(int(box.left + 0.5))
            cells = int(box.left + box.width + 0.5) - line.width
            edge, role = paint(box.node, len(box.path))
            if query and matches(box.node.name):
                role = "found"
            name = short_symbol(shown_name(box.node.name), cells - 1) if cells > 2 else ""
            role += " reverse bold" if box.path == self.cursor else ""
            line.add(fit(f"{edge}{name}", cells), role, partial(self._click, box.path))
        return line

    def _box(self, path: Path) -> _Box | None:
        row = self._rows[len(path)] if len(path) < len(self._rows) else []
        return next((box for box in row if box.path == path), None)

    def keys(self, *own: Key) -> list[Key]:
        return [
            Key("enter +", "Zoom in on the frame", self._zoom_in, "zoom"),
            Key("- backspace", "Zoom out", self._zoom_out, "out"),
            *own,
            Key("down j", "To the heaviest callee", partial(self._climb, 1)),
            Key("up k", "To the caller", partial(self._climb, -1)),
            Key("left h", "To the frame on the left", partial(self._sidestep, -1)),
            Key("right l", "To the frame on the right", partial(self._sidestep, 1)),
        ]

    def _click(self, path: Path) -> None:
        self.zoom, self.cursor = path if path == self.cursor else self.zoom, path

    def _zoom_in(self) -> None:
        self.zoom = self.cursor

    def _zoom_out(self) -> None:
        self.zoom = self.zoom[:-1]

    def _climb(self, step: int) -> None:
        depth = len(self.cursor) + 1
        below = [
            box.path
            for row in self._rows[depth : depth + 1]
            for box in row
            if box.path[:-1] == self.cursor
        ]
        self.cursor = self.cursor[:-1] if step < 0 else (below or [self.cursor])[0]

    def _sidestep(self, step: int) -> None:
        if box := self._box(self.cursor):
            row = self._rows[len(box.path)]
            self.cursor = row[(row.index(box) + step) % len(row)].path


def _key(node: Node, depth: int) -> tuple[str, int]:
    return node.name, node.state if depth > 1 else 0


def ranks_of(node: Node | None, path: Path) -> str:
    """A frame goes by its rank among its siblings, and those of its callers."""
    ranks = []
    for depth, key in enumerate(path, 1):
        keys = [_key(child, depth) for child in node.children] if node else []
        if node is None or key not in keys:
            break
        ranks.append(keys.index(key))
        node = node.children[ranks[-1]]
    return ".".join(map(str, ranks))


def path_of(node: Node, ranks: str) -> Path:
    path: Path = ()
    for rank in ranks.split("."):
        if not rank.isdecimal() or int(rank) >= len(node.children):
            break
        node = node.children[int(rank)]
        path = (*path, _key(node, len(path) + 1))
    return path
