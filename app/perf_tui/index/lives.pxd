cimport cython
from perf_parsers.native.rows cimport Numbers, Rows
from perf_tui.index.unsealed cimport NewIntervals

ctypedef struct life_row:
    long since, woken_at
    int room, next_row
    int thread, peer, stack, waker, waker_stack, told_stack
    short cpu, wake_cpu
    signed char edge, told_edge, was_woken_early, wakeups

@cython.final
cdef class Lives(Rows):
    cdef public life_row[::1] rows
    cdef readonly NewIntervals settled
    cdef public long latest_start
    @cython.locals(known=long)
    cpdef begin_segment(self, long thread_count)
    @cython.locals(total=long)
    cpdef make_room(self)
    @cython.locals(first=long)
    cpdef close_up(self, Numbers threads, Numbers bounds)
    cpdef int clear(self, long thread) except -1 nogil
    cdef bint is_open(self, life_row* life) noexcept nogil
    cdef inline bint is_running(self, life_row* life) noexcept nogil
    cdef inline bint is_out(self, life_row* life) noexcept nogil
    cdef int switch_in(self, life_row* life, long time, long cpu) except -1 nogil
    @cython.locals(is_early=bint)
    cdef int switch_out(
        self, life_row* life, long time, long edge, long cpu, long peer, long stack
    ) except -1 nogil
    cdef int bury(self, life_row* life) except -1 nogil
    cdef inline void open(self, life_row* life, long time, long edge, long cpu) noexcept nogil
    cdef void tell_of_next_switch_out(self, life_row* life, long edge, long stack) noexcept nogil
    cdef inline void _forget_told(self, life_row* life) noexcept nogil
    cdef void tell_of_last_switch_out(self, life_row* life, long stack) noexcept nogil
    cdef void wake(self, life_row* life, long time, long cpu, long waker, long stack) noexcept nogil
    @cython.locals(is_twin=bint)
    cdef void _wake_again(
        self, life_row* life, long time, long cpu, long waker, long stack
    ) noexcept nogil
    @cython.locals(was_woken=bint, is_sure=bint)
    cdef inline int settle(self, life_row* life, long time, long closer, long cpu) except -1 nogil
    cdef inline long _state(self, life_row* life, long closer, long cpu) noexcept nogil
    @cython.locals(row=size_t)
    cdef inline int _add_switched(
        self, life_row* life, long end, long state, long end_cpu
    ) except -1 nogil
    @cython.locals(row=size_t)
    cdef inline int _add_woken(
        self, life_row* life, long end, long state, long end_cpu
    ) except -1 nogil
    @cython.locals(row=size_t)
    cdef inline long _add(
        self, life_row* life, long start, long end, long state, long end_cpu
    ) except -1 nogil

cdef inline bint _differ(long cpu, long other) noexcept nogil
