cimport cython

@cython.final
cdef class Cut:
    cdef const long[::1] _starts
    cdef const short[::1] _cpus, _end_cpus
    cdef signed char[::1] _is_selected
    cdef long _first, _last, length, waited
    cdef bint _is_on_all, has_edge, has_interval, has_start, has_end
    cdef int apply(self, long row, long length, bint is_delay) except -1 nogil
    cdef inline bint _is_on(self, long cpu) except -1 nogil

ctypedef fused duration:
    long
    unsigned int

@cython.locals(own='long[::1]')
cpdef add_up(
    const long[::1] bounds, const unsigned char[::1] states, const unsigned char[::1] edges,
    const duration[::1] lengths, bint is_open, Cut cut, long[::1] sums
)

@cython.locals(
    row=size_t, length=long, worst=long, worst_row=long, last_switch=long, delays=long,
    delay_total=long, absences=long, was_off_cpu=bint, is_waiting=bint, goes_on=bint, is_there=bint,
)
cdef inline int _add_up_thread(
    size_t first, size_t stop, const unsigned char[::1] states, const unsigned char[::1] edges,
    const duration[::1] lengths, bint is_open, Cut cut, bint is_cut, long[::1] sums
) except -1 nogil
