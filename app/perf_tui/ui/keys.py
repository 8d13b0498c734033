"""A key and what it does. The footer, the help and the command palette all read these."""

from typing import NamedTuple

from perf_tui.ui.line import Action, Line

_SHOWN = {
    "escape": "esc",
    "left": "←",
    "right": "→",
    "up": "↑",
    "down": "↓",
    "pageup": "pgup",
    "pagedown": "pgdn",
}


class Key(NamedTuple):
    names: str  # characters, or Textual's names, with spaces between
    meaning: str
    action: Action
    label: str = ""  # in the footer

    def shown(self, count: int = 2) -> str:
        return " ".join(
            "+".join(_SHOWN.get(part, part) for part in name.split("+"))
            for name in self.names.split()[:count]
        )


def key_hints(keys: list[Key], width: int) -> Line:
    """The way out and the way to help always stay."""
    hints = [key for key in keys if key.label]
    urgent = [
        key
        for key in hints
        if key.label in ("back", "follow", "pause", "end range", "explain", "worst")
    ]
    *rest, help_key, quit_key = [key for key in hints if key not in urgent]
    chosen = [*rest[:1], *urgent, *rest[1:]]
    while (
        chosen
        and sum(len(key.shown(1) + key.label) + 3 for key in (*chosen, help_key, quit_key)) > width
    ):
        chosen.pop()
    line = Line().with_roles("bar")
    for key in (*chosen, help_key, quit_key):
        line.add(f" {key.shown(1)}", "accent bold", key.action).add(
            f" {key.label} ", "", key.action
        )
    return line
