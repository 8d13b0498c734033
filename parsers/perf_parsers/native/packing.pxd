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

@cython.final
cdef class _Packer:
    cdef _Packer _rest
    cdef long _count, _size
    cdef readonly long base, width
    cdef Numbers _apart
    cdef long[::1] _longs, _wide
    cdef int[::1] _ints
    cdef short[::1] _shorts
    cdef signed char[::1] _chars
    cdef unsigned int[::1] _halves
    cdef unsigned short[::1] _quarters
    cdef unsigned char[::1] _octets
    cdef int measure(self) except -1 nogil
    cdef int _measure_longs(self, long[::1] values) except -1 nogil
    cdef int _measure(self, signed_number[::1] values) except -1 nogil
    @cython.locals(spread=cython.ulong, is_from_zero=bint)
    cdef int _fit(self, long low, long high) except -1 nogil
    @cython.locals(base=long, most=long)
    cdef bint _sets_few_apart(self, long[::1] values, long low) except -1 nogil
    cdef int fill(self) except -1 nogil
    cdef int _fill(self, signed_number[::1] values) except -1 nogil

cdef inline int _subtract(
    signed_number[::1] values, long base, offset_type[::1] offsets, long mask
) except -1 nogil

@cython.locals(last=_Packer)
cpdef pack(columns, allocate)
