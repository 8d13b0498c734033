cimport cython
from perf_parsers.model.batch cimport EventBatch, event_row, extra_row
from perf_parsers.native.rows cimport Numbers
from perf_tui.index.lives cimport Lives, life_row
from perf_tui.index.task_tables cimport Threads
from perf_tui.index.unsealed cimport NewHandovers, NewSamples

@cython.final
cdef class Machine:
    cdef readonly Threads threads
    cdef readonly Lives lives
    cdef readonly int[::1] on_cpu
    cdef public long cpu_count
    cdef readonly NewHandovers handovers
    cdef readonly NewSamples samples
    cdef readonly Numbers moves, remarks, readings
    cdef signed char[::1] _traced_edges
    cdef long _plain_edge, _flagged_edge
    cdef bint _with_causes, _has_switches, _has_wakeups, _has_migrations, _whole_cpus
    cdef bint _from_tracepoint, _from_cpu_records, _misses_switch_ins
    cpdef fold(self, EventBatch batch, Numbers silent_ends)
    cdef _make_room(self, EventBatch batch)
    @cython.locals(on_cpu='int[::1]')
    cdef _make_room_for_reaped(self, EventBatch batch)
    @cython.locals(is_sample=bint)
    cdef int _apply_with_extra(self, event_row* event, extra_row* extra, long row) except -1 nogil
    @cython.locals(row=size_t)
    cdef inline int _add_sample(self, event_row* event, extra_row* extra) except -1 nogil
    cdef inline int _apply(self, event_row* event, long stack, long row) except -1 nogil
    cdef inline int _switch(self, event_row* event, long stack, long row) except -1 nogil
    cdef inline int _wake(self, event_row* event, long stack, long row) except -1 nogil
    cdef int _switch_record(self, event_row* event) except -1 nogil
    cdef inline life_row* _life(self, size_t thread) except NULL nogil
    cdef inline bint _is_living(self, long thread, long time) except -1 nogil
    cdef inline int _note_traced(self, long thread) except -1 nogil
    cdef long _reaped_task(self, long cpu) except -9 nogil
    @cython.locals(row=size_t)
    cdef inline int _hand_over(self, event_row* event, long thread) except -1 nogil
    cdef int _bury_exited(self, long before) except -1 nogil
    cpdef close(self, long end, long blind_after, bint is_cut)
    cdef int _close(self, life_row* life, long end, long blind_after, bint is_cut) except -1 nogil
    cdef bint _may_have_switched(self, life_row* life, bint is_cut) except -1 nogil

cpdef first_switch_time(EventBatch batch)
