cimport cython
from perf_parsers.native.rows cimport Rows

@cython.final
cdef class EventBatch(Rows):
    cdef public bint with_samples, has_readings
    cdef public object gaps, notes, names
    cdef public long complete_until
    cdef public long[::1] time, value, label, address
    cdef public int[::1] tid, other, sampled_tid, stack
    cdef public short[::1] cpu, event, sampled_cpu
    cdef public signed char[::1] kind, remark, priority_in, priority_out, has_callers, flags, role
    cdef int copy_rows(self, EventBatch source, unsigned long[::1] rows) except -1 nogil
    cdef int _copy_some(self, EventBatch source, unsigned long[::1] rows, long to) except -1 nogil
    cdef inline int _copy_sample(self, EventBatch source, size_t row, size_t to) except -1 nogil

ctypedef fused number:
    long
    int
    short
    signed char

@cython.locals(place=long)
cdef bint _is_stretch(unsigned long[::1] rows) except -1 nogil
cdef int _take(
    number[::1] source, unsigned long[::1] rows, bint is_stretch, number[::1] target, long to
) except -1 nogil
