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
    """The thread's name, frames from the outermost in, and last the state if it is not running."""

    @cache
    def frame(number: int) -> str:
        return _frame(profile.symbolizer.functions[number].name)

    functions, bounds = profile.functions.tolist(), profile.bounds.tolist()
    weights: Counter[str] = Counter()
    for stack, (comm, state, weight) in enumerate(
        zip(profile.comm, profile.state, profile.weight, strict=True)
    ):
        frames = map(frame, reversed(functions[bounds[stack] : bounds[stack + 1]]))
        line = ";".join([_frame(profile.names[comm]), *frames]) + _STATE_FRAMES[state]
        weights[line] += round(weight)
    return (f"{stack} {weight}" for stack, weight in sorted(weights.items()) if weight)
