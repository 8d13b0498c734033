"""What the browser and the diff screen have in common: panels, keys, a prompt and the palette."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter, NoColor
from textual.screen import Screen
from textual.theme import BUILTIN_THEMES

from perf_tui.errors import UserError
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line
from perf_tui.ui.looks import AsciiOnly, Looks
from perf_tui.ui.panel import Panel
from perf_tui.ui.prompt import Prompt


def theme_named(wanted: str) -> str:
    name = wanted if wanted in BUILTIN_THEMES else f"textual-{wanted}"
    if name not in BUILTIN_THEMES:
        raise UserError(f"There is no theme {wanted!r}. Choose from: {', '.join(BUILTIN_THEMES)}")
    return name


class Shell(App[None]):
    CSS_PATH = "shell.tcss"
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+z", "suspend_process", show=False)]
    PANELS: ClassVar[Sequence[str]]

    def __init__(self, looks: Looks) -> None:
        self._extra_filters: list[LineFilter] = [AsciiOnly()] if looks.ascii_only else []
        super().__init__()
        if self.no_color:  # Textual would only turn the colours into greys
            self._extra_filters.append(NoColor())
        if looks.theme:
            self.theme = theme_named(looks.theme)
        self.panels = {name: Panel(name, partial(self.wheel, name)) for name in self.PANELS}
        self._prompt: Prompt | None = None

    def draw(self, width: int, height: int) -> Sequence[list[Line]]:
        """The lines of each panel."""
        raise NotImplementedError

    def keys(self) -> list[Key]:
        raise NotImplementedError

    def wheel(self, panel: str, step: int) -> None:
        self.press("down" if step > 0 else "up")

    def before_key(self) -> None:
        pass

    def compose(self) -> ComposeResult:
        yield from self.panels.values()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for key in self.keys():
            yield SystemCommand(
                key.meaning, f"Key: {key.shown()}".replace("[", r"\["), partial(self._run, key)
            )
        yield from (
            command for command in super().get_system_commands(screen) if command.title == "Theme"
        )

    def redraw(self) -> None:
        frame = self.draw(max(self.size.width, 8), self.size.height)
        if self._prompt:
            frame[-1][-1:] = [self._prompt.line(self.size.width)]
        for panel, lines in zip(self.panels.values(), frame, strict=True):
            panel.show(lines)

    def press(self, *names: str | None) -> bool:
        key = next(
            (key for key in self.keys() if not set(names).isdisjoint(key.names.split())), None
        )
        if key:
            self._run(key)
        return key is not None

    def _run(self, key: Key) -> None:
        self.before_key()
        key.action()
        self.redraw()

    async def on_event(self, event: events.Event) -> None:
        # Keys are taken here, in the order typed. With a focused input widget, keys that are
        # typed ahead over a slow link would reach the wrong side of the change of focus.
        if len(self.screen_stack) == 1 and not event.is_forwarded:
            if self._prompt and isinstance(event, events.Key | events.Paste):
                prompt, self._prompt = self._prompt, None
                if prompt.take(event):
                    self._prompt = prompt
                self.redraw()
                return
            if isinstance(event, events.Key) and self.press(event.key, event.character):
                return
        await super().on_event(event)

    def on_mount(self) -> None:
        # Textual would come back to a blank screen, and draw only what changes.
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))
        # Any thread may receive a signal, and a plain handler would then wait until something
        # else woke the main thread: after `fg`, the screen would stay away.
        if not self.is_headless and callable(resume := signal.getsignal(signal.SIGCONT)):
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGCONT, resume, signal.SIGCONT, None
            )

    def action_suspend_process(self) -> None:
        """Textual would stop only this process, and the shell would wait for the rest of a pipe."""
        os.killpg(0, signal.SIGTSTP)

    def on_resize(self) -> None:
        self.call_later(self.redraw)

    def on_panel_used(self) -> None:
        self.redraw()

    def ask(self, question: str, done: Callable[[str], object], text: str, as_typed: bool) -> None:
        self._prompt = Prompt(question, done, text, as_typed)
