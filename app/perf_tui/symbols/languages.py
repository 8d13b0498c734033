"""Tells the user's own functions from those of the runtime under them, and shortens their names."""

import re
from enum import StrEnum
from pathlib import PurePosixPath

from perf_parsers.quick_start import regex
from perf_tui.symbols.binary import Binary
from perf_tui.symbols.jit_code import JitCode
from perf_tui.symbols.runtimes import CPYTHON, NODE, runtime_of


class Layer(StrEnum):
    NATIVE = "compiled ahead of time, and of no runtime that we know"
    LANGUAGE = "the user's, in the runtime's language"
    RUNTIME = "the runtime itself, or its standard library"
    INTERPRETER = "carries out the next function of the language on the stack"


_JAVASCRIPT = regex(
    r"(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):[*~^+]?'?"
    r"(?P<name>.*?) (?P<path>(?:/|[\w-]+:|\[).*?|\S*?):(?P<line>\d+)(?::\d+)?"
)
_PYTHON = regex(r"py::(?P<name>[^:]*):(?P<path>.*)")
_STANDARD_PATH = regex(r"^node:|^<frozen |/lib(64)?/python3[\d.t]*/(?!(site|dist)-packages/)")
_METHOD = regex(r"(?:^| )(?:\[[\w.]+\] )?([\w.$/`+<>]+)(?:\.|::)[\w$<>.|]+\(")  # Java, .NET
_DOTNET_EXTRAS = regex(r"^.*? \[[\w.]+\] (\S+::.*\))(?:\[\w+\])?$")  # result, assembly, tier
_STANDARD_CLASS = regex(r"(java|javax|jdk|sun|com\.sun|System)\.")
_V8_BUILTIN = regex(r"Builtins_|Builtin:|BytecodeHandler:")
# These stand for a function that has no frame of its own, which need not be the next one.
_STUB = regex(r"Interpreter|^(Stub|Handler):|^StubRoutines|[ _]stub\b|_blob$|Blob$|^stub<")
_GO_RUNTIME = regex(r"(runtime|sync|syscall)[./]|internal/|time\.Sleep$|\w+$")
_REGULAR_EXPRESSION = regex(r"RegExp(:(?!:)|\.[<>] )")
_ANY_FOLDER = regex(r"(?<![^ :(='])(?:file://)?/[^/ ].*/")
_ALIKE_FILES = ("index", "__init__", "__main__")


def is_generated(binary: Binary) -> bool:
    return isinstance(binary, JitCode) or binary.name.startswith("jitted-")  # `perf inject --jit`


def language_of(binary: Binary) -> str:
    """Of generated code, if we know its runtime."""
    return binary.runtime.language if isinstance(binary, JitCode) and binary.runtime else ""


def in_language(binary: Binary, name: str) -> tuple[str, Layer]:
    """The name to show. A function has the same one in each of a JIT's compilations."""
    if binary.is_go:
        return name, Layer.RUNTIME if _GO_RUNTIME.match(name) else Layer.LANGUAGE
    if is_generated(binary):
        return _generated(name)
    if binary.is_kernel or (runtime := runtime_of([binary.path])) is None:
        return name, Layer.NATIVE
    is_builtin = runtime is NODE and _V8_BUILTIN.match(name) and not _STUB.search(name)
    return name, Layer.INTERPRETER if runtime is CPYTHON or is_builtin else Layer.RUNTIME


def _generated(name: str) -> tuple[str, Layer]:
    if found := _JAVASCRIPT.fullmatch(name) or _PYTHON.fullmatch(name):
        place = ":".join([_file_name(found["path"]), *found.groups()[2:]])
        layer = Layer.RUNTIME if _STANDARD_PATH.search(found["path"]) else Layer.LANGUAGE
        return f"{found['name'] or '<anonymous>'} ({place})", layer
    if found := _METHOD.search(name):
        name = _DOTNET_EXTRAS.sub(r"\1", name)
        return name, Layer.RUNTIME if _STANDARD_CLASS.match(found[1]) else Layer.LANGUAGE
    if _STUB.search(name):
        return name, Layer.RUNTIME
    return name, Layer.INTERPRETER if _V8_BUILTIN.match(name) else Layer.NATIVE


def with_folder(name: str, folder: str) -> str:
    """A script's function as if its file lay there. The standard library stays known as such."""
    if _REGULAR_EXPRESSION.match(name):  # V8 names one by its source
        return "RegExp"
    if not (found := _JAVASCRIPT.fullmatch(name) or _PYTHON.fullmatch(name)):
        return _ANY_FOLDER.sub(f"{folder}/", name)
    path = found["path"]
    if standard := _STANDARD_PATH.search(path):
        path = folder * bool(standard.start()) + path[standard.start() :]
    elif (parts := re.split(r"[/\\]", re.split("[?#]", path)[0])) != [path]:
        path = f"{folder}/{parts[-1]}"
    return name[: found.start("path")] + path + name[found.end("path") :]


def _file_name(path: str) -> str:
    file = PurePosixPath(path)
    if path.startswith("node:"):
        return path
    return "/".join(file.parts[-2:]) if file.stem in _ALIKE_FILES else file.name
