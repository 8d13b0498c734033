"""The widget that shows lines. It repaints only those that changed."""

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.filter import ANSIToTruecolor
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from perf_tui.ui.line import Line
from perf_tui.ui.looks import Styles, styles_for


class Panel(Widget):
    ALLOW_SELECT = False

    class Used(Message):
        """The mouse has acted on it."""

    def __init__(self, name: str, on_wheel: Callable[[int], object]) -> None:
        super().__init__(id=name)
        self.lines: list[Line] = []
        self._on_wheel = on_wheel
        # Textual asks for every row between two that have changed.
        self._painted: dict[int, tuple[object, Strip]] = {}

    def show(self, lines: list[Line]) -> None:
        before, self.lines = self.lines, lines
        if len(before) != len(lines):
            self.styles.height = len(lines)
            self.refresh()
            return
        for y, (old, new) in enumerate(zip(before, lines, strict=True)):
            if old.roles != new.roles or old.width != new.width:
                self.refresh(Region(0, y, self.size.width, 1))
            elif old.spans != new.spans and (changed := _changed_columns(old, new)):
                self.refresh(Region(changed.start, y, len(changed), 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        """A panel has no border or padding, and so skips Textual's slower path for those."""
        looks = self.rich_style, self.app.current_theme.dark, not self.app.no_color
        # Our colours are true ones already.
        filters = [f for f in self.get_line_filters() if not isinstance(f, ANSIToTruecolor)]
        background, width, strips = self.background_colors[1], self.size.width, []
        for y in crop.line_range:
            line = self.lines[y] if y < len(self.lines) else Line()
            question = looks, width, line.roles, line.spans
            if y not in self._painted or self._painted[y][0] != question:
                strip = _strip(line, width, styles_for(*looks, line.roles))
                for line_filter in filters:
                    strip = strip.apply_filter(line_filter, background)
                self._painted[y] = question, strip
            strips.append(self._painted[y][1].crop(crop.x, crop.right))
        return strips

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.y < len(self.lines):
            self.lines[event.y].click(event.x)
            self.post_message(self.Used())

    def on_mouse_scroll_down(self) -> None:
        self._on_wheel(1)
        self.post_message(self.Used())

    def on_mouse_scroll_up(self) -> None:
        self._on_wheel(-1)
        self.post_message(self.Used())


def _strip(line: Line, width: int, styles: Styles) -> Strip:
    segments = [Segment(text, styles[roles]) for text, roles, _, _ in line.spans]
    if line.width < width:
        segments.append(Segment(" " * (width - line.width), styles[""]))
    return Strip(segments, max(line.width, width))


def _changed_columns(old: Line, new: Line) -> range:
    def same_width(step: int) -> int:
        cells = 0
        for one, other in zip(old.spans[::step], new.spans[::step], strict=False):
            if one[:2] != other[:2]:
                break
            cells += one[2]
        return cells

    start = same_width(1)
    return range(start, new.width - same_width(-1) if start < new.width else start)
