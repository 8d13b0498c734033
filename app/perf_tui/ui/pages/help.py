"""The keys, and what the words mean."""

from itertools import zip_longest

from perf_tui.index.states import State
from perf_tui.present.text import fit
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, wrapped
from perf_tui.ui.looks import PREEMPT, STATE_GLYPHS, YIELD
from perf_tui.ui.page import Browser, Document

_STATES = (
    "on a CPU",
    "taken off its CPU, and waiting for one",
    "woken up, and waiting for a CPU",
    "waiting for something else",
    "in an uninterruptible wait (state D)",
    "the recording cannot tell",
)
_DELAYS = (
    "A delay is a preempted or woken interval that ends on a CPU. Avg, p99 and Max are of delays. "
    "A Max that starts with > is a wait that is still open."
)
_COLUMN = 58


class HelpPage(Document):
    has_detail = False
    title = "help"

    def __init__(self, browser: Browser, groups: dict[str, list[Key]]) -> None:
        super().__init__(browser)
        self._groups = groups

    def compose(self, width: int, height: int) -> list[Line]:
        blocks = [
            [
                Line(f" {name}", "accent bold"),
                *(Line(f" {fit(key.shown(), 13)}", "bold").add(key.meaning) for key in keys),
                Line(),
            ]
            for name, keys in self._groups.items()
            if keys
        ]
        words = [Line(" States", "accent bold")]
        for glyph, name, meaning in zip(STATE_GLYPHS, State.NAMES, _STATES, strict=True):
            words.append(Line(f" {glyph} {name:<11}", name).add(meaning))
        words.append(Line(f" {YIELD} {'yield':<11}", "sleeping").add("it gave up the CPU, to wait"))
        words.append(
            Line(f" {PREEMPT} {'preempt':<11}", "preempted").add(
                "it left runnable, as sched_yield() does"
            )
        )
        blocks.append([*words, *wrapped(_DELAYS, min(width, _COLUMN), "muted")])
        columns: list[list[Line]] = [[] for _ in range(max(width // _COLUMN, 1))]
        for block in blocks:
            min(columns, key=len).extend(block)
        if len(columns) == 1:
            return columns[0]
        lines = []
        for parts in zip_longest(*columns, fillvalue=Line()):
            lines.append(Line())
            for part in parts:
                lines[-1].extend(part.fitted(width // len(columns)))
        return lines
