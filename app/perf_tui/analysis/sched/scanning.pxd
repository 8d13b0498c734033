cimport cython
from perf_parsers.native.rows cimport Numbers

@cython.locals(found=Numbers, is_found='signed char[::1]')
cpdef nearest_of_each(const short[::1] cpus, long row, long step)

ctypedef fused duration:
    long
    unsigned int

@cython.locals(own_bounds='long[::1]', count=size_t, first=size_t, stop=size_t, row=size_t)
cpdef pick_waits(
    const long[::1] bounds, const unsigned char[::1] states, const duration[::1] lengths,
    duration[::1] waits
)
