"""The keys, and what the words mean."""

from perf_tui.index.states import State
from perf_tui.present.text import fit
from perf_tui.ui.keys import Key
from perf_tui.ui.line import Line, heading, wrapped
from perf_tui.ui.looks import BOTH_OUTS, PREEMPT, STATE_GLYPHS, WORST, YIELD, tint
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
_MARKS = (
    (YIELD, "sleeping", "yield", "a voluntary switch: it left the CPU to wait"),
    (PREEMPT, "preempted", "preempt", "an involuntary switch, or sched_yield()"),
    (BOTH_OUTS, "", "both", "in one cell; beside a name, in its lane"),
    ("▃", "running", "part", "as high as the share of the cell that it ran"),
    (
        "▃",
        f"running {tint(State.PREEMPTED, 2)}",
        "and wait",
        "the colour behind is of its greatest wait",
    ),
    (WORST, "bold", "worst", "its longest delay in view, where that is brief"),
    ("↗", "accent", "woken by", "the wake-up into the interval at the cursor"),
    ("↘", "accent", "wakes", "one out of it; a line joins the two lanes"),
)
_FILTERS = (
    "low,high has either in its name. prio<20 cpu=1 meets both. !perf leaves those out. "
    "Times take units, as in max>5ms, and names take globs, as in comm=worker-*."
)
_COLUMN = 62


class HelpPage(Document):
    has_detail = False
    title = "help"

    def __init__(self, browser: Browser, groups: dict[str, list[Key]]) -> None:
        super().__init__(browser)
        self._groups = groups

    def opening(self) -> dict[str, str]:
        return {}

    def compose(self, width: int, height: int) -> list[Line]:
        blocks = [
            [
                heading(name),
                *(Line(f" {fit(key.shown(), 13)}", "bold").add(key.meaning) for key in keys),
                Line(),
            ]
            for name, keys in self._groups.items()
            if keys
        ]
        blocks.insert(1, _marks(min(width, _COLUMN)))
        blocks.append([heading("Filters, after /"), *wrapped(_FILTERS, min(width, _COLUMN))])
        columns: list[list[Line]] = [[] for _ in range(max(width // _COLUMN, 1))]
        for block in blocks:
            min(columns, key=len).extend(block)
        if len(columns) == 1:
            return columns[0]
        return self.side_by_side(columns, width // len(columns))


def _marks(width: int) -> list[Line]:
    states = zip(STATE_GLYPHS, State.NAMES, State.NAMES, _STATES, strict=True)
    lines = [
        Line(" ").add(glyph, roles).add(f" {name:<11}", "bold").add(meaning)
        for glyph, roles, name, meaning in (*states, *_MARKS)
    ]
    return [heading("Marks"), *lines, *wrapped(_DELAYS, width, "muted"), Line()]
