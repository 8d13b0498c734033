cimport cython
from perf_parsers.native.rows cimport Numbers
from perf_parsers.perf.layout cimport Record

@cython.final
cdef class Framer:
    cdef Record _record
    cdef readonly Numbers starts, rounds, own_starts, own_sizes
    cdef readonly Numbers piece_starts, packed_starts, packed_sizes
    cdef readonly long piece_type, end
    cdef readonly object damage
    cpdef frame(self, data, long length)
    cdef long _other(self, long length) except -1 nogil
    cdef int _add_piece(self, long kind, long start, long end) except -1 nogil
    cdef int _complain(self, long kind, long size) except -1 with gil
