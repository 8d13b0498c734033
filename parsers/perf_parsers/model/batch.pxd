cimport cython
from perf_parsers.native.rows cimport Rows

ctypedef struct event_row:
    long time
    int tid, other
    short cpu
    signed char kind, remark, priority_in, priority_out, has_extra, has_callers

ctypedef struct extra_row:
    long value, label, address
    int sampled_tid, stack
    short sampled_cpu, event, flags, role

@cython.final
cdef class EventBatch(Rows):
    cdef public object gaps, notes, names, outline
    cdef public long complete_until
    cdef public event_row[::1] events
    cdef public extra_row[::1] extras
    cpdef long time_at(self, long row) except? -1
