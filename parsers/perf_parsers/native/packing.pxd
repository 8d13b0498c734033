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
    places='unsigned long[::1]',
    longs='long[:]', ints='int[:]', shorts='short[:]', chars='signed char[:]',
    picked_longs='long[::1]', picked_ints='int[::1]', picked_shorts='short[::1]',
    picked_chars='signed char[::1]',
)
cpdef picked(column, Numbers rows, Numbers scratch)
cdef _pick(signed_number[:] column, unsigned long[::1] rows, signed_number[::1] values)

@cython.locals(longs='long[::1]', ints='int[::1]', shorts='short[::1]', chars='signed char[::1]')
cpdef pack(column, allocate)

@cython.locals(
    low=long, high=long, spread=object, base=long,
    ints='unsigned int[::1]', shorts='unsigned short[::1]', chars='unsigned char[::1]',
)
cdef _pack(signed_number[::1] values, allocate)

@cython.locals(apart=Numbers, base=long, offsets='unsigned int[::1]', plain='long[::1]')
cdef _pack_wide(long[::1] values, long low, long high, allocate)
cdef _bounds(signed_number[::1] values)
cdef _subtract(signed_number[::1] values, long base, offset_type[::1] offsets)
@cython.locals(most=long)
cdef bint _subtract_or_list(
    long[::1] values, long base, unsigned int[::1] offsets, Numbers apart
) except -1
