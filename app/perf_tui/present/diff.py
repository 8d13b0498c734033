"""A comparison of two recordings, in cells."""

from perf_tui.analysis.sched.diff import TIME_FIGURES, Breach, Pair, Side
from perf_tui.present.text import shown_name
from perf_tui.present.units import DASH, duration

HEADINGS = {
    **{"max": "Max", "p99": "p99", "p50": "p50", "avg": "Avg", "switches": "Switches/s"},
    **{"preempts": "Preempts/s", "offcpu": "Off-CPU"},
}
CHANGE_WORDS = {3: "doubled", 1: "grew", 0: "same", -1: "shrank", -3: "halved"}


def figure_text(name: str, value: float | None) -> str:
    if value is None or name in TIME_FIGURES:
        return duration(value)
    return f"{value:.0f}%" if name == "offcpu" else f"{value:.{int(value < 10)}f}"


def side_text(side: Side | None, name: str) -> str:
    return figure_text(name, side.figure(name)) if side else DASH


def rise_text(pair: Pair, name: str) -> str:
    if pair.old is None or pair.new is None:
        return "new" if pair.new else "gone"
    rise = pair.rise(name)
    if rise is None:
        return DASH
    text = figure_text(name, abs(rise))
    return text if text == figure_text(name, 0) else "-+"[rise > 0] + text


def breach_text(breach: Breach) -> str:
    pair, (name, amount, is_percent) = breach
    limit = f"{amount:g}%" if is_percent else figure_text(name, amount)
    return (
        f"{shown_name(pair.comm)}: {name} rose from {side_text(pair.old, name)} to "
        f"{side_text(pair.new, name)}, by more than the limit of {limit}"
    )


def change_level(before: float, after: float) -> int:
    """From -3 to 3: a change by a tenth, by a half, and to twice as much or more."""
    level = sum(max(before, after) > factor * min(before, after) for factor in (1.1, 1.5, 2))
    return level if after > before else -level
