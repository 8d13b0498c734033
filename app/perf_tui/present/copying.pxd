cimport cython

@cython.locals(end=size_t, at=long)
cpdef append_pieces(
    const unsigned char[::1] pieces, const long[::1] bounds, const long[::1] places,
    unsigned char[::1] text, long[::1] ends,
)
