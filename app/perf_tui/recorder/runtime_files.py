"""The maps and logs that runtimes write because we have asked them to name their code."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from perf_tui.analysis.selection import Selection
from perf_tui.index.snapshot import Snapshot
from perf_tui.recorder.processes import settings_of
from perf_tui.recorder.runtime_names import asks_for_names
from perf_tui.symbols.address_maps import address_maps
from perf_tui.symbols.binary import read_text
from perf_tui.symbols.runtimes import RUNTIMES, Runtime, runtime_of

_TMP = Path("/tmp")  # whatever TMPDIR says
_MAP = re.compile(r"perf-(\d+)\.map")
_IN_TMP = re.compile(r"perf(?:info)?-(\d+)\.map|jit-(\d+)\.dump")  # .NET writes all three
_NODES_LOG = re.compile(r"isolate-\w+-(\d+)-v8\.log")  # in its working directory
# The lines of a log that --prof or --log asked for.
_PROFILE = re.compile(r"(?m)^(profiler|tick|code-creation),")
_LOOK_SECONDS = 0.02  # node takes longer than this to start
_FILE_CLOCK_TICK_NS = 20_000_000


class RuntimeFiles:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._since = time.time_ns() - _FILE_CLOCK_TICK_NS
        self._started: dict[int, bool] = {}  # by pid: whether its files are our doing
        self._folders = {Path()}

    def watch(self, pids: Callable[[], Sequence[int]], goes_on: Callable[[], bool]) -> None:
        """The processes of a command that was started with our variables."""
        while goes_on():
            for pid in pids():
                with suppress(OSError):  # it has ended
                    self._folders.add(Path(os.readlink(f"/proc/{pid}/cwd")))
                    if runtime := runtime_of([os.readlink(f"/proc/{pid}/exe")]):
                        is_ours = self._is_ours(runtime, settings_of(pid))
                        self._started[pid] = is_ours and self._started.get(pid, True)
            time.sleep(_LOOK_SECONDS)

    def learn_from(self, snapshot: Snapshot, workload: int) -> None:
        """The recording also has those that were too brief to be seen, and embedded runtimes."""
        family = set(
            snapshot.pids[Selection(trees=(workload,)).thread_mask(snapshot)[:-2]].tolist()
        )
        for pid, _ in self._new_in(_TMP, _MAP):
            if pid in family and (runtime := runtime_of(address_maps(snapshot).paths_of(pid))):
                self._started.setdefault(pid, self._is_ours(runtime))

    def _is_ours(self, runtime: Runtime, settings: Sequence[str] = ()) -> bool:
        """`settings` are a process's arguments and variables, which a script may have added to."""
        theirs = " ".join(settings)
        for each in RUNTIMES:
            ours = each.switches if each.adds_to_variable else f"{each.variable}={each.switches}"
            theirs = theirs.replace(ours, "", 1)
        users = f"{runtime.variable}={os.environ.get(runtime.variable, '')}"
        return not asks_for_names([*self._command, users, theirs])

    def maps(self) -> dict[int, str]:
        """Their texts, by pid."""
        found = self._new_in(_TMP, _MAP) if self._started else []
        return {pid: read_text(path) or "" for pid, path in found if self._started.get(pid)}

    def remove(self) -> None:
        """Once a pack has their names."""
        places = [(_TMP, _IN_TMP), *((folder, _NODES_LOG) for folder in list(self._folders))]
        for folder, pattern in places if self._started else ():
            for pid, path in self._new_in(folder, pattern):
                with suppress(OSError):
                    has_profile = pattern is _NODES_LOG and _PROFILE.search(read_text(path) or "")
                    if self._started.get(pid) and not has_profile:
                        path.unlink()

    def _new_in(self, folder: Path, pattern: re.Pattern[str]) -> list[tuple[int, Path]]:
        """The files that were written during the recording, each with the pid in its name."""
        found = []
        with suppress(OSError):
            for match in filter(None, map(pattern.fullmatch, os.listdir(folder))):
                with suppress(OSError):
                    if (path := folder / match[0]).lstat().st_mtime_ns >= self._since:
                        found.append((int(match[match.lastindex or 0]), path))
        return found
