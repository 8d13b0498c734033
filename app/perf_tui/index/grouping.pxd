cimport cython
from perf_parsers.native.rows cimport Numbers, Rows
from perf_tui.index.lives cimport Lives, interval_row

@cython.final
cdef class Grouped(Rows):
    cdef bint _with_causes
    cdef public long[::1] start, length
    cdef public int[::1] peer, stack
    cdef public short[::1] cpu, end_cpu
    cdef public signed char[::1] state, edge
    @cython.locals(places='unsigned int[::1]', total=long)
    cpdef fill(self, Lives lives, Numbers threads, Numbers bounds)
    cdef int _scatter(
        self, interval_row[::1] rows, unsigned int[::1] owners, unsigned int[::1] places
    ) except -1 nogil
