cimport cython
from perf_parsers.native.rows cimport Rows

@cython.final
cdef class NameLayout:
    cdef long offset, origin

@cython.final
cdef class SchedLayout:
    cdef long task, other, target_cpu, state, priority_in, priority_out, flags, bystander
    cdef long misalignment, dead_bits, stop_bits, block_bits, idle_bits, sleep_bits
    cdef NameLayout task_name, other_name

@cython.final
cdef class Wishes(Rows):
    cdef public long[::1] series, role

@cython.final
cdef class Operands(Rows):
    cdef public long[::1] form, offset, size, is_signed, origin

@cython.final
cdef class Plans(Rows):
    cdef SchedLayout switch_layout, wake_layout, wake_new_layout, migrate_layout
    cdef Wishes wishes
    cdef Operands operands
    cdef bint has_switches, with_samples
    cdef public long[::1] kind, payload_size, first_wish, wish_count, argument_place
    cdef public long[::1] link_place, has_branch_calls, stack_number_at
    cdef public long[::1] has_stacks, fixed_period, is_plain, reads_counters, is_inherited
    cdef public long[::1] is_off_cpu_time, is_bpf_off_cpu, may_flag_off_cpu, may_be_skimmed
