cimport cython
from perf_parsers.model.batch cimport EventBatch, event_row, extra_row
from perf_parsers.native.rows cimport Rows, prefetch

@cython.final
cdef class Runs(Rows):
    cdef public long[::1] first, next, stop, stream

@cython.final
cdef class Matches(Rows):
    cdef public long[::1] keys
    @cython.locals(node=size_t)
    cdef inline int play(self, long run, long key) except -1 nogil
    @cython.locals(node=size_t)
    cdef inline long second_key(self, long run) except -1 nogil

@cython.final
cdef class Reorderer:
    cdef readonly EventBatch ring
    cdef readonly long stream, released_before, added
    cdef long _oldest, _full_at, _released, _last_time, _highest_stream, _run_bits, _rank_bits
    cdef bint _has_open_run
    cdef Runs _runs
    cdef Matches _matches
    cdef event_row* add(self, long time, long kind, long tid, long other) except NULL nogil
    cdef event_row* _add_after_room(self, long time, long kind, long tid, long other) except NULL nogil
    @cython.locals(row=size_t)
    cdef inline event_row* _put(self, long time, long kind, long tid, long other) except NULL nogil
    cdef extra_row* extra(self) except NULL nogil
    cdef int _begin_run(self) except -1 nogil
    cdef int _end_run(self) except -1 nogil
    cdef event_row* add_fact(self, long time, long kind, long tid, long value) except NULL nogil
    @cython.locals(ring=EventBatch)
    cdef int _grow(self) except -1 with gil
    cdef long _fill(self, EventBatch batch, long before, long most) except -1
    cdef long _earliest(self) except -1 nogil
    cdef inline long _next_time(self, size_t run) except -1 nogil
    cdef inline long _key(self, long run, long start, long end) except -1 nogil
    @cython.locals(key=long)
    cdef int _merge(self, EventBatch batch, long start, long end, long most) except -1 nogil
    cdef int _drop_merged(self) except -1 nogil

cdef inline int _copy(EventBatch source, size_t row, EventBatch target, size_t to) except -1 nogil
