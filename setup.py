"""Compiles each module that has a .pxd. Where that cannot be done, they all run as they are."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Errors
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

ROOTS = ("parsers", "app")
SHARED = "perf_parsers.native._cython"  # Cython's own helpers, built once for all
DIRECTIVES = {
    "boundscheck": True,
    "wraparound": False,  # a negative index is an error too
    "initializedcheck": False,  # a column that is not set has length 0, so bounds cover it
    "annotation_typing": False,  # annotations are for mypy; C types are in the .pxd
    "infer_types": True,
    "show_performance_hints": False,
}
Errors.LEVEL = 2  # it warns of every `inline` in a .pxd, which is our only place for one


def extensions() -> list[Extension]:
    sources = {
        ".".join(path.with_suffix("").parts[1:]): path.with_suffix(".py")
        for root in ROOTS
        for path in sorted(Path(root).rglob("*.pxd"))
        if "cdef class" in path.read_text() or "cpdef" in path.read_text()  # else only constants
    }
    sources[SHARED] = Path("build/cython/_cython.c")
    sources[SHARED].parent.mkdir(parents=True, exist_ok=True)
    flags = [
        "-fwrapv",
        "-Wno-array-bounds",
        "-DCYTHON_INLINE=inline __attribute__((always_inline))",
        *([] if "-fsanitize" in os.environ.get("CFLAGS", "") else ["-g0"]),
    ]
    return cythonize(
        [Extension(name, [str(path)], extra_compile_args=flags) for name, path in sources.items()],
        include_path=list(ROOTS),
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=os.cpu_count(),
        quiet=True,
    )


class AllOrNothing(build_ext):
    """Compiled modules call one another in C, so they cannot be mixed with uncompiled ones."""

    def run(self) -> None:
        self.parallel = os.cpu_count()
        in_place = self.inplace
        try:
            super().run()
        except (BaseError, CCompilerError, OSError) as error:
            self.warn(f"perf-tui will run uncompiled, and slowly: {error}")
            for self.inplace in {False, in_place}:
                for extension in self.extensions:
                    Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []


if __name__ == "__main__":
    # The .pxd files take a long to have 64 bits.
    setup(
        ext_modules=extensions() if sys.maxsize >> 32 else [], cmdclass={"build_ext": AllOrNothing}
    )
