cimport cython
from perf_parsers.model.events cimport Kinds, Remarks
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.native.rows cimport Rows
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport Plans
from perf_parsers.perf.rounds cimport Rounds
from perf_parsers.perf.sample_decoder cimport SampleDecoder
from perf_parsers.perf.task_decoder cimport TaskDecoder
from perf_parsers.perf.tracepoint_decoder cimport TracepointDecoder

cdef Kinds Kind
cdef Remarks Remark
cdef long MAX_TID, MAX_TIME, NO_PRIORITY, NO_TASK, _NESTING_NS
cdef long PERF_RECORD_AUX, PERF_RECORD_CALLCHAIN_DEFERRED, PERF_RECORD_CGROUP, PERF_RECORD_COMM
cdef long PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_KSYMBOL, PERF_RECORD_LOST
cdef long PERF_RECORD_LOST_SAMPLES, PERF_RECORD_MMAP, PERF_RECORD_MMAP2, PERF_RECORD_SAMPLE
cdef long PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_CPUMODE_MASK
cdef long PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT

@cython.final
cdef class RareRecords(Rows):
    cdef public long[::1] serial, type, misc, start, end, time, is_timed, tid, cpu, last_switch

@cython.final
cdef class Decoder:
    cdef readonly TaskDecoder tasks
    cdef readonly TracepointDecoder tracepoints
    cdef readonly SampleDecoder samples
    cdef readonly RareRecords rare
    cdef readonly long[::1] counts
    cdef public long malformed, late, first_time, last_time
    cdef readonly bint has_flagged_switches
    cdef Record _record
    cdef Reorderer _order
    cdef Rounds _rounds
    cdef Plans _plans
    cdef long _rare_count
    cdef bint _is_timed, _has_times, _has_switch_tracepoint
    cpdef decode(self, const long[::1] starts, const long[::1] round_ends, Rounds rounds)
    cdef inline int _decode_record(self, long start) except -1 nogil
    cdef inline int _extend_run(self, long time) except -1 nogil
    cdef inline long _place_in_time(self) noexcept nogil
    cdef inline int _note_activity(self, long time, bint shows_start) except -1 nogil
    cdef inline int _sample(self, long time) except -1 nogil
    cdef inline int _decode_sample(self, long event, long time, long earliest_open) except -1 nogil
    cdef int _side_record(self, long time) except -1 nogil
    cdef int _switch_record(self, long time, long earliest_open) except -1 nogil
    cdef int _mapping(self, long time, long earliest_open) except -1 nogil
    cdef long _leave_to_python(self, long time) except -1 nogil
