"""One line of typing, in place of the key hints."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events

from perf_tui.ui.line import Line


@dataclass
class Prompt:
    question: str
    done: Callable[[str], object]
    text: str
    as_typed: bool  # `done` hears of every change, and of empty text if the user gives up

    def take(self, event: events.Key | events.Paste) -> bool:
        """False once it is closed."""
        key = event.key if isinstance(event, events.Key) else ""
        if isinstance(event, events.Paste):
            self.text += event.text.strip()
        elif key in ("escape", "ctrl+c", "ctrl+u"):
            self.text = ""
        elif key == "backspace":
            self.text = self.text[:-1]
        elif event.is_printable:
            self.text += event.character or ""
        if self.as_typed or key == "enter":
            self.done(self.text)
        return key not in ("enter", "escape", "ctrl+c")

    def line(self, width: int) -> Line:
        line = Line(f" {self.question}: ", "accent bold").with_roles("bar")
        return line.add(self.text[-max(width - line.width - 2, 1) :]).add(" ", "reverse")
