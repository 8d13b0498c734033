cimport cython
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.native.rows cimport Rows
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport Plans
from perf_parsers.perf.reading_decoder cimport ReadingDecoder
from perf_parsers.perf.rounds cimport Rounds
from perf_parsers.perf.sample_decoder cimport SampleDecoder
from perf_parsers.perf.skimmer cimport Skimmer
from perf_parsers.perf.task_decoder cimport TaskDecoder
from perf_parsers.perf.tracepoint_decoder cimport TracepointDecoder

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
    cdef ReadingDecoder _readings
    cdef Skimmer _skimmer
    cdef Reorderer _order
    cdef Rounds _rounds
    cdef Plans _plans
    cdef long _rare_count
    cdef bint _is_timed, _has_times, _has_switch_tracepoint
    cpdef decode(self, const long[::1] starts, const long[::1] round_ends)
    @cython.locals(row=long)
    cdef int decode_records(self, const long[::1] starts, const long[::1] round_ends) except -1 nogil
    cdef long _decode_before(self, long stop, const long[::1] starts, long row) except -1 nogil
    @cython.locals(is_sample=bint)
    cdef inline bint _decode_record(self, long start) except -1 nogil
    cdef long _skim(self, long start, long stop) except -1 nogil
    cdef inline int _extend_run(self, long time, long size) except -1 nogil
    cdef inline long _place_in_time(self) noexcept nogil
    cdef inline int _note_activity(self, long time, bint shows_start) except -1 nogil
    @cython.locals(tells_cgroup=bint, is_whole=bint)
    cdef inline int _sample(self, long event, long time, long earliest_open) except -1 nogil
    cdef int _read_wishes(self, long event, long time, long earliest_open) except -1 nogil
    cdef int _side_record(self, long time) except -1 nogil
    cdef int _switch_record(self, long time, long earliest_open) except -1 nogil
    cdef int _mapping(self, long time, long earliest_open) except -1 nogil
    @cython.locals(is_data=bint)
    cdef bint _maps_only_data(self) except -1 nogil
    cdef long _leave_to_python(self, long time) except -1 nogil
