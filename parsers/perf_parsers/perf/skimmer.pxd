cimport cython
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport Plans
from perf_parsers.perf.reading_decoder cimport ReadingDecoder
from perf_parsers.perf.task_decoder cimport TaskDecoder
from perf_parsers.perf.tracepoint_decoder cimport TracepointDecoder

@cython.final
cdef class Skimmer:
    cdef long last_time, last_switch, size
    cdef Record _record
    cdef TaskDecoder _tasks
    cdef TracepointDecoder _tracepoints
    cdef ReadingDecoder _readings
    cdef Plans _plans
    cdef signed char[::1] _is_usual
    cdef long[::1] _ids, _events, _counts
    cdef long _longest, _id_word, _tid_word, _time_word, _cpu_word, _fixed_words
    cdef bint learn(self) except -1 nogil
    cdef long skim(
        self, const long[::1] starts, long row, long stop, long time, long switching_cpu
    ) except -1 nogil
    cdef inline int _read_wishes(
        self, long event, long at, long end, long payload, long cpu
    ) except -1 nogil
    @cython.locals(has_values=bint)
    cdef inline long _registers_size(self, long at, long end, long event) except -1 nogil
    cdef inline long _payload(self, long at, long end, long event) except -1 nogil
