import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from perf_tui.analysis.hints import NO_WAKEUPS, schedule_hints, warnings
from perf_tui.analysis.profile.headline import Headline, Measure, OffCpu
from perf_tui.analysis.sched.diff import FIGURES, TIME_FIGURES, Limit, Pair, Side, breaches
from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.api import Detail
from perf_tui.cli.inputs import Input, open_input
from perf_tui.cli.latency_table import latency_rows
from perf_tui.cli.output import emit, print_hints, reader_may_leave
from perf_tui.errors import UserError
from perf_tui.index.states import State
from perf_tui.present.diff import HEADINGS, breach_text, rise_text, side_text
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import listed, shown_name
from perf_tui.present.title import off_cpu_parts, parts_text, selection_problems
from perf_tui.present.units import duration, parse_duration

_SHOWN = ("max", "p99", "switches", "offcpu")


def run(arguments: Namespace) -> int:
    limits = [_limit(text) for text in arguments.fail_if_worse]
    old, new = (
        open_input(arguments, Detail.STATES, path) for path in (arguments.old[0], arguments.new[0])
    )
    sides = {"old": old, "new": new}
    pairs = old.compare(new)
    if limits:
        _refuse_blind_gate(old, new, pairs)
    broken = breaches(pairs, limits)
    if limits and not broken and _has_losses(new):  # they can hide a wait, but not invent one
        raise _refusal(new, " ".join(warnings(new.snapshot)))
    hints = [
        f"{given.path}: {hint}"
        for given in sides.values()
        for hint in given.hints() + schedule_hints(given.snapshot, given.selection)
    ]
    if old.snapshot.can.wakeups != new.snapshot.can.wakeups:
        hints.append("Only one recording has wake-ups, so their delays do not compare.")
    titles = {name: _headline(given) for name, given in sides.items()}
    summaries = [f"{name}: {_summary(given, titles[name])}" for name, given in sides.items()]
    if sys.stdout.isatty() and not (limits or arguments.table or arguments.json or arguments.csv):
        from perf_tui.cli.terminal import looks_of, show, take_keyboard
        from perf_tui.ui.diff_app import DiffApp

        take_keyboard()
        show(DiffApp(pairs, summaries, looks_of(arguments)))
        print_hints(hints)
        return 0

    rows = ({"comm": pair.comm, "old": _side(pair.old), "new": _side(pair.new)} for pair in pairs)
    values = {
        "complete": old.snapshot.recording.complete and new.snapshot.recording.complete,
        **{name: _overall(given, titles[name]) for name, given in sides.items()},
        "threads": rows,
        "failures": [breach_text(breach) for breach in broken],
    }
    columns = ("comm", *(f"{name}.{figure}" for name in sides for figure in FIGURES))
    with reader_may_leave():
        table = [*summaries, ""]
        emit(arguments, values, hints, lambda: [*table, _sheet(pairs)], _csv_rows(pairs), columns)
    with reader_may_leave():
        for breach in broken:
            print(f"Worse: {breach_text(breach)}", file=sys.stderr)
    return int(bool(broken))


def _refuse_blind_gate(old: Input, new: Input, pairs: list[Pair]) -> None:
    """A gate that has nothing to compare must not pass."""
    for given in (old, new):
        if reason := _why_blind(given):
            raise _refusal(given, reason)
    if old.snapshot.can.wakeups and not new.snapshot.can.wakeups:
        raise _refusal(new, NO_WAKEUPS)
    if not any(pair.old and pair.new for pair in pairs):
        names = listed([shown_name(pair.comm) for pair in pairs if pair.old], 4)
        raise UserError(
            f"The limits cannot be checked: no selected thread of {old.path} ({names}) "
            f"is in {new.path} under the same name."
        )


def _refusal(given: Input, reason: str) -> UserError:
    return UserError(f"The limits cannot be checked on {given.path}. {reason}")


def _why_blind(given: Input) -> str:
    snapshot, selection = given.snapshot, given.selection
    if not snapshot.recording.complete:
        return " ".join(warnings(snapshot))
    if not (snapshot.can.states and snapshot.can.tells_kinds):
        return " ".join(schedule_hints(snapshot, selection))
    if problems := selection_problems(snapshot, selection):
        return " ".join(problems)
    is_known = LatencyTable(snapshot, selection).states[:, State.KNOWN].any()
    return "" if is_known else "The recording does not show what any selected thread did."


def _has_losses(given: Input) -> bool:
    start, end = given.selection.span(given.snapshot)
    losses = [gap for gap in given.snapshot.gaps if gap.is_loss]
    return any(gap.since <= end and gap.until >= start for gap in losses)


def _limit(text: str) -> Limit:
    figure, _, amount = (part.strip() for part in text.partition("="))
    try:
        if figure not in FIGURES:
            raise ValueError(f"choose from {', '.join(FIGURES)}")
        is_percent = amount.endswith("%")
        if figure in TIME_FIGURES and not is_percent:
            if not amount.endswith("s") and amount != "0":
                raise ValueError("give the time a unit, as in 50ms")
            return Limit(figure, parse_duration(amount), is_percent)
        if not 0 <= (number := float(amount.removesuffix("%"))) < float("inf"):
            raise ValueError("the amount has to be 0 or more")
        return Limit(figure, number, is_percent)
    except ValueError as error:
        raise UserError(f"{text!r} is not a limit such as max=50ms or p99=20%: {error}.") from error


def _headline(given: Input) -> Headline:
    return given.headline(Measure(None, OffCpu.SWITCHES))


def _overall(given: Input, title: Headline) -> dict[str, Any]:
    start, end = given.selection.span(given.snapshot)
    return {
        "path": given.path,
        "duration_ns": end - start,
        "offcpu_percent": title.off_cpu_percent,
    }


def _summary(given: Input, title: Headline) -> str:
    overall, parts = _overall(given, title), off_cpu_parts(title, given.snapshot)
    share = f", {overall['offcpu_percent']}% offcpu ({parts_text(parts)})" if parts else ""
    return f"{given.path}, {duration(overall['duration_ns'])}{share}"


def _side(side: Side | None) -> dict[str, Any] | None:
    if side is None:
        return None
    rates = {f"{name}_per_second": side.figure(name) for name in ("switches", "preempts")}
    row = next(latency_rows(side.table, np.array([side.row])))
    return {**row, **rates, "offcpu_percent": side.figure("offcpu")}


def _csv_rows(pairs: list[Pair]) -> Iterator[dict[str, Any]]:
    for pair in pairs:
        sides = {"old": pair.old, "new": pair.new}.items()
        yield {"comm": pair.comm} | {
            name: {f: side and side.figure(f) for f in FIGURES} for name, side in sides
        }


def _sheet(pairs: list[Pair]) -> Sheet:
    headings = [f">{age} {HEADINGS[name]}" for name in _SHOWN for age in ("Old", "New")]
    rows = [
        [
            shown_name(pair.comm),
            rise_text(pair, "max"),
            *(side_text(s, name) for name in _SHOWN for s in pair[1:]),
        ]
        for pair in pairs
    ]
    return Sheet(["Thread", ">Max change", *headings], rows)
