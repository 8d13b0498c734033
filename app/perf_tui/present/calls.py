"""System calls' own events as strace would show them, as far as their payloads tell."""

import errno
import struct

from perf_parsers.native import ALL_BITS
from perf_tui.families import syscall

# The kernel's own, which a tracer sees and a program does not.
_RESTARTS = {
    **{512: "ERESTARTSYS", 513: "ERESTARTNOINTR", 514: "ERESTARTNOHAND"},
    516: "ERESTART_RESTARTBLOCK",
}
_MOST_ARGUMENTS = 6
_LEAST_ADDRESS = 1 << 32


def error_name(result: int) -> str:
    """Empty for what is no error."""
    if not -syscall.MOST_ERRNO <= result < 0:
        return ""
    return _RESTARTS.get(-result) or errno.errorcode.get(-result) or f"error {-result}"


def call_text(arch: str, order: str, number: int, digits: str) -> str:
    """As in "read(fd=3, buf=0x7ffc1c0, count=832)". `digits` are the arguments' bytes."""
    raw, call = bytes.fromhex(digits), syscall.calls_of(arch).get(number)
    code = {4: "I", 8: "Q"}.get(len(raw) // _MOST_ARGUMENTS)
    values = struct.unpack_from(f"{order}{_MOST_ARGUMENTS}{code}", raw) if code else ()
    if call is None or call.arguments is None:
        return f"{syscall.name_of(arch, number)}({', '.join(map(hex, values))})"
    return f"{call.name}({', '.join(map(_argument, call.arguments, values))})"


def _argument(declared: str, value: int) -> str:
    match declared[0]:
        case "*":
            return f"{declared[1:]}={value:#x}" if value else f"{declared[1:]}=0"
        case "%":
            return f"{declared[1:]}=0{value & 0xFFFF:o}"
        case "=":
            return f"{declared[1:]}={value - (value >> 63 << 64)}"
    return f"{declared}={(value & 0xFFFFFFFF) - (value & 1 << 31) * 2}"


def result_text(result: int) -> str:
    shown = f"{result & ALL_BITS:#x}" if abs(result) >= _LEAST_ADDRESS else str(result)
    return f"= {shown} {error_name(result)}".rstrip()
