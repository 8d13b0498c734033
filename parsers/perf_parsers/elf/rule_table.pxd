cimport cython
from perf_parsers.native.rows cimport Rows

@cython.final
cdef class Steps(Rows):
    cdef public long[::1] op, number
    cdef public unsigned long[::1] operand

@cython.final
cdef class RuleTable(Rows):
    cdef readonly Steps steps
    cdef public long[::1] frame_program, computed_programs, computed_count, saved, saved_count
    cdef public long[::1] return_register, is_signal_frame
    cdef object _numbers
