cimport cython
from perf_parsers.native.rows cimport Numbers, Rows

@cython.final
cdef class Settled(Rows):
    cdef public long[::1] start, length
    cdef public int[::1] thread, peer, stack
    cdef public short[::1] cpu, end_cpu
    cdef public signed char[::1] state, edge

@cython.final
cdef class Lives(Rows):
    cdef readonly Settled settled
    cdef bint _with_causes
    cdef public bint has_been_told
    cdef public long latest_start
    cdef public long[::1] since, woken_at
    cdef public int[::1] peer, stack, waker, waker_stack, told_stack
    cdef public short[::1] cpu, wake_cpu
    cdef public signed char[::1] edge, was_woken_early, wakeups, told_edge
    cpdef cover(self, long thread_count)
    cpdef int clear(self, long thread) except -1 nogil
    cdef bint is_open(self, long thread) except -1 nogil
    cdef inline bint is_running(self, long thread) except -1 nogil
    cdef inline bint is_out(self, long thread) except -1 nogil
    cdef int switch_in(self, long thread, long time, long cpu) except -1 nogil
    @cython.locals(is_early=bint)
    cdef int switch_out(
        self, long thread, long time, long edge, long cpu, long peer, long stack
    ) except -1 nogil
    cdef int bury(self, long thread) except -1 nogil
    cdef inline int open(self, long thread, long time, long edge, long cpu) except -1 nogil
    cdef int tell_of_next_switch_out(self, long thread, long edge, long stack) except -1 nogil
    cdef inline int _forget_told(self, long thread) except -1 nogil
    cdef int tell_of_last_switch_out(self, long thread, long stack) except -1 nogil
    cdef int wake(self, long thread, long time, long cpu, long waker, long stack) except -1 nogil
    @cython.locals(is_twin=bint)
    cdef int _wake_again(
        self, long thread, long time, long cpu, long waker, long stack
    ) except -1 nogil
    @cython.locals(was_woken=bint, is_sure=bint)
    cdef inline int settle(self, long thread, long time, long closer, long cpu) except -1 nogil
    cdef inline long _state(self, long thread, long closer, long cpu) except -1 nogil
    cdef inline int _add_switched(self, long thread, long end, long state, long end_cpu) except -1 nogil
    cdef inline int _add_woken(self, long thread, long end, long state, long end_cpu) except -1 nogil
    cdef inline long _add(
        self, long thread, long start, long end, long state, long end_cpu
    ) except -1 nogil
    @cython.locals(
        places='unsigned long[::1]', owners='unsigned int[::1]', order='long[::1]', total=long
    )
    cpdef group_settled(self, Numbers threads, Numbers bounds, Numbers rows)

cdef inline bint _differ(long cpu, long other) noexcept nogil
