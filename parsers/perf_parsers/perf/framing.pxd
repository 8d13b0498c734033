cimport cython
from perf_parsers.native.rows cimport Numbers, prefetch
from perf_parsers.perf.layout cimport Record

@cython.final
cdef class Framer:
    cdef Record _record
    cdef readonly Numbers starts, rounds, own_starts, own_sizes
    cdef readonly Numbers piece_starts, packed_starts, packed_sizes
    cdef readonly long piece_type, end
    cdef bint _is_damaged
    cdef long _bad_kind, _bad_size
    cpdef frame_all(self, long length)
    cdef int frame(self, long at, long length) except -1 nogil
    @cython.locals(has_others=bint)
    cdef bint is_plain(self, long length) noexcept nogil
    @cython.locals(count=size_t, stop=size_t, size=size_t)
    cdef long _list_usual(self, const long[::1] words, size_t at) except -1 nogil
    cdef long _list_any(self, long start, long length) except -1 nogil
    cdef int _add_piece(self, long kind, long start, long end) except -1 nogil
