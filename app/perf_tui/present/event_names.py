"""Events' names in few cells, none without the part that tells it from its twin."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from perf_tui.present.text import cut, safe, width

_WORD = re.compile(r"[^_:/]*[_:/]+|[^_:/]+")  # with the marks that end it
# A tracepoint's system, and any event's options and modifiers.
_NOT_THE_NAME = re.compile(r"^[^:/]*:(?![ukhpPGHSDIWeb]+$)|/.*|:[ukhpPGHSDIWeb]+$")


def distinct_names(names: Sequence[str], cells: int) -> dict[str, str]:
    bare = {name: _NOT_THE_NAME.sub("", name) or name for name in names}
    counts = Counter(bare.values())
    words = {n: _WORD.findall(safe(own if counts[own] == 1 else n)) for n, own in bare.items()}
    following = defaultdict(set)  # by the words before
    for own in words.values():
        for place, word in enumerate(own):
            following[tuple(own[:place])].add(word)
    return {
        name: _shortened(own, [following[tuple(own[:n])] for n in range(len(own))], cells)
        for name, own in words.items()
    }


def _shortened(words: list[str], choices: list[set[str]], cells: int) -> str:
    """First the words go that have no other in their place, and then the ends of the rest."""
    shown = list(words)

    def text() -> str:
        return re.sub("[_:/]*…[…_:/]*", "…", "".join(shown))

    for place in sorted(range(len(words)), key=lambda place: len(choices[place]) > 1):
        if width(text()) <= cells:
            break
        word = words[place]
        shared = max((len(commonprefix([word, n])) for n in choices[place] - {word}), default=-1)
        shown[place] = min(word, f"{word[: shared + 1]}…", key=len)
    return cut(text(), cells)
