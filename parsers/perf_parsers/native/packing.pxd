cimport cython
from perf_parsers.native.rows cimport Numbers

cdef long LOW_HALF

ctypedef fused signed_number:
    long
    int
    short
    signed char

ctypedef fused narrow:
    unsigned int
    unsigned short
    unsigned char

@cython.final
cdef class Packer:
    cdef object _allocate
    cdef Numbers _scratch
    @cython.locals(
        longs='long[::1]', ints='int[::1]', shorts='short[::1]', chars='signed char[::1]',
        long_room='long[::1]', int_room='int[::1]', short_room='short[::1]',
        char_room='signed char[::1]',
    )
    cpdef pack(self, column, Numbers rows=*)

@cython.locals(
    low=long, high=long, spread=object, base=long,
    ints='unsigned int[::1]', shorts='unsigned short[::1]', chars='unsigned char[::1]',
)
cdef _pack(Packer packer, signed_number[::1] values, Numbers rows, signed_number[::1] room)
cdef _bounds(signed_number[::1] values)
cdef _take(signed_number[::1] values, long[::1] rows, signed_number[::1] picked)
cdef _subtract(signed_number[::1] values, long base, narrow[::1] offsets)
cdef _subtract_or_list(long[::1] values, long base, unsigned int[::1] offsets, Numbers apart)
