cimport cython
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.perf.layout cimport Record

@cython.final
cdef class TaskDecoder:
    cdef readonly object names
    cdef readonly bint has_one_numbering, in_pid_namespace
    cdef Record _record
    cdef Reorderer _order
    cdef HashTable _name_hashes
    cdef signed char[::1] has_comm
    cdef int[::1] _pids, _local_tids, _names
    cdef long[::1] _cgroups, _linked_at
    cdef unsigned long[::1] _raw_names
    cdef bint comm(self, long time) except -1 nogil
    cdef bint fork(self, long time) except -1 nogil
    cdef bint exit(self, long time) except -1 nogil
    cdef inline int note_running(self, long time) except -1 nogil
    cdef int note_sampled(self, long time) except -1 nogil
    cdef inline bint is_new_cgroup(self, long tid, long cgroup) except -1 nogil
    cdef int note_numbering(self, long time, long global_tid) except -1 nogil
    cdef int note_name(self, long time, long global_tid, long at, long size) except -1 nogil
    cdef long _task_at(self, long at) except -2 nogil
    cdef long name_at(self, long at, long size) except -1 nogil
    cdef int _add_name(self, long at, long size) except -1 with gil
