"""From arguments to a loaded recording, its selection and its symbols."""

from argparse import Namespace
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from perf_tui.analysis import hints
from perf_tui.analysis.selection import Selection
from perf_tui.api import Detail, Opening, Trace
from perf_tui.cli.load import load_options, loading
from perf_tui.cli.output import say
from perf_tui.errors import UserError
from perf_tui.families.custom import span_rule_problem
from perf_tui.index.snapshot import Snapshot
from perf_tui.present.selection import selection_problems
from perf_tui.present.units import seconds, time_of_day

if TYPE_CHECKING:
    from perf_tui.symbols.binary import Binary


def selection_of(arguments: Namespace, snapshot: Snapshot | None) -> Selection:
    """A range in percent has to wait for a snapshot."""
    selection = Selection(
        arguments.pid,
        arguments.tid,
        arguments.comm,
        arguments.cgroup,
        trees=arguments.tree,
        policies=arguments.policy,
        priorities=arguments.prio,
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


def name_sources(arguments: Namespace, tell: Callable[[str], None]) -> dict[str, Any]:
    """For `make_symbolizer`. `tell` hears of downloads."""
    sources = {name: getattr(arguments, name) for name in ("symfs", "kallsyms", "vmlinux")}
    if arguments.debuginfod:
        from perf_tui.symbols.debuginfod import Debuginfod

        sources["debuginfod"] = Debuginfod(tell)
    return sources


class Input(Trace):
    """A trace as the command line has asked for it."""

    def __init__(self, opening: Opening, arguments: Namespace) -> None:
        whole = opening.wait(**name_sources(arguments, say))
        selection = selection_of(arguments, whole.snapshot)
        super().__init__(whole.snapshot, selection, lambda: whole.symbolizer)
        self.path, self.arguments = opening.path, arguments
        if problem := span_rule_problem(self.snapshot.recording, arguments.span):
            raise UserError(problem)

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
        found = hints.warnings(self.snapshot) + selection_problems(self.snapshot, self.selection)
        return found + self.naming_problems(binaries)


def open_input(arguments: Namespace, detail: Detail, path: str | None = None) -> Input:
    with loading(path or arguments.file, load_options(arguments, detail)) as opening:
        return Input(opening, arguments)
