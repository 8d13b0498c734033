cimport cython
from perf_parsers.elf.rule_table cimport RuleTable
from perf_parsers.model.stack_table cimport StackTable
from perf_parsers.native.hash_table cimport HashTable
from perf_parsers.native.rows cimport Numbers, Rows

@cython.final
cdef class KnownMaps(Rows):
    cdef public unsigned long[::1] start, end, bias
    cdef public long[::1] binary, previous

@cython.final
cdef class Walker:
    cdef object _machine, _find_map, _find_rule
    cdef StackTable _walks
    cdef HashTable _views, _places
    cdef Numbers _last_maps, _rule_of_place
    cdef KnownMaps _maps
    cdef RuleTable _rules
    cdef unsigned long[::1] _registers, _computed, _operands, _frames
    cdef signed char[::1] _is_known
    cdef const unsigned char[::1] _data
    cdef unsigned long _address_mask, _value, _base, _at, _size
    cdef long _sp, _pc, _depth, _step
    cdef bint _is_big_endian
    cdef public bint drops_unmapped
    @cython.locals(
        numbers=Numbers, registers='unsigned long[::1]', starts='long[::1]', sizes='long[::1]',
        has_registers='signed char[::1]', is_in_user_code='signed char[::1]', is_whole=bint,
    )
    cpdef walk_all(self, copies, const long[::1] views, long[::1] found)
    cdef long _intern(self, long first, bint is_whole) except -1 nogil
    cdef bint _walk(self, long view) except -1 nogil
    cdef bint _restore(self, long rule, unsigned long frame) except -1 nogil
    cdef bint _evaluate(self, long step, unsigned long frame) except -1 nogil
    cdef bint _combine(self, long op, unsigned long left, unsigned long right) noexcept nogil
    cdef int _set(self, long number, unsigned long value) except -1 nogil
    cdef bint _read(self, unsigned long address) except -1 nogil
    cdef long _rule_at(self, long view, unsigned long address) except -2 nogil
    cdef long _ask_for_map(self, long view, long known, unsigned long address) except -2 with gil
    cdef long _ask_for_rule(self, long binary, unsigned long offset) except -2 with gil

cpdef long empty_walk(StackTable walks) except -1
