"""Folded stacks, as flamegraph.pl, speedscope and inferno read them."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from perf_tui.analysis.profile.stacks import Profile
from perf_tui.present.text import shown_name

_STATE_FRAMES = ("", ";[preempted]", ";[woken]", ";[sleeping]", ";[blocked]", ";[off-cpu]")


def _frame(name: str) -> str:
    """The format has no way to escape its separator."""
    return shown_name(name).replace(";", r"\x3b")


def folded_lines(profile: Profile) -> Iterator[str]:
    """The thread's name, frames from the outermost in, and last the state if it is not running.

    A baseline goes before the weight, as difffolded.pl writes it.
    """

    @cache
    def frame(number: int) -> str:
        return _frame(profile.symbolizer.functions[number].name)

    functions, bounds = profile.functions.tolist(), profile.bounds.tolist()
    sides = [profile.weight] if profile.baseline is None else [profile.baseline, profile.weight]
    sums = [Counter[str]() for _ in sides]
    for stack, (comm, state) in enumerate(zip(profile.comm, profile.state, strict=True)):
        frames = map(frame, reversed(functions[bounds[stack] : bounds[stack + 1]]))
        line = ";".join([_frame(profile.names[comm]), *frames]) + _STATE_FRAMES[state]
        for own, weights in zip(sums, sides, strict=True):
            own[line] += round(weights[stack])
    rows = ((line, [own[line] for own in sums]) for line in sorted(sums[0]))
    return (" ".join([line, *map(str, weights)]) for line, weights in rows if any(weights))
