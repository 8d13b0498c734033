cimport cython
from perf_parsers.native.rows cimport Numbers

@cython.final
cdef class HashTable:
    cdef public long count
    cdef public unsigned long[::1] keys
    cdef int[::1] _slots
    cdef long _bits
    cdef object _allocate
    cdef long number(self, unsigned long key) except -1 nogil
    cdef long find(self, unsigned long key) except -2 nogil
    cpdef number_all(self, const unsigned long[::1] keys, int[::1] numbers, Numbers firsts)
    @cython.locals(slot=long)
    cdef inline long _slot(self, unsigned long key) except -1 nogil
    cdef int _grow(self) except -1 with gil
