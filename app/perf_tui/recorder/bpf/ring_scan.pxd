cimport cython
from perf_parsers.native.rows cimport Numbers

cpdef long frame_ring(const long[::1] words, long at, long stop, Numbers starts) except -1
