"""Names the files that people mistake for a recording, and says what to do instead."""

import re

_SCRIPT_LINE = rb"(?m)^.{0,32}\s\d+(/\d+)?\s+(\[\d+\]\s+)?\d+\.\d{6,9}:\s"
_WANTED = "open the perf.data that it was made from"


def name_foreign_file(start: bytes) -> str:
    if start.startswith(b"PERFFILE"):
        return "it is in perf's first format, from before Linux 3.4; record it with a newer perf"
    if start.startswith(b"\x17\x08\x44tracing"):
        return (
            "it is a trace-cmd file, not a perf.data; read it with `trace-cmd report`, "
            "or record again with `perf-tui record`"
        )
    if start.startswith(b"BZh") or start[257:262] == b"ustar":
        return (
            "it is an archive, such as `perf archive` makes of a recording's binaries; unpack it "
            "with `tar xf FILE -C ~/.debug`, then open the perf.data itself"
        )
    if start.startswith(b"\x7fELF"):
        return "it is a program, not a recording; record it with `perf-tui record -- PROGRAM`"
    if re.search(_SCRIPT_LINE, start) or start.startswith(b"# ========"):
        return f"it is text from `perf script`, not a recording; {_WANTED}"
    if start.startswith((b"# To display the perf.data", b"# Total Lost Samples")):
        return f"it is text from `perf report`, not a recording; {_WANTED}"
    return "it is not a perf.data recording (it does not start with PERFILE2)"
