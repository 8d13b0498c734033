cimport cython
from perf_parsers.native.rows cimport Rows
from perf_parsers.perf.layout cimport Record

@cython.final
cdef class Places(Rows):
    cdef public long[::1] type, misc, end, event, ip, payload_at, payload_size, branches_at
    cdef public long[::1] branch_count, registers_at, stack_at, stack_size, weight, data_source
    cdef public long[::1] cgroup
    @cython.locals(is_sample=bint)
    cdef _fill(self, Record record, const long[::1] starts)

cpdef hash_spans(
    Record record, const long[::1] starts, const long[::1] sizes, bint is_text,
    unsigned long[::1] hashes,
)
