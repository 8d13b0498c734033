cimport cython
from perf_parsers.native.hash_table cimport HashTable

@cython.final
cdef class TransferColumns:
    cdef readonly int[::1] steps
    cdef readonly unsigned int[::1] whats
    cdef readonly unsigned short[::1] places
    cdef readonly long[::1] parties
    cdef readonly long party_count, latest
    @cython.locals(known=HashTable, count=long, before=long)
    cpdef long fill(self, const long[::1] words) except -1
