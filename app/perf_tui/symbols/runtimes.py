"""The runtimes that make code as they go, and what makes each of them name it."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple


class Runtime(NamedTuple):
    name: str
    language: str
    files: str  # a pattern for its program and its libraries
    advice: str
    variable: str  # of the environment
    switches: str  # that go in it
    adds_to_variable: bool = False


JVM = Runtime(
    "a JVM",
    "Java",
    r"java|lib(jvm|java|jli|nio|net)\.so",
    "Run `jcmd PID Compiler.perfmap` before it ends, or start it with "
    "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit (17 or later); "
    "its callers need -XX:+PreserveFramePointer.",
    "JAVA_TOOL_OPTIONS",
    # Before 17 there is no map, and the JVM has to start all the same.
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
    "-XX:+PreserveFramePointer",
    adds_to_variable=True,
)
NODE = Runtime(
    "node",
    "JavaScript",
    r"node(js)?|libnode\.so.*",
    "Start it with --perf-basic-prof.",
    "NODE_OPTIONS",
    "--perf-basic-prof --interpreted-frames-native-stack",
    adds_to_variable=True,
)
DOTNET = Runtime(
    ".NET",
    ".NET",
    r"dotnet|lib(coreclr|clrjit)\.so",
    "Start it with DOTNET_PerfMapEnabled=1.",
    "DOTNET_PerfMapEnabled",
    "1",
)
CPYTHON = Runtime(
    "Python",
    "Python",
    r"python[\d.t]*|libpython3.*",
    "Start it with -X perf (3.12 or later).",
    "PYTHONPERFSUPPORT",
    "1",
)
RUNTIMES = (JVM, NODE, DOTNET, CPYTHON)


def runtime_of(paths: Iterable[str]) -> Runtime | None:
    """Of a process that has these files. Where Python hosts another, that one makes the code."""
    owners = set(map(_owner, paths))
    return next((each for each in RUNTIMES if each in owners), None)


@lru_cache(maxsize=4096)
def _owner(path: str) -> Runtime | None:
    name = os.path.basename(path.removesuffix(" (deleted)"))
    return next((each for each in RUNTIMES if re.fullmatch(each.files, name)), None)
