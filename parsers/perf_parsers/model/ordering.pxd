cimport cython
from perf_parsers.model.batch cimport EventBatch, event_row, extra_row
from perf_parsers.native.rows cimport Rows

@cython.final
cdef class Runs(Rows):
    cdef public long[::1] first, next, stop, stream

@cython.final
cdef class Matches(Rows):
    cdef public long[::1] time, rank
    @cython.locals(node=size_t, lost=long)
    cdef inline int play(self, long time, long rank) except -1 nogil
    @cython.locals(node=size_t)
    cdef inline long second_time(self) except? -1 nogil

@cython.final
cdef class Reorderer:
    cdef readonly EventBatch ring
    cdef readonly long stream, released_before, added
    cdef long _oldest, _released, _last_time, _fetched
    cdef bint _has_open_run
    cdef Runs _runs
    cdef Matches _matches
    cdef event_row* add(self, long time, long kind, long tid, long other) except NULL nogil
    cdef extra_row* extra(self) except NULL nogil
    cdef int _begin_run(self) except -1 nogil
    cdef int _end_run(self) except -1 nogil
    cdef event_row* add_fact(self, long time, long kind, long tid, long value) except NULL nogil
    @cython.locals(ring=EventBatch)
    cdef int _grow(self) except -1 with gil
    cdef _fill(self, EventBatch batch, long before, long most, bint releases)
    cdef int _merge(self, EventBatch batch, long before, long most) except -1 nogil
    cdef int _drop_merged(self) except -1 nogil

cdef inline int _copy(EventBatch source, size_t row, EventBatch target, size_t to) except -1 nogil
