"""C++ and Rust names, as their authors wrote them."""

import re

_LONGEST = 4096  # the demangler recurses, and a far longer name can overflow the C stack
_LINKER_SUFFIX = re.compile(r"\.llvm\.\d+$")  # tells apart nothing that a reader cares for
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}(?= \(|$)")
_RUST_ESCAPE = re.compile(r"(?:(?<=::)_|^_)?\$(\w{1,7})\$")
_RUST_LETTERS = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))


def demangle(name: str) -> str:
    if not name.startswith(("_Z", "_R")) or len(name) > _LONGEST:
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


def _unescape(escape: re.Match[str]) -> str:
    if re.fullmatch(r"u[0-9a-f]{2}", escape[1]):
        return chr(int(escape[1][1:], 16))
    return _RUST_LETTERS.get(escape[1], escape[0])
