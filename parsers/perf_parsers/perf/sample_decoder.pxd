cimport cython
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.model.stack_table cimport StackTable
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport Plans

@cython.final
cdef class SampleDecoder:
    cdef public Plans plans
    cdef readonly long[::1] counts, off_cpu_counts
    cdef public long base_address
    cdef Record _record
    cdef Reorderer _order
    cdef StackTable _stacks
    cdef HashTable _counters
    cdef Numbers _totals
    cdef long _tid, stack, _flags
    cdef int decode(self, long time, bint is_timed, bint has_row) except -1 nogil
    cdef int _decode_special(self, long time, bint has_row, long event, long period) except -1 nogil
    cdef int list_record(self, long time, bint is_timed) except -1 nogil
    cdef int add_deferred_chain(self) except -1 nogil
    cdef inline int _add(self, long time, bint has_row, long event, long period) except -1 nogil
    cdef inline int _fill(self, long event, long period) except -1 nogil
    cdef long _read_off_cpu_payload(self) except? -99999 nogil
    cdef int _read_counters(self, long time) except -1 nogil
    cdef inline long _own_stack(self) except -2 nogil
    cdef long _numbered_chain(self, long number, long mode) except -2 nogil
    cdef long _chain_of_branches(self, long mode) except -1 nogil
    cdef long _chain_with_link(self, long mode) except -1 nogil
    cdef long _depth_to_user_code(self) except -1 nogil
    cdef bint _has_user_code(self, long depth) except -1 nogil
    cdef long _user_chain(self, long count_at, long end) except -1 nogil
    cdef inline long _chain(self, long ip, long mode, long at, long depth) except -1 nogil
    cdef int _add_frames(self, long ip, long mode, long at, long depth) except -1 nogil
    cdef unsigned long _deferred_key(self, long cookie) noexcept nogil

cdef long _mode_after(long marker) noexcept nogil
