"""What an anonymized cut has in place of names and paths."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from string import ascii_lowercase

from perf_parsers.model.events import Mmap
from perf_parsers.model.info import TraceInfo
from perf_tui.symbols.address_maps import is_anonymous
from perf_tui.symbols.catalogue import program_key
from perf_tui.symbols.languages import with_folder
from perf_tui.symbols.sightings import MEMORY_CGROUP, Sighting

HOST = "anonymous"
_FOLDER = "/anonymized"
_IDLE_TASK = re.compile(r"swapper(/\d+)?")
# A block request's kind.
_TELLING_FIELDS = ("rwbs",)


class Disguise:
    """One name has one stand-in throughout. It has no digits, which would make a pool of all."""

    def __init__(self, kept_names: Collection[str], recording: TraceInfo) -> None:
        self._kept_names, self._recording = kept_names, recording
        self._keys: dict[str, str] = {}
        self._stand_ins: dict[str, dict[str, str]] = {}
        self._paths: dict[str, str] = {}

    def _stand_in(self, kind: str, name: str) -> str:
        known = self._stand_ins.setdefault(kind, {})
        return known.setdefault(name, f"{kind}-{_letters(len(known))}")

    def text(self, field: str, value: str) -> str:
        """A thread's name, or any other text of a tracepoint."""
        if not value or field in _TELLING_FIELDS:
            return value
        if "comm" not in field:
            return self._stand_in("text", value)
        is_kept = value in self._kept_names or _IDLE_TASK.fullmatch(value)
        return value if is_kept else self._stand_in("other", value)

    def cgroup(self, path: str) -> str:
        return "/".join(part and self._stand_in("cgroup", part) for part in path.split("/"))

    def mapping(self, mapping: Mmap) -> Mmap:
        """A binary keeps its file's name, which tells libc and runtimes from the program.

        A program loses its build id. By that perf would find a debug file without its binary, and
        then name the wrong functions.
        """
        if is_anonymous(mapping):
            return mapping._replace(path="//anon", inode=0, build_id=b"")
        if "/" not in mapping.path:
            return mapping
        if mapping.pid < 0:
            return mapping._replace(path=self._path(mapping.path, mapping.path))
        key = program_key(mapping, self._recording)
        hidden = mapping._replace(path=self._path(key, mapping.path), inode=0, build_id=b"")
        self._keys[key] = program_key(hidden, self._recording._replace(build_ids={}))
        return hidden

    def _path(self, key: str, path: str) -> str:
        if key not in self._paths:
            name = PurePosixPath(path).name
            namesakes = sum(each.endswith(f"/{name}") for each in self._paths.values())
            self._paths[key] = _FOLDER + f"/{namesakes}" * bool(namesakes) + f"/{name}"
        return self._paths[key]

    def key(self, key: str) -> str:
        """Of a binary in the pack. A module's is its path and its address."""
        path, space, rest = key.rpartition(" ")
        return self._keys.get(key) or self._paths.get(path, path) + space + rest

    def symbol(self, name: str) -> str:
        return with_folder(name, _FOLDER)

    def sighting(self, seen: Sighting) -> Sighting:
        if seen.descriptor == MEMORY_CGROUP:
            return seen._replace(text=self.cgroup(seen.text))
        if seen.text.startswith("/"):
            return seen._replace(text=f"{_FOLDER}/{self._stand_in('file', seen.text)}")
        return seen._replace(text=self._stand_in("socket", seen.text))


def _letters(number: int) -> str:
    """a to z, then aa."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + ascii_lowercase[number % 26]
