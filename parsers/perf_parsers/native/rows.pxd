from libc.string cimport memcpy
from posix.unistd cimport pread

cimport cython

cdef class Rows:
    cdef public long count, capacity
    cdef public object allocate
    cdef dict _kinds
    cdef long add(self) except -1 nogil
    cdef int _grow(self) except -1 with gil

@cython.final
cdef class Numbers(Rows):
    cdef public long[::1] values
    cdef int append(self, long value) except -1 nogil

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* place) nogil

cdef inline long read_into(int descriptor, unsigned char[::1] buffer, long offset) except -2 nogil:
    return pread(descriptor, &buffer[0], len(buffer), offset) if len(buffer) else 0

cdef inline long float_bits(long value) noexcept nogil:
    cdef float rounded = value
    cdef int bits
    memcpy(&bits, &rounded, 4)
    return bits
