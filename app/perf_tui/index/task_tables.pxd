cimport cython
from perf_parsers.native.rows cimport Numbers, Rows

@cython.final
cdef class Threads(Rows):
    cdef public int[::1] tid, pid, parent_pid, name, space, context, unstarted_child
    cdef public long[::1] cgroup, exited, ended, votes
    cdef public signed char[::1] is_named_by_record, is_traced, priority

@cython.final
cdef class Contexts(Rows):
    cdef public long[::1] time
    cdef public int[::1] thread, name, space

@cython.final
cdef class Spaces(Rows):
    cdef public int[::1] pid, parent
    cdef public long[::1] born

@cython.final
cdef class TidTable:
    cdef readonly int[::1] values
    cdef Numbers _changes
    cdef bint _is_marked
    cdef int set(self, long key, long value) except -1 nogil
