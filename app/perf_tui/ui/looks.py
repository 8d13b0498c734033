"""Glyphs and colours. Every state has both, so that either alone is enough."""

from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter

from perf_tui.index.states import State, by_number

STATE_GLYPHS = "".join(
    by_number(
        {State.RUNNING: "█", State.PREEMPTED: "▓", State.WOKEN: "▒"}
        | {State.SLEEPING: "·", State.BLOCKED: "░", State.UNKNOWN: "?"}
    )
)
PREEMPT, YIELD, OTHER_OUT = "▼", "▽", "◇"
LEVELS = " ▁▂▃▄▅▆▇█"
POINTER = "▶"
THREAD_COLOURS = 6

_ASCII = str.maketrans("█▓▒·░▼▽◇▶▸▾▲─━┬│µ…→←↑↓↳▁▂▃▄▅▆▇●•▏×", "#=+.:Vvo>>v^-=+|u~><^v>_.,-~=#**|x")
# Each role's colour on a dark and on a light background.
_COLOURS = {
    "running": ("#3fc55f", "#107a2a"),
    "preempted": ("#ff5555", "#d01010"),
    "woken": ("#f0e040", "#a07000"),
    "sleeping": ("#30d8e8", "#00809c"),
    "blocked": ("#e070ff", "#9a18b8"),
    "unknown": ("#909090", "#787878"),
    "off": ("#6ab0ff", "#1858c8"),
    "accent": ("#6ab0ff", "#1858c8"),
    "alert": ("#ff5555", "#d01010"),
    "warning": ("#f0c040", "#906000"),
    "muted": ("#9098a4", "#606872"),
    "faint": ("#565c66", "#a8aeb6"),
}
_BACKGROUNDS = {
    "bar": ("#26303e", "#d5dce6"),
    "chosen": ("#1c4c8c", "#b4d2fa"),
    "range": ("#33405a", "#cbd6ee"),
    "cursor": ("#8890a0", "#989fac"),
    "thread0": ("#2e7d4a", "#a4dcb4"),
    "thread1": ("#2f62b0", "#a8c8f8"),
    "thread2": ("#8a5a18", "#f4cc90"),
    "thread3": ("#7c48a8", "#d8b8f4"),
    "thread4": ("#1c7880", "#98dce0"),
    "thread5": ("#a03858", "#f8b0c4"),
    "flame0": ("#a8500c", "#ffc080"),
    "flame1": ("#a82838", "#ffa0a8"),
    "flame2": ("#7c7410", "#ece478"),
    "flame3": ("#2c5a94", "#a8ccf8"),
    "flame4": ("#78389c", "#dcb0f4"),
    "flame5": ("#1c7078", "#98dce0"),
    "found": ("#187c30", "#78e890"),
}
_WITHOUT_COLOUR = {
    **dict.fromkeys(("chosen", "cursor"), Style(reverse=True)),
    **dict.fromkeys(("range", "found"), Style(underline=True)),
    **dict.fromkeys(("alert", "warning"), Style(bold=True)),
    "faint": Style(dim=True),
}


class Looks(NamedTuple):
    ascii_only: bool = False
    theme: str | None = None


class Styles(dict[str, Style]):
    """By roles, with spaces between. Later roles override earlier ones."""

    def __init__(self, base: Style, is_dark: bool, has_colour: bool, row_roles: str) -> None:
        self._base, self._is_dark, self._has_colour = base, is_dark, has_colour
        self._row_roles = row_roles

    def __missing__(self, roles: str) -> Style:
        style = self._base
        for role in f"{self._row_roles} {roles}".split():
            if role in ("bold", "underline", "reverse"):
                style += Style.parse(role)
            elif not self._has_colour:
                style += _WITHOUT_COLOUR.get(role, Style())
            elif role in _COLOURS:
                style += Style(color=_COLOURS[role][not self._is_dark])
            else:
                style += Style(bgcolor=_BACKGROUNDS[role][not self._is_dark])
        self[roles] = style
        return style


styles_for = lru_cache(maxsize=64)(Styles)


class AsciiOnly(LineFilter):
    """A filter, so that it also covers what Textual draws itself."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(_to_ascii(text), style, control) for text, style, control in segments]


def _to_ascii(text: str) -> str:
    text = text.translate(_ASCII)
    if text.isascii():
        return text
    return "".join(
        letter if letter.isascii() else ("-" if "─" <= letter <= "▟" else "?") * cell_len(letter)
        for letter in text
    )
