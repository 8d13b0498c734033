cimport cython
from perf_parsers.model.batch cimport event_row
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport NameLayout, Plans, SchedLayout
from perf_parsers.perf.task_decoder cimport TaskDecoder

@cython.final
cdef class TracepointDecoder:
    cdef public Plans plans
    cdef public long highest_cpu
    cdef readonly bint has_impossible_states
    cdef Record _record
    cdef Reorderer _order
    cdef TaskDecoder _tasks
    cdef long _start, _payload
    cdef event_row* decode(
        self, long kind, long time, long start, long payload, long cpu
    ) except NULL nogil
    cdef inline event_row* _switch(
        self, long time, long cpu, SchedLayout where, bint is_direct
    ) except NULL nogil
    cdef inline event_row* _wake(
        self, long kind, long time, SchedLayout where, bint is_direct
    ) except NULL nogil
    cdef event_row* _migrate(self, long time, SchedLayout where) except NULL nogil
    cdef inline bint _is_direct(self, SchedLayout where) noexcept nogil
    @cython.locals(place=size_t)
    cdef inline long _field(self, long offset, bint is_direct) except? -0x100000000L nogil
    cdef int _read_whole(self) except -1 nogil
    cdef int _note_traced_name(self, long time, long global_tid, NameLayout where) except -1 nogil
    cdef inline event_row* _on_cpu(self, event_row* row, long cpu) except NULL nogil
    cdef inline bint _has_comm_record(self, long global_tid) except -1 nogil
    cdef int _note_running(self, long time, long global_tid) except -1 nogil
    cdef int _note_name(self, long time, long global_tid, NameLayout where) except -1 nogil

cdef inline long _meaning(long state, SchedLayout where) noexcept nogil
cdef inline long _tid(long number) noexcept nogil
cdef inline long _cpu(long number) noexcept nogil
cdef inline long _priority(long number) noexcept nogil
