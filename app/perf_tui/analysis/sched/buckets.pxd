cimport cython
from perf_parsers.native.rows cimport Numbers, float_bits

ctypedef fused number:
    long
    int
    unsigned int

@cython.final
cdef class Buckets:
    cdef readonly long[::1] counts
    cdef long _bits, _low, _shift
    @cython.locals(counts='long[::1]', stop=long)
    cpdef count(self, const number[::1] values, const long[::1] groups, const long[::1] sizes)
    @cython.locals(rows=Numbers, buckets=Numbers, stop=long)
    cpdef find(
        self, const number[::1] values, const long[::1] groups, const long[::1] sizes,
        const unsigned char[::1] is_wanted
    )
