cimport cython
from perf_parsers.native.rows cimport Rows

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
