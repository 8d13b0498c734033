cimport cython
from perf_parsers.native.rows cimport Numbers

ctypedef fused signed_number:
    long
    int
    short
    signed char

ctypedef fused offset_type:
    long
    unsigned int
    unsigned short
    unsigned char

@cython.locals(
    picked='unsigned long[::1]',
    longs='long[::1]', ints='int[::1]', shorts='short[::1]', chars='signed char[::1]',
)
cpdef pack(column, Numbers rows, allocate)

@cython.locals(
    low=long, high=long, spread=object, base=long,
    ints='unsigned int[::1]', shorts='unsigned short[::1]', chars='unsigned char[::1]',
)
cdef _pack(signed_number[::1] values, unsigned long[::1] rows, allocate)

@cython.locals(apart=Numbers, base=long, offsets='unsigned int[::1]', plain='long[::1]')
cdef _pack_wide(long[::1] values, unsigned long[::1] rows, long low, long high, allocate)
cdef _bounds(signed_number[::1] values, unsigned long[::1] rows)
cdef _subtract(signed_number[::1] values, unsigned long[::1] rows, long base, offset_type[::1] offsets)
cdef _subtract_or_list(
    long[::1] values, unsigned long[::1] rows, long base, unsigned int[::1] offsets, Numbers apart
)
