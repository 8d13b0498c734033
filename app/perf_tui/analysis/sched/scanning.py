"""Looks along a segment's column, a row at a time."""

from perf_parsers.limits import MAX_CPUS
from perf_parsers.native import uncompiled as cython
from perf_parsers.native import zeros
from perf_parsers.native.rows import Numbers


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
