"""The widget that shows lines. It repaints only those that changed."""

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from perf_tui.ui.line import Line
from perf_tui.ui.looks import style_of


class Panel(Widget):
    ALLOW_SELECT = False

    class Used(Message):
        """The mouse has acted on it."""

    def __init__(self, name: str, on_wheel: Callable[[int], object]) -> None:
        super().__init__(id=name)
        self.lines: list[Line] = []
        self._on_wheel = on_wheel

    def show(self, lines: list[Line]) -> None:
        before, self.lines = self.lines, lines
        if len(before) != len(lines):
            self.styles.height = len(lines)
            self.refresh()
            return
        for y, (old, new) in enumerate(zip(before, lines, strict=True)):
            if _looks(old) != _looks(new):
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else Line()
        looks = self.rich_style, self.app.current_theme.dark, not self.app.no_color
        segments = [
            Segment(text, style_of(f"{line.roles} {roles}", *looks))
            for text, roles, _ in line.spans
        ]
        return Strip(segments, line.width).crop_extend(
            0, self.size.width, style_of(line.roles, *looks)
        )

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


def _looks(line: Line) -> tuple[str, list[tuple[str, str]]]:
    return line.roles, [(span.text, span.roles) for span in line.spans]
