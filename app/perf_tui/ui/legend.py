"""What the marks mean."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from perf_tui.index.states import State
from perf_tui.ui.line import Line
from perf_tui.ui.looks import BOTH_OUTS, OTHER_OUT, PREEMPT, STATE_GLYPHS, WORST, YIELD, tint

_ALWAYS_IN_FULL = 3  # with room for more than the least, the first entries keep their meanings


class Entry(NamedTuple):
    glyphs: str
    roles: str
    brief: str
    meaning: str = ""  # where there is room


_RUNNING = Entry("▂▅█", "running", "running", "share running")
_KINDS = (
    Entry(YIELD, "sleeping", "yield", "yield (voluntary)"),
    Entry(PREEMPT, "preempted", "preempt", "preempt (involuntary)"),
)
_WHEN_DRAWN = (
    Entry(BOTH_OUTS, "", "both"),
    Entry(OTHER_OUT, "unknown", "switch-out", "switch-out of unknown kind"),
)
_STATES = (
    Entry("▓", "preempted", "preempted"),
    Entry("▒", "woken", "woken", "woken, no CPU yet"),
    Entry("·", "sleeping", "sleep", "sleeping"),
)
_LAST_WHEN_DRAWN = (
    Entry("░", "blocked", "blocked"),
    Entry("?", "unknown", "unknown"),
    Entry(WORST, "bold", "worst", "worst delay"),
    Entry("↗↘", "accent", "wake-up", "wake-up in, out"),
    Entry("●", "accent", "waker"),
)


_TINTED = Entry("▃", f"running {tint(State.PREEMPTED, 2)}", "run and wait", "part run, part wait")


def lane_entries(tells_kinds: bool, has_tints: bool, drawn: Container[str]) -> list[Entry]:
    def present(entries: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in entries if any(glyph in drawn for glyph in entry.glyphs)]

    kinds, states = (_KINDS, _STATES) if tells_kinds else ((), ())
    rest = [*present(_LAST_WHEN_DRAWN), *[_TINTED] * has_tints]
    return [_RUNNING, *kinds, *present(_WHEN_DRAWN), *states, *rest]


def legend(entries: Sequence[Entry], width: int, rows: int = 1) -> list[Line]:
    """The last entries are the first to become brief, and then to go."""
    in_full = min(_ALWAYS_IN_FULL, len(entries)) if rows > 1 or width >= 120 else 0
    gap = " " * (1 + (width >= 100 or rows > 1))
    for brief_from in reversed(range(in_full, len(entries) + 1)):
        lines = [Line()]
        for place, entry in enumerate(entries):
            text = entry.brief if place >= brief_from else entry.meaning or entry.brief
            if lines[-1].width + len(gap + entry.glyphs + text) + 1 > width:
                lines.append(Line())
            lines[-1].add(gap if lines[-1].width else " ")
            lines[-1].add(entry.glyphs, entry.roles).add(f" {text}", "muted")
        if len(lines) <= rows:
            break
    return (lines + [Line()] * rows)[:rows]


def state_legend() -> Line:
    line = Line()
    for glyph, name in zip(STATE_GLYPHS, State.NAMES, strict=True):
        line.add(f" {glyph}", name).add(f" {name} ", "muted")
    return line
