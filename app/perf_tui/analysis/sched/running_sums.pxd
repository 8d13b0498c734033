cimport cython

@cython.final
cdef class RunningSums:
    cdef readonly long[::1] longest_waits
    cdef const long[::1] _lengths
    cdef const unsigned char[::1] _states, _edges
    cdef long[::1] _before
    cdef long _block
    cdef int _add_blocks(self) except -1 nogil
    @cython.locals(sums='long[::1]')
    cpdef before(self, const long[::1] rows)
    cdef inline long _add(self, long block, long stop, long[::1] sums, long place) except -1 nogil
