"""C++ and Rust names, as their authors wrote them."""

import re
import string
from bisect import bisect_left

from perf_parsers.quick_start import regex

_LONGEST = 4096  # the demangler recurses, and a far longer name can overflow the C stack
_MOST_GROWTH = 1 << 26
_BACK_REFERENCES = {
    "_Z": regex(r"S[0-9A-Z]{0,2}_|T\d{0,2}_"),
    "_R": regex(r"B([0-9a-zA-Z]{0,2})_"),
}
_BASE_62 = string.digits + string.ascii_lowercase + string.ascii_uppercase
_LINKER_SUFFIX = regex(r"\.llvm\.\d+$")  # tells apart nothing that a reader cares for
_RUST_HASH = regex(r"::h[0-9a-f]{16}(?= \(|$)")
_RUST_ESCAPE = regex(r"(?:(?<=::)_|^_)?\$(\w{1,7})\$")
_RUST_LETTERS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))


def demangle(name: str) -> str:
    if name.startswith("__dl__Z"):  # Android's linker puts a prefix on all of its own symbols
        name = name.removeprefix("__dl_")
    if not name.startswith(("_Z", "_R")) or len(name) > _LONGEST:
        return name
    if _growth(name) > _MOST_GROWTH:
        return name
    import pycxxfilt

    mangled, at, suffix = name.partition("@")
    try:
        plain = pycxxfilt.demangle(_LINKER_SUFFIX.sub("", mangled)) or mangled
    except ValueError:
        return name
    if _RUST_HASH.search(plain):
        plain = _RUST_ESCAPE.sub(_unescape, _RUST_HASH.sub("", plain).replace("..", "::"))
    return plain + at + suffix


def _growth(name: str) -> int:
    """At most how much its back references add. Nested, 300 letters can stand for gigabytes.

    A reference stands for no more than what came before its first use.
    """
    places: list[int] = []
    growths = [0]
    sizes: dict[str, int] = {}
    for reference in _BACK_REFERENCES[name[:2]].finditer(name):
        size = reference.start() + growths[-1]
        if name.startswith("_R"):  # Rust also says where the part starts
            start = 0
            for digit in reference[1]:
                start = start * 62 + _BASE_62.index(digit)
            start += len("_R") + bool(reference[1])
            size = max(size - start - growths[bisect_left(places, start)], 0)
        places.append(reference.start())
        growths.append(growths[-1] + sizes.setdefault(reference[0], size))
    return growths[-1]


def _unescape(escape: re.Match[str]) -> str:
    if re.fullmatch(r"u[0-9a-f]{2}", escape[1]):
        return chr(int(escape[1][1:], 16))
    return _RUST_LETTERS.get(escape[1], escape[0])
