cimport cython
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers, Rows

@cython.final
cdef class Layouts(Rows):
    cdef public long[::1] fields, fixed_size, trailer_size
    cdef public long[::1] is_group, clocks_size, counter_size
    cdef public long[::1] branch_options, least_after_branches
    cdef public long[::1] user_registers_size, interrupt_registers_size

@cython.final
cdef class Record:
    cdef const unsigned char[::1] octets
    cdef const int[::1] halves
    cdef const long[::1] words
    cdef readonly bint is_big_endian
    cdef long misalignment
    cdef long[::1] _recent_ids
    cdef short[::1] _recent_events
    cdef readonly Layouts layouts
    cdef HashTable _ids
    cdef Numbers _event_of_id
    cdef long id_offset, _id_offset_from_end
    cdef long start, end, type, misc, event, fields, time, ip, period, pid, tid, cpu, cpu_reserved
    cdef long counters_at, counter_count, chain_at, chain_depth, payload_at, payload_size
    cdef long branches_at, branch_count, registers_at, stack_at, stack_room, stack_size
    cdef long weight, data_source, cgroup

    cdef inline long word(self, long at) except? -99999 nogil
    cdef inline long half(self, long at) except? -99999 nogil
    cdef long integer(self, long at, long size, bint is_signed) except? -99999 nogil
    cdef long _assemble(self, long at, long size) except? -99999 nogil
    cdef unsigned long hash_words(self, long at, long count, unsigned long hashed) except? 0 nogil
    cdef unsigned long hash_bytes(self, long at, long size, bint is_text) except? 0 nogil
    cdef inline long event_of(self, long event_id) except -2 nogil
    cdef long _join_halves(self, long at) except? -99999 nogil
    cdef inline long _first_of(self, long pair) noexcept nogil
    cdef inline long _second_of(self, long pair) noexcept nogil
    cdef inline long _size_in(self, long header) noexcept nogil
    cdef inline int move_to(self, long start) except -1 nogil
    cdef bint read(self, long start) except -1 nogil
    cdef inline int _read_sample(self, long at, long fields) except -1 nogil
    cdef int _read_trailer(self) except -1 nogil
    cdef inline long _read_context(self, long at, long fields) except? -1 nogil
    cdef inline int _locate(self, long at, long fields) except -1 nogil
    cdef int _locate_rest(self, long at) except -1 nogil
    cdef inline long _optional(self, long at) except? -99999 nogil
    cdef inline long _count(self, long at) except -1 nogil
    cdef long _locate_counters(self, long at) except -1 nogil
    cdef long _locate_branches(self, long at) except -1 nogil
    cdef long _skip_registers(self, long at, long size) except -1 nogil
    cpdef survey(self, const long[::1] starts, long[::1] firsts, long[::1] least_periods)
