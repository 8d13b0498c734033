"""What the user has asked to record."""

import json
import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

# Each piece begins with every process's names and maps, which must leave room for events.
LEAST_ROTATED_BYTES = 16 << 20
ROTATED_PIECES = 4
_DEFAULT_ROTATED_BYTES = 256 << 20
# Clock samples a second, by the most CPUs that each is for. One thread unwinds them all.
_CLOCK_RATES = {8: 199, 16: 99, 64: 49}
_LEAST_CLOCK_RATE = 19
_SHARED_OPTIONS = re.compile(
    r"(?:-m|--mmap-pages)[= ]?(?P<size>\d{1,9})(?P<unit>[BKMG]?)"
    r"|(?:-z|--compression-level=?)(?P<level>\d{0,2})|-g"
)
_BITS_OF_UNIT = {"": 12, "B": 0, "K": 10, "M": 20, "G": 30}  # with none, it counts pages


class SharedOptions(NamedTuple):
    """Those of perf's options that either recorder follows."""

    buffer_bytes: int = 0  # for each CPU
    compression: int = 0  # zstd's level
    rest: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    output: Path
    pids: tuple[int, ...] = ()
    command: tuple[str, ...] = ()
    light: bool = False
    max_size: int | None = None
    rotate: bool = False
    flight: bool = False
    extra: tuple[str, ...] = ()  # perf's options
    families: tuple[str, ...] = ()
    runtime_names: bool = False
    clock_rate: str = ""  # a term of the event, as in freq=99
    is_watched: bool = False  # so each event should reach the file soon
    recorder: str = ""  # bpf or perf, if the user has chosen
    typed: tuple[str, ...] = ()  # our own command line, without the recorded command

    @property
    def clock_term(self) -> str:
        """On the clock alone: perf's own -F and -c would thin out the tracepoints too."""
        cpus = os.cpu_count() or 1
        fitting = (rate for most, rate in _CLOCK_RATES.items() if cpus <= most)
        return self.clock_rate or f"freq={next(fitting, _LEAST_CLOCK_RATE)}"

    @property
    def piece_bytes(self) -> int:
        return (self.max_size or _DEFAULT_ROTATED_BYTES) // (ROTATED_PIECES + 1)

    @property
    def options(self) -> SharedOptions:
        found, words = SharedOptions(), list(self.extra)
        while words:
            word = words.pop(0)
            has_value = word in ("-m", "--mmap-pages") and bool(words)
            match = _SHARED_OPTIONS.fullmatch(f"{word} {words[0]}" if has_value else word)
            if not match:
                found = found._replace(rest=(*found.rest, word))
            elif match["size"]:
                found = found._replace(
                    buffer_bytes=int(match["size"]) << _BITS_OF_UNIT[match["unit"]]
                )
                del words[:has_value]
            elif match["level"] is not None:
                found = found._replace(compression=int(match["level"] or 1))
        return found

    def to_words(self) -> list[str]:
        """For a command line, on which no one word may be long."""
        return [json.dumps(asdict(replace(self, command=())), default=str), *self.command]

    @classmethod
    def from_words(cls, words: list[str]) -> Self:
        values = json.loads(words[0]) | {"command": words[1:]}
        values |= {name: tuple(each) for name, each in values.items() if isinstance(each, list)}
        return cls(**values | {"output": Path(values["output"])})
