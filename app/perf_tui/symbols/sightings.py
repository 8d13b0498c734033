"""What /proc said of processes while they were recorded: no event tells these names."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

MEMORY_CGROUP = -1  # in place of a descriptor


class Sighting(NamedTuple):
    """It was so at every look from `first` to `last`, on the recording's clock."""

    pid: int
    descriptor: int
    first: int
    last: int
    text: str


class Sightings:
    """One thread may add to it while others read."""

    def __init__(self, known: Iterable[Sighting] = ()) -> None:
        self._by_place: dict[tuple[int, int], list[Sighting]] = {}
        self.count = 0
        self.files: dict[str, Path] = {}  # programs that no path leads to, held open by us
        for each in known:
            self._by_place.setdefault(each[:2], []).append(each)

    def __iter__(self) -> Iterator[Sighting]:
        return (each for own in list(self._by_place.values()) for each in own)

    def note(self, pid: int, descriptor: int, text: str, time: int, last_look: int) -> None:
        own = self._by_place.setdefault((pid, descriptor), [])
        if own and own[-1].text == text and own[-1].last >= last_look:
            own[-1] = own[-1]._replace(last=time)
        else:
            own.append(Sighting(pid, descriptor, time, time, text))
            self.count += 1

    def during(self, pid: int, descriptor: int, start: int, end: int) -> str | None:
        """A number is soon used again, so it has to have been seen then, or before and after."""
        own = self._by_place.get((pid, descriptor), ())
        texts = {each.text for each in own if each.first <= end and start <= each.last}
        return texts.pop() if len(texts) == 1 else None
