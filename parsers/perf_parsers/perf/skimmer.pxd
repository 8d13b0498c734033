cimport cython
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport Plans
from perf_parsers.perf.reading_decoder cimport ReadingDecoder
from perf_parsers.perf.task_decoder cimport TaskDecoder
from perf_parsers.perf.tracepoint_decoder cimport TracepointDecoder

ctypedef struct usual_row:
    long id
    int event, registers_size
    long payload_size
    short kind, is_read, has_wishes
    signed char has_chain, has_cgroup

@cython.final
cdef class Skimmer:
    cdef long last_time, last_switch, size
    cdef Record _record
    cdef TaskDecoder _tasks
    cdef TracepointDecoder _tracepoints
    cdef ReadingDecoder _readings
    cdef Plans _plans
    cdef signed char[::1] _is_usual
    cdef usual_row[::1] _usual
    cdef long[::1] _counts
    cdef long _longest
    cdef size_t _id_word, _tid_word, _time_word, _cpu_word, _fixed_words
    @cython.locals(has_wishes=bint, is_read=bint)
    cdef bint learn(self) except -1 nogil
    cdef long skim(self, long start, long stop, long time, long switching_cpu) except -1 nogil
    @cython.locals(end=size_t, event=size_t, count=long)
    cdef inline long _skim(
        self, const long[::1] words, size_t at, size_t stop, long time, long switching_cpu
    ) except -1 nogil
    cdef int _read_wishes(
        self, long event, size_t at, size_t end, long payload, long cpu
    ) except -1 nogil
    @cython.locals(rest=size_t, payload=size_t, after=size_t)
    cdef inline long _payload(
        self, const long[::1] words, size_t at, size_t end, usual_row* usual
    ) except -1 nogil
