"""The few calls of the system's libbpf that we need."""

import ctypes
import errno
import os
from collections.abc import Iterator
from functools import cache
from typing import Any

_TYPEDEF, _VARIABLE, _SECTION = 8, 14, 15  # kinds of BTF
_RING = 27
_POINTER_RESULTS = (
    *("bpf_object__open_mem", "bpf_object__next_program", "bpf_object__find_map_by_name"),
    *("bpf_program__attach", "btf__load_vmlinux_btf", "btf__type_by_id"),
)
NEEDS_ROOT = "BPF needs root"


class Unavailable(Exception):
    """Why BPF is not used, in words that can follow "as"."""


def refusal(what: str, number: int) -> Unavailable:
    if number in (errno.EPERM, errno.EACCES) and os.geteuid():
        return Unavailable(NEEDS_ROOT)
    return Unavailable(f"the kernel refused {what} ({os.strerror(number)})")


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libbpf.so.1", use_errno=True)
    except OSError as error:
        raise Unavailable("libbpf 1 is not installed (libbpf1, or libbpf)") from error
    for name in _POINTER_RESULTS:
        getattr(library, name).restype = ctypes.c_void_p
    library.bpf_program__section_name.restype = ctypes.c_char_p
    if not os.environ.get("LIBBPF_LOG_LEVEL"):
        library.libbpf_set_print(None)
    return library


def _call(name: str, *arguments: object) -> Any:
    """Raises for a negative number or a null pointer."""
    result = getattr(_library(), name)(*arguments)
    if result is None or (name not in _POINTER_RESULTS and result < 0):
        raise refusal(f"our BPF program, in {name}", ctypes.get_errno())
    return ctypes.c_void_p(result) if name in _POINTER_RESULTS else result


def possible_cpus() -> int:
    return int(_call("libbpf_num_possible_cpus"))


def new_ring(size: int) -> int:
    return int(_call("bpf_map_create", _RING, b"perf_tui", 0, 0, size, None))


def put(descriptor: int, key: int, value: bytes) -> None:
    _call(
        "bpf_map_update_elem",
        descriptor,
        ctypes.byref(ctypes.c_uint32(key)),
        value,
        ctypes.c_uint64(0),
    )


def get(descriptor: int, key: int, size: int) -> bytes:
    value = ctypes.create_string_buffer(size)
    _call("bpf_map_lookup_elem", descriptor, ctypes.byref(ctypes.c_uint32(key)), value)
    return value.raw


class KernelTypes:
    """The running kernel's BTF, which tells what it has."""

    def __init__(self) -> None:
        if not os.path.exists("/sys/kernel/btf/vmlinux"):
            raise Unavailable("this kernel has no BTF")
        self._btf = _call("btf__load_vmlinux_btf")

    def _find(self, name: str, kind: int) -> int:
        return max(int(_library().btf__find_by_name_kind(self._btf, name.encode(), kind)), 0)

    def _words(self, number: int) -> Any:
        """A type's name, its kind and count, what it refers to, and then its members."""
        return ctypes.cast(
            _call("btf__type_by_id", self._btf, number), ctypes.POINTER(ctypes.c_uint32)
        )

    def tracepoint_arguments(self, name: str) -> int:
        """0 if there is no such tracepoint."""
        if not (number := self._find(f"btf_trace_{name}", _TYPEDEF)):
            return 0
        prototype = self._words(self._words(self._words(number)[2])[2])
        return int(prototype[1] & 0xFFFF) - 1

    def per_cpu_offset(self, name: str) -> int | None:
        variable, section = self._find(name, _VARIABLE), self._find(".data..percpu", _SECTION)
        words = self._words(section)
        members = range(3, 3 + 3 * (words[1] & 0xFFFF), 3) if variable and section else ()
        return next((int(words[at + 1]) for at in members if words[at] == variable), None)

    def close(self) -> None:
        _library().btf__free(self._btf)


class Object:
    """Nothing is pinned, so all of it goes with this process, however that ends."""

    def __init__(self, code: bytes) -> None:
        self._code = code  # which libbpf reads until it has loaded
        self._object = _call("bpf_object__open_mem", code, ctypes.c_size_t(len(code)), None)
        self._programs = dict(self._list_programs())
        self._links: list[ctypes.c_void_p] = []

    def _list_programs(self) -> Iterator[tuple[str, ctypes.c_void_p]]:
        program = None
        while address := _library().bpf_object__next_program(self._object, program):
            program = ctypes.c_void_p(address)
            yield _library().bpf_program__section_name(program).decode(), program

    @property
    def sections(self) -> list[str]:
        return list(self._programs)

    def leave_out(self, section: str) -> None:
        _call("bpf_program__set_autoload", self._programs.pop(section), False)

    def _map(self, name: str) -> Any:
        return _call("bpf_object__find_map_by_name", self._object, name.encode())

    def resize(self, name: str, count: int) -> None:
        _call("bpf_map__set_max_entries", self._map(name), count)

    def load(self, constants: bytes) -> None:
        _call(
            "bpf_map__set_initial_value",
            self._map(".rodata"),
            constants,
            ctypes.c_size_t(len(constants)),
        )
        _call("bpf_object__load", self._object)

    def descriptor(self, name: str) -> int:
        return int(_call("bpf_map__fd", self._map(name)))

    def attach(self, section: str) -> int:
        """Returns the link's descriptor."""
        self._links.append(_call("bpf_program__attach", self._programs[section]))
        return int(_call("bpf_link__fd", self._links[-1]))

    def close(self) -> None:
        for link in self._links:
            _library().bpf_link__destroy(link)
        _library().bpf_object__close(self._object)


def iterate(link: int) -> bytes:
    """All that an iterator program writes."""
    with open(_call("bpf_iter_create", link), "rb") as file:
        return file.read()
