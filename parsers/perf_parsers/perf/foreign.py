"""Names the files that people mistake for a recording, and says what to do instead."""

import re
from collections.abc import Sequence

_SCRIPT_LINE = rb"(?m)^.{0,32}\s\d+(/\d+)?\s+(\[\d+\]\s+)?\d+\.\d{6,9}:\s"
# A task is name-pid there, and flags may follow the CPU.
_FTRACE_LINE = rb"(?m)^.{0,32}-\d+\s+(\(.{0,9}\)\s+)?\[\d+\]\s+(\S{4,6}\s+)?\d+\.\d+:\s"
_PACK = rb'\{\s*"format":\s*"perf-tui symbols"'
_WANTED = "open the perf.data that it was made from"
# Any record's header has a NUL, in the upper half of its type.
_TEXT = rb"[^\x00-\x06\x0e-\x1a\x7f]{8,}"
_QUOTED_BYTES = 32
STRAY_TEXT_CAUSE = (
    "A program's output gets into a recording by `perf record PROGRAM > perf.data`, or by `2>&1` "
    "after `-o -`; record with `perf record -o perf.data PROGRAM`"
)


def quoted_text(data: bytes) -> str:
    """The text that these bytes begin with; empty if they begin with none."""
    found = re.match(_TEXT, data[:_QUOTED_BYTES])
    return f'"{" ".join(found[0].decode(errors="replace").split())}"' if found else ""


def name_foreign_archive(names: Sequence[str], start: bytes) -> str:
    """`start` is that of its last file."""
    if any(".build-id/" in name or "/elf" in name[-4:] for name in names):
        return (
            "it is what `perf archive` makes of a recording's binaries; unpack it with "
            "`tar xf FILE -C ~/.debug`, then open the perf.data itself"
        )
    if len(names) == 1:
        what = "it is a pack" if names[0].endswith(".symbols") else name_foreign_file(start)
        return f"the archive has no perf.data recording, only {names[0]}: {what}"
    return f"it is an archive with no perf.data recording among its {len(names)} files"


def name_foreign_file(start: bytes) -> str:
    if start.startswith(b"PERFFILE"):
        return "it is in perf's first format, from before Linux 3.4; record it with a newer perf"
    if start.startswith(b"\x17\x08\x44tracing"):
        return (
            "it is a trace-cmd file, not a perf.data; read it with `trace-cmd report`, "
            "or record again with `perf-tui record`"
        )
    if start.startswith(b"PK\7\x08"):
        return "it is a part of a split zip; join the parts with `zip -s 0 FILE.zip -O whole.zip`"
    if re.match(_PACK, start):
        return (
            "it is a pack, which has only a recording's function names; open the recording itself"
        )
    if start.startswith(b"version https://git-lfs."):
        return "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
    if start.startswith(b"# tracer:") or re.search(_FTRACE_LINE, start):
        return (
            "it is text from ftrace or `trace-cmd report`, not a perf.data; "
            "record again with `perf-tui record`"
        )
    if start.startswith(b"\x7fELF"):
        return "it is a program, not a recording; record it with `perf-tui record -- PROGRAM`"
    if re.search(_SCRIPT_LINE, start) or start.startswith(b"# ========"):
        return f"it is text from `perf script`, not a recording; {_WANTED}"
    if start.startswith((b"# To display the perf.data", b"# Total Lost Samples")):
        return f"it is text from `perf report`, not a recording; {_WANTED}"
    if text := quoted_text(start.ljust(_QUOTED_BYTES)):
        return f"it is not a perf.data recording: it begins with text ({text}). {STRAY_TEXT_CAUSE}"
    return "it is not a perf.data recording (it does not start with PERFILE2)"
