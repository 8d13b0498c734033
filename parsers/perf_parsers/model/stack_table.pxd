cimport cython
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers, Rows

cdef class Chains(Rows):
    cdef public long[::1] serial, first
    cdef public int[::1] depth

cdef class Frames(Rows):
    cdef public unsigned long[::1] address
    cdef public unsigned char[::1] mode

cdef class Copies(Rows):
    cdef public long[::1] serial, record
    cdef public int[::1] chain

cdef class Deferred(Rows):
    cdef public unsigned long[::1] key
    cdef public int[::1] chain

@cython.final
cdef class StackTable:
    cdef public HashTable hashes
    cdef public Chains chains
    cdef public Frames frames
    cdef public Copies copies
    cdef public Deferred deferred
    cdef public Numbers numbered
    cdef public long chains_made, copies_made
    cdef public bint is_new
    cdef long intern(self, unsigned long hashed) except -1 nogil
    cdef int add_frame(self, unsigned long address, long mode) except -1 nogil
    cdef long add_copy(self, long chain, long record) except -1 nogil
    cdef int add_deferred(self, unsigned long key, long chain) except -1 nogil
    cdef int give_number(self, long number, long chain) except -1 nogil
    cdef long with_number(self, long number) except -2 nogil
