cimport cython
from perf_parsers.model.batch cimport extra_row
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.perf.layout cimport Record
from perf_parsers.perf.plans cimport Plans
from perf_parsers.perf.task_decoder cimport TaskDecoder

@cython.final
cdef class ReadingDecoder:
    cdef public Plans plans
    cdef long stack
    cdef bint is_late, _is_direct
    cdef Record _record
    cdef Reorderer _order
    cdef TaskDecoder _tasks
    cdef long _payload, _end
    @cython.locals(amount=long)
    cdef int decode(
        self, long event, long time, long tid, long cpu, long payload, long end
    ) except -1 nogil
    cdef int decode_argument(self, long time, long place) except -1 nogil
    cdef inline extra_row* _add(
        self, long time, long series, long tid, long cpu, long amount
    ) except NULL nogil
    @cython.locals(low=long, high=long)
    cdef inline long _operand(self, long row, long key) except? -99999 nogil
    cdef long _text(self, long at, long size, long origin) except -1 nogil
