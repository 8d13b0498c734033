cimport cython
from libc.string cimport memmove
from perf_parsers.native.rows cimport Rows

ctypedef fused number:
    long
    int
    short
    signed char

cdef inline int move_down(number[::1] values, size_t row, size_t to, size_t count) except -1 nogil:
    cdef number* last = &values[row + count - 1]  # for its check of bounds
    memmove(&values[min(to, row)], &values[row], count * sizeof(last[0]))

@cython.final
cdef class NewIntervals(Rows):
    cdef readonly bint with_causes
    cdef public long[::1] start, length
    cdef public int[::1] peer, stack
    cdef public short[::1] cpu, end_cpu
    cdef public signed char[::1] state, edge
    cdef int keep(self, long first, long count) except -1 nogil

@cython.final
cdef class NewHandovers(Rows):
    cdef public long[::1] time
    cdef public int[::1] thread
    cdef public short[::1] cpu
    cdef public signed char[::1] priority_in, priority_out

@cython.final
cdef class NewSamples(Rows):
    cdef public long[::1] time, period, address
    cdef public int[::1] tid, subject, stack
    cdef public short[::1] event, cpu
    cdef public signed char[::1] flags
