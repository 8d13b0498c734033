"""Compiles each module that has a .pxd. Where that cannot be done, they all run as they are."""

import ast
import os
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Errors
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

RELEASE = "0.3.0"
ROOTS = ("parsers", "app")
BUILD = Path("build/cython")
SHARED = "perf_parsers.native._cython"  # Cython's own helpers, built once for all
DIRECTIVES = {
    "boundscheck": True,
    "wraparound": False,  # a negative index is an error too
    "initializedcheck": False,  # a column that is not set has length 0, so bounds cover it
    "annotation_typing": False,  # annotations are for mypy; C types are in the .pxd
    "infer_types": True,
    "show_performance_hints": False,
}
FLAGS = [
    "-fwrapv",
    "-Wno-array-bounds",
    "-fno-tree-slp-vectorize",  # it would assemble a row in registers, at twice the cost
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    *([] if "-fsanitize" in os.environ.get("CFLAGS", "") else ["-g0"]),
]
Errors.LEVEL = 2  # it warns of every `inline` in a .pxd, which is our only place for one


def with_constants_inlined(name: str, source: bytes) -> bytes:
    """Cython would look up `Kind.SWITCH` or `MAX_TID` at each use, and need the lock for that."""
    names, lines = vars(import_module(name)), source.splitlines(keepends=True)
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    uses = {}
    for node in (node for each in functions for line in each.body for node in ast.walk(line)):
        match node:
            case ast.Name(word) if word.isupper():
                value = names.get(word)
            case ast.Attribute(ast.Name(owner), word) if word.isupper():
                value = getattr(names.get(owner), word, None)
            case _:
                continue
        if type(value) is int:
            uses[node.lineno - 1, node.col_offset, node.end_col_offset] = value
    for (line, start, end), value in sorted(uses.items(), reverse=True):
        literal = f"cython.cast(cython.{'ulong' if value >> 63 > 0 else 'long'}, {value})"
        lines[line] = lines[line][:start] + literal.encode() + lines[line][end:]
    return b"import cython; " + b"".join(lines)  # every line keeps its number


def staged(path: Path, content: bytes) -> str:
    """What has not changed is not compiled again."""
    copy = BUILD / path
    if not copy.exists() or copy.read_bytes() != content:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
    return str(copy)


def extensions() -> list[Extension]:
    for root in map(Path.cwd().joinpath, ROOTS):
        sys.path.insert(0, str(root))
        for folder in map(str, root.glob("**/")):  # an earlier build's modules may lie there
            sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, [".py"]))
    sources = {SHARED: str(BUILD / "_cython.c")}
    for types in sorted(path for root in ROOTS for path in Path(root).rglob("*.pxd")):
        name, path = ".".join(types.with_suffix("").parts[1:]), types.with_suffix(".py")
        staged(types, types.read_bytes())
        sources[name] = staged(path, with_constants_inlined(name, path.read_bytes()))
    return cythonize(
        [Extension(name, [path], extra_compile_args=FLAGS) for name, path in sources.items()],
        include_path=list(ROOTS),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=os.cpu_count(),
        quiet=True,
    )


def version() -> str:
    """Any commit of main may be what someone has installed, so it has a version of its own."""
    if not (Path(".git").exists() and shutil.which("git")):
        return RELEASE

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], capture_output=True, text=True).stdout.strip()

    commit = git("rev-parse", "--short", "HEAD")
    if not commit or f"v{RELEASE}" in git("tag", "--points-at", "HEAD").split():
        return RELEASE
    return f"{RELEASE}+{git('rev-list', '--count', 'HEAD')}.g{commit}"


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
        version=version(),
        ext_modules=extensions() if sys.maxsize >> 32 else [],
        cmdclass={"build_ext": AllOrNothing},
    )
