"""Frees the threads, address spaces and stacks that a window has left behind."""

import numpy as np

from perf_parsers.columns import Column, arrays_of
from perf_parsers.model.events import NO_STACK
from perf_tui.index.builder import IndexBuilder
from perf_tui.index.memos import Budget
from perf_tui.index.numbering import Numbering
from perf_tui.index.segment import Segment
from perf_tui.index.task_tables import FORGOTTEN, KERNEL_SPACE, NO_NAME, NO_PARENT, NO_PID, NO_SPACE


def stacks_in_use(builder: IndexBuilder) -> Column:
    lives = arrays_of(builder.machine.lives)
    parts = [lives["stack"], lives["waker_stack"], lives["told_stack"]]
    parts.append(arrays_of(builder.pairer.begun)["stack"])
    for segment in _segments(builder):
        tables = (segment.intervals, segment.samples, segment.readings, segment.spans)
        parts += [np.unique(table.stack) for table in tables]
    return np.setdiff1d(np.concatenate(parts), NO_STACK)


def forget_threads_dead_before(builder: IndexBuilder, time: int) -> bool:
    """Their numbers go to new threads. True if contexts and address spaces have new numbers."""
    numbering, threads = builder.numbering, arrays_of(builder.numbering.threads)
    is_dead = (np.minimum(threads["ended"], threads["exited"]) < time) & (threads["tid"] > 0)
    is_dead &= ~_are_mentioned(builder, is_dead)
    builder.notes.aux = [each for each in builder.notes.aux if each[0].time >= time]
    if not len(dead := np.flatnonzero(is_dead)):
        return False
    _free_keys(numbering, is_dead)
    blank = {"tid": FORGOTTEN, "pid": NO_PID, "parent_pid": NO_PARENT, "name": NO_NAME}
    for name, value in (blank | {"space": NO_SPACE, "context": 0, "is_traced": 0}).items():
        threads[name][dead] = value
    threads["unstarted_child"][is_dead[threads["unstarted_child"]]] = 0
    for thread in dead.tolist():
        builder.machine.lives.clear(thread)
    numbering.free_threads.replace(
        {"values": np.flatnonzero(threads["tid"] == FORGOTTEN)[::-1].copy()}
    )

    contexts = arrays_of(numbering.contexts)
    is_kept = ~is_dead[contexts["thread"]]
    places = _forget_spaces(builder, contexts["space"][is_kept], contexts["space"][~is_kept])
    kept = {name: values[is_kept] for name, values in contexts.items()}
    numbering.contexts.replace(kept | {"space": places[kept["space"]]})
    threads["context"][:] = (np.cumsum(is_kept) - 1)[threads["context"]]
    threads["space"][:] = places[threads["space"]]
    return True


def _segments(builder: IndexBuilder) -> list[Segment]:
    return [Segment(sealed, Budget(0)) for sealed in builder.sealed]


def _are_mentioned(builder: IndexBuilder, is_dead: Column) -> Column:
    """By thread: whether anything that is kept has its number."""
    found, lives = np.zeros(len(is_dead) + 2, bool), arrays_of(builder.machine.lives)
    found[lives["peer"][~is_dead]] = found[lives["waker"][~is_dead]] = True
    found[np.array(builder.machine.holders(), int).clip(0)] = True
    found[arrays_of(builder.pairer.begun)["thread"]] = True
    for each in _segments(builder):
        owners = (
            each.threads,
            each.holders,
            each.intervals.peer,
            each.samples.tid,
            each.samples.subject,
            each.remarks.host,
        )
        tables = (each.handovers, each.moves, each.remarks, each.readings, each.spans)
        for threads in (*owners, *(table.thread for table in tables)):
            found[threads] = True
    return found[:-2]


def _free_keys(numbering: Numbering, is_dead: Column) -> None:
    by_key = np.asarray(numbering.by_key.values)
    keys = np.flatnonzero(by_key)
    by_key[keys[is_dead[by_key[keys]]]] = 0


def _forget_spaces(builder: IndexBuilder, of_living: Column, of_dead: Column) -> Column:
    """Returns each one's new number, with a last row for NO_SPACE."""
    spaces = arrays_of(builder.numbering.spaces)

    def with_ancestors(numbers: Column) -> Column:
        found = np.zeros(len(spaces["pid"]) + 1, bool)
        found[NO_SPACE] = True
        while len(numbers := np.unique(numbers[~found[numbers]])):
            found[numbers] = True
            numbers = spaces["parent"][numbers]
        return found[:-1]

    # One that no thread has had yet may still get one.
    unused = np.flatnonzero(~with_ancestors(np.append(of_living, of_dead)))
    is_kept = with_ancestors(np.concatenate([of_living, unused, [KERNEL_SPACE]]))
    places = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, NO_SPACE), NO_SPACE).astype(
        np.int32
    )
    space_of, pids = np.asarray(builder.numbering.space_of.values), np.unique(spaces["pid"][1:])
    space_of[pids] = places[space_of[pids]].clip(0)
    kept = {name: values[is_kept] for name, values in spaces.items()}
    builder.numbering.spaces.replace(kept | {"parent": places[kept["parent"]]})
    numbers = places.tolist()
    maps = ((numbers[space], mapping) for space, mapping in builder.notes.maps)
    builder.notes.maps = [entry for entry in maps if entry[0] != NO_SPACE]
    return places
