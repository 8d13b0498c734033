cimport cython
from perf_parsers.model.batch cimport EventBatch
from perf_parsers.native.rows cimport Numbers

@cython.final
cdef class Rounds:
    cdef public long latest, final_before, active_until
    cdef public bint has_ended_one, seeks_pauses
    cdef public object pauses
    cdef readonly long[::1] last_switch, first_switch
    cdef long _complete_until, _latest_at_end, last_time, last_cpu, run_bytes, run_latest
    cdef long _active_at_end, _active_from
    cdef bint _has_revisited
    cdef Numbers _earlier_bytes, _earlier_latest
    cdef int note_switch(self, long time, long cpu) except -1 nogil
    cdef int note_activity(self, long time) except -1 nogil
    cdef int end_run(self) except -1 nogil
    cdef int end_round(self) except -1 nogil
    cdef long _may_have_lost_from(self) except -1 nogil
    cdef int _add_pause(self, long since, long until) except -1 with gil

cpdef long add_silences(EventBatch batch, long before) except -1
