"""Compiles recorder.c for both machines. With --check, compares the objects that are there.

It needs the compiler of the `bpf` extra, which is pinned so that the result is the same anywhere.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

_FOLDER = Path(__file__).parent
_MACHINES = {"x86_64": [], "aarch64": ["-DARM64"]}
_COMPILE = [
    *(sys.executable, "-m", "ziglang", "cc", "-target", "bpfel-freestanding", "-mcpu=v3"),
    *("-O2", "-g", "-Wall", "-Werror", "-fno-sanitize=all", "-fdebug-compilation-dir=."),
    *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables"),
]


def compiled(flags: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "recorder.o")
        command = [*_COMPILE, *flags, "-c", "recorder.c", "-o", str(output)]
        subprocess.run(command, cwd=_FOLDER, check=True)
        return output.read_bytes()


def main(only_checks: bool) -> None:
    for machine, flags in _MACHINES.items():
        path, code = _FOLDER / f"{machine}.o", compiled(flags)
        if not only_checks:
            path.write_bytes(code)
        elif code != path.read_bytes():
            sys.exit(f"{path} is not what its source compiles to. Run: python {__file__}")


if __name__ == "__main__":
    main("--check" in sys.argv)
