"""From arguments to a loaded recording, its selection and its symbols."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from perf_parsers.limits import MAX_TIME
from perf_tui.analysis import hints
from perf_tui.analysis.selection import Selection
from perf_tui.analysis.totals import whole_segment
from perf_tui.errors import UserError
from perf_tui.index.builder import IntervalsNeeded
from perf_tui.index.snapshot import Snapshot
from perf_tui.loading.loader import Loader
from perf_tui.loading.options import Detail, Follow, Listener, LoadOptions, Phase, Status
from perf_tui.present.text import safe
from perf_tui.present.units import seconds, size, time_of_day

if TYPE_CHECKING:
    from perf_tui.symbols.symbolizer import Symbolizer

_QUIET_SECONDS = 0.5


def load_options(arguments: Namespace, detail: Detail) -> LoadOptions:
    span = arguments.time
    is_known_ahead = span and not span.is_percent
    return LoadOptions(
        detail=detail,
        follow=Follow.UNTIL_FINISHED if arguments.follow else Follow.NO,
        formats=arguments.formats,
        switch_bit=arguments.switch_bit,
        window=arguments.window,
        time_range=(span.start or 0, MAX_TIME if span.end is None else span.end)
        if is_known_ahead
        else None,
        max_memory=arguments.max_memory,
        prepare=partial(whole_segment, cpus=arguments.cpu),
    )


def selection_of(arguments: Namespace, snapshot: Snapshot | None) -> Selection:
    """A range in percent has to wait for a snapshot."""
    selection = Selection(
        arguments.pid, arguments.tid, arguments.comm, arguments.cgroup, cpus=arguments.cpu
    )
    span = arguments.time
    if span is None or (span.is_percent and snapshot is None):
        return selection
    if span.is_percent and snapshot:
        length = snapshot.end - snapshot.start
        start, end = (snapshot.start + round(length * share / 100) for share in span[:2])
        return replace(selection, start=start, end=end)
    return replace(selection, start=span.start, end=span.end)


def make_symbolizer(
    path: str, symfs: Path | None = None, kallsyms: Path | None = None
) -> "Symbolizer":
    from perf_tui.symbols.binary import SymbolOptions
    from perf_tui.symbols.pack import pack_path
    from perf_tui.symbols.symbolizer import Symbolizer

    return Symbolizer(
        SymbolOptions(symfs, kallsyms, None if path == "-" else pack_path(Path(path)))
    )


@dataclass(eq=False, repr=False)
class Input:
    path: str
    snapshot: Snapshot
    selection: Selection
    arguments: Namespace

    @cached_property
    def symbolizer(self) -> "Symbolizer":
        return make_symbolizer(self.path, self.arguments.symfs, self.arguments.kallsyms)

    @property
    def clock(self) -> Callable[[int], str]:
        if not self.arguments.time_of_day:
            return seconds
        if (offset := self.snapshot.recording.wall_clock_offset) is None:
            raise UserError(hints.NO_CLOCK)
        return lambda time: time_of_day(time, offset) if time >= 0 else seconds(time)

    def hints(self) -> list[str]:
        """What any result of this input has to say."""
        snapshot, selection = self.snapshot, self.selection
        found = hints.warnings(snapshot)
        if selection.has_threads and not selection.thread_mask(snapshot).any():
            found.append("No thread matches the selection.")
        first, last = selection.limits(snapshot)
        recording = snapshot.recording
        if selection.has_range and (
            first > (recording.last_time or 0) or last < (recording.first_time or 0)
        ):
            span = f"{seconds(recording.first_time)} to {seconds(recording.last_time)}"
            found.append(f"The selected time is outside the recording, which runs from {span}.")
        if selection.cpus and snapshot.can.switches and not len(snapshot.cpus):
            found.append(
                "The recording has no CPU numbers. Record them with: perf record --sample-cpu"
            )
        if "symbolizer" in vars(self):
            found += self.symbolizer.catalogue.problems()
        return found


def open_input(arguments: Namespace, detail: Detail, path: str | None = None) -> Input:
    return _load(arguments, load_options(arguments, detail), path or arguments.file)


def open_totals(arguments: Namespace) -> Input:
    """For the latency table alone, which needs no intervals unless it has to cut them."""
    options, path = load_options(arguments, Detail.STATES), arguments.file
    can_read_again = path != "-" and (os.path.isfile(path) or os.path.isdir(path))
    is_cut = arguments.time or arguments.cpu or arguments.window
    if can_read_again and not is_cut and not arguments.follow:
        with suppress(IntervalsNeeded):
            return _load(arguments, replace(options, drops_intervals=True), path)
    return _load(arguments, options, path)


def _load(arguments: Namespace, options: LoadOptions, path: str) -> Input:
    loader = Loader(path, options)
    with _progress_bar(loader.name) as listener:
        snapshot = loader.run(listener, snapshots=False)
    assert snapshot
    return Input(path, snapshot, selection_of(arguments, snapshot), arguments)


@contextmanager
def _progress_bar(name: str) -> Iterator[Listener | None]:
    """One line on standard error, which appears only if the load is long."""
    if not sys.stderr.isatty():
        yield None
        return
    show, began = partial(print, end="", file=sys.stderr, flush=True), time.monotonic()

    def listener(status: Status, _: Snapshot | None) -> None:
        if time.monotonic() - began < _QUIET_SECONDS:
            return
        text = "waiting for it" if status.phase is Phase.WAITING else size(status.bytes_read)
        if status.progress is not None and status.phase is Phase.LOADING:
            text = f"[{'#' * int(status.progress * 24):.<24}] {status.progress:4.0%} {text}"
        show(f"\r\x1b[KReading {safe(name)[-24:]} {text}")

    try:
        yield listener
    finally:
        if time.monotonic() - began >= _QUIET_SECONDS:
            show("\r\x1b[K")
