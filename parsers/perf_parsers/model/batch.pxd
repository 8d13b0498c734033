cimport cython
from perf_parsers.native.rows cimport Numbers, Rows

@cython.final
cdef class EventBatch(Rows):
    cdef public bint with_samples
    cdef public object gaps, notes, names
    cdef public long complete_until
    cdef public long[::1] time, value, address
    cdef public int[::1] tid, other, sampled_tid, stack
    cdef public short[::1] cpu, event, sampled_cpu
    cdef public signed char[::1] kind, remark, priority_in, priority_out, has_callers, flags
    cdef int copy_rows(self, EventBatch source, Numbers rows) except -1 nogil

ctypedef fused number:
    long
    int
    short
    signed char

@cython.locals(to=size_t)
cdef inline int _take(number[::1] source, long[::1] rows, number[::1] target, size_t count) except -1 nogil
