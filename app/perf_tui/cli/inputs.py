"""From arguments to a loaded recording, its selection and its symbols."""

from argparse import Namespace
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from perf_tui.analysis import hints
from perf_tui.analysis.selection import Selection
from perf_tui.cli.load import load_options, start_loading
from perf_tui.errors import UserError
from perf_tui.index.snapshot import Snapshot
from perf_tui.loading.options import Detail
from perf_tui.present.units import seconds, time_of_day

if TYPE_CHECKING:
    from perf_tui.symbols.binary import Binary
    from perf_tui.symbols.symbolizer import Symbolizer


def selection_of(arguments: Namespace, snapshot: Snapshot | None) -> Selection:
    """A range in percent has to wait for a snapshot."""
    selection = Selection(
        arguments.pid,
        arguments.tid,
        arguments.comm,
        arguments.cgroup,
        trees=arguments.tree,
        cpus=arguments.cpu,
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

    if path == "-":
        return Symbolizer(SymbolOptions(symfs, kallsyms, recording=Path("/dev/stdin")))
    return Symbolizer(SymbolOptions(symfs, kallsyms, pack_path(Path(path)), Path(path)))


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
    def wall_clock_offset(self) -> int | None:
        """None unless times are wanted as times of day."""
        offset = self.snapshot.recording.wall_clock_offset
        if self.arguments.time_of_day and offset is None:
            raise UserError(hints.NO_CLOCK)
        return offset if self.arguments.time_of_day else None

    @property
    def clock(self) -> Callable[[int], str]:
        if (offset := self.wall_clock_offset) is None:
            return seconds
        return lambda time: time_of_day(time, offset) if time >= 0 else seconds(time)

    def hints(self, binaries: "Collection[Binary] | None" = None) -> list[str]:
        """What any result of this input has to say; of missing names, only in `binaries`."""
        found = hints.warnings(self.snapshot) + self.selection_problems()
        if "symbolizer" in vars(self):
            found += self.symbolizer.catalogue.problems(binaries)
        return found

    def selection_problems(self) -> list[str]:
        snapshot, selection, found = self.snapshot, self.selection, []
        if selection.has_threads and not selection.thread_mask(snapshot).any():
            found.append(hints.NO_MATCH)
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
        return found


def open_input(arguments: Namespace, detail: Detail, path: str | None = None) -> Input:
    path = path or arguments.file
    snapshot = start_loading(path, load_options(arguments, detail))()
    return Input(path, snapshot, selection_of(arguments, snapshot), arguments)
