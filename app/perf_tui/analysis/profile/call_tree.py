"""Trees of callers or callees. A node's children are worked out when it is opened."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from perf_parsers.columns import Column, run_starts, split_by
from perf_tui.analysis.profile.histogram import Histogram
from perf_tui.analysis.profile.stacks import Profile
from perf_tui.index.states import State

CALLERS, CALLEES = 1, -1  # the step from a frame to the next


class Node:
    """One place in each of several stacks. A node of a thread lies just outside its stacks."""

    splits_states = True  # so that a flame graph can colour each frame

    def __init__(
        self,
        profile: Profile,
        name: str,
        stacks: Column,
        frames: Column,
        step: int,
        function: int = -1,
    ) -> None:
        self.profile, self.name, self.function = profile, name, function
        self.stacks, self.frames, self.step = stacks, frames, step
        self.weight = float(profile.weight[stacks].sum())

    @cached_property
    def baseline(self) -> float | None:
        older = self.profile.baseline
        return None if older is None else float(older[self.stacks].sum())

    @cached_property
    def state(self) -> int:
        """The one with the most weight."""
        states, weights = self.profile.state[self.stacks], self.profile.weight[self.stacks]
        return int(np.bincount(states, weights, State.COUNT).argmax())

    @cached_property
    def children(self) -> list["Node"]:
        """Heaviest first."""
        profile, frames = self.profile, self.frames + self.step
        inside = (frames >= profile.bounds[self.stacks]) & (
            frames < profile.bounds[self.stacks + 1]
        )
        stacks, frames = self.stacks[inside], frames[inside]
        keys = profile.functions[frames].astype(np.int64) * State.COUNT
        keys += profile.state[stacks] * self.splits_states
        found = []
        for key, rows in split_by(keys, np.arange(len(keys))):
            function = key // State.COUNT
            name = profile.symbolizer.functions[function].name
            found.append(type(self)(profile, name, stacks[rows], frames[rows], self.step, function))
        return _heaviest_first(found)


class _RowNode(Node):
    splits_states = False


def _heaviest_first(nodes: list[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (-node.weight, node.name))


def flame_tree(profile: Profile) -> Node:
    """All, then thread names, then frames from the outermost in."""
    every = np.arange(len(profile.depths))
    root = Node(profile, "all", every, every, CALLEES)
    root.children = _heaviest_first(
        [
            Node(profile, profile.names[comm], stacks, profile.bounds[stacks + 1], CALLEES)
            for comm, stacks in split_by(profile.comm, every)
        ]
    )
    return root


def row_tree(histogram: Histogram, row: int, step: int) -> Node:
    """In a recursion: the callers of the outermost call, or the callees of the innermost."""
    profile = histogram.profile
    frames = np.flatnonzero(histogram.row_of_frame == row)[::-step]
    frames = frames[run_starts(profile.owners[frames])]
    name = "callers" if step == CALLERS else "callees"
    return _RowNode(profile, name, profile.owners[frames], frames, step)


def with_addresses_merged(stacks: Profile) -> Profile:
    """Code with no names goes by its binary's, or each address would be a frame of its own."""
    symbolizer = stacks.symbolizer
    numbers = np.arange(len(symbolizer.functions), dtype=stacks.functions.dtype)
    for number, function in enumerate(list(symbolizer.functions)):
        if not function.is_named:
            name = function.binary.name
            numbers[number] = symbolizer.placeholder(name if name[:1] == "[" else f"[{name}]")
    return replace(stacks, functions=numbers[stacks.functions])
