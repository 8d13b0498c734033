cimport cython
from perf_parsers.model.stack_table cimport StackTable
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers
from perf_parsers.perf.layout cimport Record

@cython.final
cdef class Callers:
    cdef HashTable _rows, _keys
    cdef Numbers _layouts
    @cython.locals(found=long, turn=long)
    cdef long find(self, Record record, long site) except -2 nogil
    @cython.locals(layout=long, row=long, turn=long, place=long, word='unsigned long', frame=long)
    cdef long add(self, Record record, long site, StackTable table, long walk) except -1 nogil
    @cython.locals(key='unsigned long', place=long)
    cdef inline long _key(self, Record record, long site, long layout) except -1 nogil
