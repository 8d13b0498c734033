"""The stacks of several recordings as one profile, whose baseline is the older ones' weight."""

from collections.abc import Sequence

import numpy as np

from perf_parsers.columns import bounds_of, distinct, spans
from perf_parsers.interning import group_rows
from perf_tui.analysis.profile.stacks import Profile, stack_hashes
from perf_tui.index.tasks import pool_of
from perf_tui.symbols.binary import SymbolOptions
from perf_tui.symbols.symbolizer import Symbolizer

Run = tuple[Profile, float]  # with its seconds


def changed_profile(old: Sequence[Run], new: Sequence[Run]) -> Profile:
    """Weights are a side's mean for one second. Functions match by name, and threads by pool."""
    symbolizer, pools = Symbolizer(SymbolOptions()), dict[str, int]()
    parts = []
    for is_new, side in enumerate((old, new)):
        for profile, seconds in side:
            numbers = np.zeros(len(profile.symbolizer.functions), np.int32)
            for number in distinct(profile.functions).tolist():
                numbers[number] = symbolizer.placeholder(profile.symbolizer.functions[number].name)
            places = [pools.setdefault(pool_of(name), len(pools)) for name in profile.names]
            weight = profile.weight / (seconds or 1) / len(side)
            parts.append(
                (
                    *(np.array(places, np.int64)[profile.comm], profile.state, profile.depths),
                    *(numbers[profile.functions], weight * is_new, weight * (not is_new)),
                )
            )
    comm, state, depths, functions, after, before = map(np.concatenate, zip(*parts, strict=True))
    groups, firsts = group_rows(stack_hashes(functions, depths), comm, state)
    return Profile(
        total=round(after.sum()),
        symbolizer=symbolizer,
        names=list(pools),
        comm=comm[firsts],
        state=state[firsts],
        weight=np.bincount(groups, after).astype(np.float64),
        samples=np.zeros(len(firsts), np.int64),
        depths=depths[firsts],
        functions=functions[spans(bounds_of(depths)[firsts], depths[firsts])],
        baseline=np.bincount(groups, before).astype(np.float64),
    )
