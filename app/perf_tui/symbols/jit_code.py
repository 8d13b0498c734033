"""Anonymous memory, named by the perf map or the jitdump that its process writes."""

import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from perf_parsers.columns import Column
from perf_parsers.elf.jitdump import CodeHistory, CodeLoad, JitDump
from perf_parsers.elf.rules import Rule
from perf_parsers.elf.symbol_text import parse_jit_map
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_TIME
from perf_parsers.model.info import TraceInfo
from perf_tui.symbols.binary import (
    Binary,
    Symbol,
    SymbolOptions,
    is_this_machine,
    open_regular,
    read_text,
    under,
)
from perf_tui.symbols.runtimes import Runtime

_ANY_RUNTIME = (
    "Have the runtime write one, as with "
    "`node --perf-basic-prof`, `python -X perf` or Java's -XX:+DumpPerfMapAtExit."
)
_NO_TIMES = "Where code was replaced, the last name wins. Record with -k mono to go by time."
# On x86-64, those of Python 3.12 and 3.13 keep no frame pointer: sub $8,%rsp; call; add; ret.
_PYTHON_TRAMPOLINE_BYTES = 11
_ENDBR64_BYTES = 4


def jit_key(pid: int) -> str:
    """As a pack has it."""
    return f"jit {pid}"


class JitCode(Binary):
    def __init__(
        self,
        pid: int,
        dump_path: str,
        runtime: Runtime | None,
        recording: TraceInfo,
        options: SymbolOptions,
    ) -> None:
        super().__init__(f"/tmp/perf-{pid}.map", f"[JIT] tid {pid}")
        self.runtime = runtime
        self.keeps_frame_pointer = True
        self.history: CodeHistory | None = None
        self.loads_used: set[CodeLoad] = set()
        how = f"It is {runtime.name}. {runtime.advice}" if runtime else _ANY_RUNTIME
        self.advice = f"There is no {self.path}. {how}"
        if dump_path:
            self.advice = f"There is no {dump_path}. Pass --symfs DIR with a copy."
        roots: list[Path | None] = [options.symfs] if options.symfs else []
        self._maps = [under(root, self.path) for root in roots]
        if is_this_machine(recording):
            status = read_text(Path(f"/proc/{pid}/status")) or ""
            inner = re.findall(r"^NSpid:.*\s(\d+)$", status, re.MULTILINE)
            self._maps += [Path(f"/proc/{pid}/root/tmp/perf-{own}.map") for own in inner]
            self._maps += [Path(self.path)]
            roots += [Path(f"/proc/{pid}/root"), None]
        self._dumps = [under(root, dump_path) for root in roots if dump_path]
        if dump_path and options.recording:  # the two are mostly passed on together
            self._dumps.append(options.recording.with_name(os.path.basename(dump_path)))
        self._dump, self._has_clock = JitDump(), recording.clock == "monotonic"
        self._size_read = -1
        self.refresh()

    def refresh(self) -> None:
        """A live process goes on adding to its files."""
        self._read_map()
        for path in self._dumps:
            if file := open_regular(path):
                self._dumps = [path]
                count = len(self._dump.loads)
                try:
                    with file:
                        self._dump.read_on(file)
                    problem = ""
                except (FormatError, OSError) as error:
                    problem = f"{path} is damaged: {error}."
                if len(self._dump.loads) > count:
                    self._use_dump(path)
                self.advice = problem or self.advice
                return

    def _read_map(self) -> None:
        for path in self._maps:
            with suppress(OSError):
                size = path.stat().st_size
                if size != self._size_read and (source := read_text(path)) is not None:
                    self._size_read = size
                    self.use([parse_jit_map(source)], path)
                if size == self._size_read:
                    return

    def _use_dump(self, path: Path) -> None:
        is_timed, loads = self._has_clock and not self._dump.counts_cycles, self._dump.loads
        try:
            self.history = CodeHistory(loads if is_timed else (e._replace(time=0) for e in loads))
        except FormatError as error:
            self.advice = f"{path} is damaged: {error}."
            return
        self.use(self.tables, path)
        self.advice = _NO_TIMES * (not is_timed and len(self.history.replaced_at) > 0)

    def symbols(self, offsets: Column, times: Column | None = None) -> tuple[list[Symbol], Column]:
        if self.history is None:
            return super().symbols(offsets)
        found = self.history.find(
            offsets, np.full(len(offsets), MAX_TIME) if times is None else times
        )
        symbols, rest = super().symbols(offsets[found < 0])
        distinct, inverse = np.unique(found[found >= 0], return_inverse=True)
        places = np.empty(len(offsets), np.int64)
        places[found < 0], places[found >= 0] = rest, inverse + len(symbols)
        loads = [self.history.loads[number] for number in distinct.tolist()]
        self.loads_used.update(loads)
        self.lookups, self.has_named = self.lookups + len(inverse), self.has_named or bool(loads)
        return symbols + [Symbol(*load[1:]) for load in loads], places

    def _find_rule(self, offset: int) -> Rule | None:
        for start, size, name in self.symbols(np.array([offset], np.uint64))[0]:
            if name.startswith("py::") and size - _PYTHON_TRAMPOLINE_BYTES in (0, _ENDBR64_BYTES):
                first, last = start + size - _PYTHON_TRAMPOLINE_BYTES, start + size - 1
                return Rule(7, 16 if first < offset < last else 8, (), ((16, -8),), (), 16, False)
        return None
