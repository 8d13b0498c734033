cimport cython
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers

@cython.final
cdef class Sites:
    cdef readonly Numbers chain, words, bounds, user_starts, told_in
    cdef HashTable _hashes, _keys
    cdef Numbers _stacks
    cdef Sites _older
    @cython.locals(new=Sites)
    cpdef successor(self)
    cdef int add_words(self, Sites source, long first, long stop) except -1 nogil
    cdef int add_kernel_part(self, long stack) except -1 nogil
    cdef int add_user_part(self, long stack) except -1 nogil
    @cython.locals(hashed='unsigned long')
    cdef long intern(self) except -1 nogil
    cdef long define(self, long key) except -1 nogil
    cdef long find(self, long key) except -2 nogil
    cdef inline long _own(self, long key) except -2 nogil
