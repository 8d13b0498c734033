cimport cython
from perf_parsers.model.ordering cimport Reorderer
from perf_parsers.native.rows cimport read_into
from perf_parsers.perf.decoder cimport Decoder
from perf_parsers.perf.framing cimport Framer

@cython.final
cdef class Puller:
    cdef readonly object buffer
    cdef unsigned char[::1] _bytes
    cdef Reorderer _order
    cdef Decoder _decoder
    cdef Framer _framer
    @cython.locals(offset=long, kept=long, enough=long, size=long, count=long)
    cpdef long pull(self, int descriptor, long first, long stop, long events) except -1
