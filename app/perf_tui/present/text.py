"""Keeps recorded text harmless, and fits it into columns."""

import re
from functools import lru_cache

_NESTED = (re.compile(r"<[^<>]*>"), re.compile(r"\([^()]*\)"))
_KEPT_BRACKETS = re.compile(r"operator(\(\)|<<?=?|>>?=?|->)|\(anonymous namespace\)::")


def safe(text: str) -> str:
    """Shows whatever a terminal would act on, or would not show, as an escape."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shown_name(comm: str) -> str:
    return safe(comm) if comm.strip() else f'"{safe(comm)}"'


def width(text: str) -> int:
    if text.isascii():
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


@lru_cache(maxsize=4096)
def short_symbol(name: str, cells: int) -> str:
    """A C++ or Rust name loses its arguments, then its templates, then its outer scopes."""
    name = safe(name)
    if width(name) <= cells or "::" not in name and "<" not in name:
        return cut(name, cells)
    kept = [found[0] for found in _KEPT_BRACKETS.finditer(name)]
    name = _KEPT_BRACKETS.sub("\0", name)
    name = re.sub(r"^<(.+?) as [^<>]+(<.*>)?>::", r"\1::", name)
    for brackets in reversed(_NESTED):
        count = 1
        while count and width(name) + sum(map(len, kept)) > cells:
            name, count = brackets.subn(lambda found: "\1" * found[0].count("\0"), name)
    for original in kept:
        place = min(place for mark in "\0\1" if (place := name.find(mark)) >= 0)
        is_shown = name[place] == "\0" and original.startswith("operator")
        name = name[:place] + original * is_shown + name[place + 1 :]
    scopes = name.removesuffix(" const").split("::")
    name = "::".join(scopes)
    while len(scopes) > 1 and width(name) > cells:
        del scopes[0]
        name = "…" + "::".join(scopes)
    return cut(name, cells)


def listed(names: list[str], most: int = 3) -> str:
    """As in "a, b and 4 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("h") else "s")
