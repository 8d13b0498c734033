cimport cython
from perf_parsers.model.batch cimport EventBatch, event_row
from perf_parsers.native.rows cimport Numbers
from perf_tui.index.task_tables cimport Contexts, Spaces, Threads, TidTable

@cython.final
cdef class Numbering:
    cdef readonly Threads threads
    cdef readonly Contexts contexts
    cdef readonly Spaces spaces
    cdef readonly TidTable by_key, space_of
    cdef readonly Numbers free_threads, silent_ends, note_rows
    cdef long _child_of_unseen, _global
    cdef bint _has_whole_switches, _exit_ends_thread, _switches_are_global
    cpdef number(self, EventBatch batch, can, bint in_pid_namespace)
    cdef inline int _switch(self, event_row* event) except -1 nogil
    cdef inline int _vote(self, long thread, long priority) except -1 nogil
    cdef inline long _switching(self, long time, long global_tid) except -0x100000000L nogil
    cdef inline int _wake(self, event_row* event) except -1 nogil
    cdef int _other(self, event_row* event, long value, long row) except -1 nogil
    cdef inline long _find(self, long tid, long is_global) except -9 nogil
    @cython.locals(key=size_t, thread=long)
    cdef inline long _thread(self, long time, long tid, long is_global) except -0x100000000L nogil
    cdef long _create(self, long time, long key) except -1 nogil
    cdef int _new_context(self, long time, long thread) except -1 nogil
    cdef int _change(self, long time, long thread, long name, long space) except -1 nogil
    cdef long _space(self, long pid) except -1 nogil
    cdef long _new_space(self, long pid, long parent, long born) except -1 nogil
    cdef int _join(self, long time, long thread, long pid) except -1 nogil
    @cython.locals(is_over=bint)
    cdef int _name_by_tracepoint(self, long time, long thread, long name) except -1 nogil
    cdef int _fork(self, event_row* event, long pids) except -1 nogil
    cdef bint _has_just_appeared(self, long thread, long time) except -1 nogil
    cdef int _inherit(self, long time, long child, long parent) except -1 nogil
    cdef int _start(self, long time, long global_tid, long parent_tid) except -1 nogil
    cdef int _comm(self, event_row* event, long pid) except -1 nogil
    cdef int _end_process(self, long time, long pid) except -1 nogil
    cdef int _exit(self, long time, long thread, long pid) except -1 nogil
    cdef int _end_silently(self, long time, long thread) except -1 nogil
    cdef int _link(self, long time, long tid, long global_tid) except -1 nogil
