cimport cython
from perf_parsers.native.rows cimport Numbers

@cython.locals(found=Numbers, is_found='signed char[::1]')
cpdef nearest_of_each(const short[::1] cpus, long row, long step)
