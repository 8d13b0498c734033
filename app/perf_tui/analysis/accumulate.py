"""Merges a result over all segments at a cost that follows what is new."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar, cast

from perf_tui.index.segment import Segment
from perf_tui.index.snapshot import Snapshot

_Part = TypeVar("_Part")
_Item = TypeVar("_Item")
_WORTH_A_THREAD = 8
MANY_ROWS = 500_000  # from here on, a pass over them costs more than starting a thread
leave_a_core = threading.Event()  # for a screen, whose keys must not wait


def accumulate(
    snapshot: Snapshot,
    name: str,
    key: Hashable,
    part: Callable[[Segment], _Part],
    merge: Callable[[Sequence[_Part]], _Part],
    is_heavy: bool = True,
) -> _Part:
    """`merge` of every segment's `part`. The last few results are kept, by name, to build on."""
    sealed = snapshot.segments[: snapshot.sealed]
    kept = cast(list[tuple[Hashable, tuple[Segment, ...], _Part]], snapshot.carried.get(name, []))
    usable = [each for each in kept if each[0] == key and each[1] == sealed[: len(each[1])]]
    done, parts = (len(usable[-1][1]), [usable[-1][2]]) if usable else (0, [])
    if sealed[done:]:
        parts = [merge([*parts, *on_both_cores(part, sealed[done:], is_heavy)])]
        # Another thread may be a snapshot or two behind.
        snapshot.carried[name] = [*kept[-2:], (key, sealed, parts[0])]
    return merge([*parts, *map(part, snapshot.segments[snapshot.sealed :])])


def on_both_cores(
    part: Callable[[_Item], _Part],
    items: Sequence[_Item],
    is_heavy: bool,
    least: int = _WORTH_A_THREAD,
) -> list[_Part]:
    """numpy lets go of the interpreter lock, so two threads nearly halve the time."""
    if len(items) < least or not is_heavy or leave_a_core.is_set():
        return list(map(part, items))
    half, first, failures = len(items) // 2, list[_Part](), list[BaseException]()

    def work() -> None:  # concurrent.futures would take longer to import than this often runs
        try:
            first.extend(map(part, items[:half]))
        except BaseException as error:
            failures.append(error)

    (other := threading.Thread(target=work, daemon=True)).start()
    second = list(map(part, items[half:]))
    other.join()
    if failures:
        raise failures[0]
    return [*first, *second]


def at_once(one: Callable[[], _Part], other: Callable[[], _Part], rows: int) -> list[_Part]:
    """Two computations over so many rows, on a core each if that pays."""
    return on_both_cores(lambda compute: compute(), [one, other], rows >= MANY_ROWS, least=2)
