cimport cython
from perf_parsers.model.batch cimport EventBatch, event_row, extra_row
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers, Rows
from perf_tui.index.task_tables cimport Threads

@cython.final
cdef class Begun(Rows):
    cdef public long[::1] start, length, queued, key, label
    cdef public unsigned long[::1] place
    cdef public int[::1] amount, result, thread, stack, below
    cdef public short[::1] cpu
    cdef public signed char[::1] series

@cython.final
cdef class Pairer:
    cdef readonly Begun begun
    cdef readonly Numbers ended, points
    cdef readonly long[::1] unpaired
    cdef signed char[::1] _scope, _repeat, _has_empty_key
    cdef long[::1] _empty_key
    cdef HashTable _places
    cdef Numbers _tops
    cpdef pair(self, EventBatch batch, Numbers readings)
    @cython.locals(kept=long, excess=long)
    cpdef keep_open(self, Threads threads, long time)
    cdef inline int _apply(self, event_row* event, extra_row* extra) except -1 nogil
    @cython.locals(is_threads=bint, owner=long, hashed='unsigned long')
    cdef inline unsigned long _place_of(
        self, event_row* event, extra_row* extra, long key
    ) except? 0 nogil
    cdef inline long _number(self, unsigned long hashed) except -1 nogil
    cdef inline int _begin(
        self, event_row* event, extra_row* extra, long place, long key
    ) except -1 nogil
    cdef inline int _end(self, event_row* event, extra_row* extra, long place) except -1 nogil
    @cython.locals(above=long, span=long, steps=long)
    cdef int _raise_own(self, long place, long thread) except -1 nogil
    cdef inline int _push(self, long place, long span) except -1 nogil
    cdef inline int _pop(self, long place, long length) except -1 nogil
    cdef int _move(self, long span, long to) except -1 nogil
