"""Looks along a segment's column, a row at a time."""

from perf_parsers.limits import MAX_CPUS
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers
from perf_tui.index.states import State


def nearest_of_each(cpus: memoryview, row: int, step: int) -> memoryview:
    """Each CPU's first row, going from this one by that step."""
    found, is_found = Numbers(), zeros("b", MAX_CPUS + 1)
    with cython.nogil:
        while 0 <= row < len(cpus):
            if not is_found[cpus[row] + 1]:
                is_found[cpus[row] + 1] = True
                found.append(row)
            row += step
    return found.view()


def pick_waits(
    bounds: memoryview, states: memoryview, lengths: memoryview, waits: memoryview
) -> memoryview:
    """Copies the lengths of the waits for a CPU, which need room for one more.

    `bounds` are those of each thread's intervals. It returns those of its waits.
    """
    own_bounds, count = zeros("q", len(bounds)), 0
    with cython.nogil:
        for place in range(1, len(bounds)):
            first, stop = bounds[place - 1], bounds[place]
            for row in range(first, stop):
                waits[count] = lengths[row]  # a branch would often be guessed wrong
                count += states[row] in (State.PREEMPTED, State.WOKEN)
            own_bounds[place] = count
    return memoryview(own_bounds)
