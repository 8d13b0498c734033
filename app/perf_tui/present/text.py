"""Keeps recorded text harmless, and fits it into columns."""

import re
from collections.abc import Iterator
from functools import lru_cache

# Brackets count one by one, but not those that are part of an operator's name or of an arrow.
_SYMBOL_PIECES = r"\boperator(?:\(\)|<=>|<<?=?|>>?=?|->\*?)|->|."
_RUST_IMPL = r"^<(?:&(?:mut )?|dyn )?([\w:]+)"
_RETURN_TYPE = r"^(?:[\w:*&]+(?<!operator) )+(?=[^ ]*::)"
_MOST_SCOPES = 16
_QUALIFIERS = r"(?: const| volatile| &&?)+(?=::|\s*$)"


def safe(text: str) -> str:
    """Shows whatever a terminal would act on, or would not show, as an escape."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shown_name(comm: str) -> str:
    return safe(comm) if comm.strip() else f'"{safe(comm)}"'


def is_plain(text: str) -> bool:
    """Whether it is sure, without a look at Unicode's tables, that each letter takes one cell."""
    return text.replace("µ", "u").isascii()


def width(text: str) -> int:
    if text.isascii() or is_plain(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, cells: int) -> str:
    if width(text) <= cells:
        return text
    text = text[: max(cells - 1, 0)]
    while width(text) >= cells > 0:
        text = text[:-1]
    return text + "…" * (cells > 0)


def fit(text: str, cells: int, right: bool = False) -> str:
    text = cut(text, cells)
    padding = " " * (cells - width(text))
    return padding + text if right else text + padding


def _without(name: str, opening: str, closing: str) -> str:
    """Drops whatever these brackets enclose."""
    kept, depth = [], 0
    for piece in re.findall(_SYMBOL_PIECES, name):
        if piece == opening:
            depth += 1
        elif piece == closing and depth:
            depth -= 1
        elif not depth:
            kept.append(piece)
    return "".join(kept)


def _shorter_names(name: str) -> Iterator[str]:
    yield name
    name = name.replace("(anonymous namespace)::", "")
    yield (name := re.sub(_QUALIFIERS, "", _without(name, "(", ")")).strip() or name)
    owner = re.match(_RUST_IMPL, name)  # in <Type as Trait>::method, the type tells most
    bare = (owner[1] if owner else "") + _without(name, "<", ">")
    bare = re.sub(r"(?:::)+", "::", bare).strip(": ") or name
    yield bare
    if "::" in bare:
        yield (bare := re.sub(_RETURN_TYPE, "", bare))
    scopes = bare.split("::")
    for first in range(max(len(scopes) - _MOST_SCOPES, 1), len(scopes)):
        yield "…" + "::".join(scopes[first:])


@lru_cache(maxsize=4096)
def short_symbol(name: str, cells: int) -> str:
    """A C++ or Rust name loses its arguments, its templates, its return type, its outer scopes."""
    for shorter in _shorter_names(safe(name)):
        if width(shorter) <= cells:
            break
    return cut(shorter, cells)


def listed(names: list[str], most: int = 3) -> str:
    """As in "a, b and 4 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("h") else "s")
