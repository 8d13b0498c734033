cimport cython
from perf_tui.index.states cimport Edges, States

cdef struct Sums:
    long STATES, EDGES, DELAYS, DELAY_TOTAL, ABSENCES, OPEN_WAIT

cdef long NO_SWITCH
cdef Sums Sum
cdef Edges Edge
cdef States State

@cython.final
cdef class Summer:
    cdef const long[::1] _start, _length
    cdef const unsigned char[::1] _state, _edge
    cdef const short[::1] _cpu, _end_cpu
    cdef long[:, ::1] _sums
    cdef signed char[::1] _is_selected
    cdef long _first, _last, _worst, _worst_end, _last_cpu
    cdef bint _is_open, _is_on_all
    @cython.locals(was_off_cpu=bint)
    cpdef add_up(
        self, const long[::1] bounds, sums, long[::1] worst, long[::1] worst_end, long[::1] last_cpu
    )
    @cython.locals(begins_inside=bint, is_waiting=bint, goes_on=bint)
    cdef inline int _add(self, long place, long row, bint follows_absence) except -1 nogil
    cdef inline int _add_wait(self, long place, long start, long end) except -1 nogil
