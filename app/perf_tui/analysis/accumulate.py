"""Merges a result over all segments at a cost that follows what is new."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar, cast

from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot

_Part = TypeVar("_Part")


def accumulate(
    snapshot: Snapshot,
    name: str,
    key: Hashable,
    part: Callable[[Segment], _Part],
    merge: Callable[[Sequence[_Part]], _Part],
) -> _Part:
    """`merge` of every segment's `part`. One merged result is kept per name, for the next call."""
    sealed = snapshot.segments[: snapshot.sealed]
    kept = cast(tuple[Hashable, tuple[Segment, ...], _Part] | None, snapshot.carried.get(name))
    if kept and kept[0] == key and kept[1] == sealed[: len(kept[1])]:
        done, parts = len(kept[1]), [kept[2]]
    else:
        done, parts = 0, []
    if sealed[done:]:
        parts = [merge([*parts, *map(part, sealed[done:])])]
        snapshot.carried[name] = key, sealed, parts[0]
    return merge([*parts, *map(part, snapshot.segments[snapshot.sealed :])])
