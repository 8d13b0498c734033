"""What a recording says about itself: its events, its machine, and what went wrong reading it."""

import copy
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from perf_parsers.abi import EventType, Sample, Software
from perf_parsers.attr import Attr
from perf_parsers.errors import FormatError
from perf_parsers.limits import MAX_EVENTS
from perf_parsers.tracing import TraceFormat

OWN_CONTROL_FOLDER = "perf-tui-"  # begins the name of the folder with our recorder's control pipe
_LONG_OPTION = re.compile(r"(--[\w-]+)(?:=(.*))?", re.DOTALL)
_SHORT_OPTION = re.compile(r"-[abBdginNPqRsTvW]*(\w)(.*)", re.DOTALL)  # those take no value
_HEADER_FACTS = (
    *("hostname", "kernel", "perf_version", "arch", "cpu_model", "cpus_online", "command"),
    *("wall_clock_offset", "formats_from"),
)


@dataclass(eq=False, repr=False)
class Event:
    """One of the things that perf was asked to record."""

    attr: Attr
    ids: tuple[int, ...]
    given_name: str = ""
    format: TraceFormat | None = None
    samples: int = 0
    off_cpu_samples: int = 0
    is_injected: bool = False  # `perf inject -s` has made each switch-out's period its sleep time

    @property
    def name(self) -> str:
        return self.given_name or (self.format.name if self.format else self.attr.generic_name)

    @property
    def tracepoint(self) -> str:
        """The tracepoint's own name, whatever the user called the event."""
        if self.format:
            return self.format.name
        return self.name.partition("/")[0] if self.attr.is_tracepoint else ""

    @property
    def is_off_cpu_time(self) -> bool:
        """Each sample is an absence from the CPU, and its period is how long that lasted."""
        return self.is_injected or self.is_bpf_off_cpu

    @property
    def is_bpf_off_cpu(self) -> bool:
        """The event of `perf record --off-cpu`."""
        return self.attr.is_software(Software.BPF_OUTPUT) and self.name.startswith("offcpu-time")

    @property
    def marks_switch_out(self) -> bool:
        is_switch = self.tracepoint == "sched:sched_switch" and not self.is_injected
        return is_switch or self.attr.is_software(Software.CONTEXT_SWITCHES)


class Placement(NamedTuple):
    """Where one id of an event was opened. -1 is every CPU, or every task."""

    cpu: int
    tid: int


class Ending(NamedTuple):
    """How far silence at the end of a recording is evidence."""

    blind_after: int | None = None  # some CPUs' events may be missing from then on
    is_cut: bool = False  # more was recorded than we have


class AuxBuffer(NamedTuple):
    """A piece of hardware trace."""

    offset: int  # in its own stream
    size: int
    tid: int
    cpu: int


@dataclass(eq=False, repr=False)
class Recording:
    """It grows as the recording is read."""

    order: str = "<"
    is_pipe: bool = False
    events: list[Event] = field(default_factory=list)
    placements: dict[int, Placement] = field(default_factory=dict)
    target_tids: tuple[int, ...] = ()

    hostname: str = ""
    kernel: str = ""
    perf_version: str = ""
    arch: str = ""
    cpu_model: str = ""
    cpus_online: int = 0
    command: tuple[str, ...] = ()
    wall_clock_offset: int | None = None
    build_ids: dict[str, bytes] = field(default_factory=dict)
    formats_from: str = ""
    aux_buffers: list[AuxBuffer] = field(default_factory=list)

    highest_cpu: int = -1  # that a scheduling event names
    first_time: int | None = None
    last_time: int | None = None
    every_cpu_until: int = 0  # each CPU's events have been read up to this time
    enabled_until: int = 0  # the last event that a pause would have silenced, if there can be one
    has_rounds: bool = False
    has_file_per_buffer: bool = False  # as with --threads, which marks no rounds
    is_mid_round: bool = False  # some CPUs' part of the last round may be missing
    is_mid_record: bool = False
    has_flagged_switches: bool = False
    has_impossible_states: bool = False
    records: Counter[int] = field(default_factory=Counter)
    unknown_records: int = 0
    unknown_features: int = 0
    malformed_records: int = 0
    late_events: int = 0
    lost_in_buffers: int = 0
    lost_by_total: int = 0
    lost_in_hardware: int = 0
    in_pid_namespace: bool | None = None
    finished: bool = True
    lacks_closing_sections: bool = False  # although perf wrote them
    damage: str = ""  # why reading stopped early
    memory_limit: int = 0  # the one that stopped it, if any did
    warnings: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return self.finished and not self.damage and not self.memory_limit

    def ending(self, is_live: bool = False) -> Ending:
        if is_live:
            return Ending(self.every_cpu_until if self.is_mid_round else None)
        if not self.has_times:
            return Ending()
        is_torn = not self.finished and (self.is_mid_round or self.is_mid_record)
        if is_torn or self.damage or self.memory_limit:
            return Ending(self.every_cpu_until, is_cut=True)
        if not self.finished and self.has_rounds:
            return Ending(self.every_cpu_until)
        return Ending(self.enabled_until or None)

    def option(self, *names: str) -> str | None:
        """The value that `perf record` was given for an option. An unfinished file has none."""
        words = self.command[: self.command.index("--")] if "--" in self.command else self.command
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if found := _LONG_OPTION.fullmatch(word):  # which perf lets users abbreviate
                if any(name.startswith(found[1]) for name in names):
                    return found[2] or following
            elif (found := _SHORT_OPTION.fullmatch(word)) and f"-{found[1]}" in names:
                return found[2] or following
        return None

    @property
    def may_be_paused(self) -> bool:
        """perf took commands, or had a list of times, or its options have been cut off."""
        return self.has_lost_command or self._was_pausable

    @property
    def has_lost_command(self) -> bool:
        return self.lacks_closing_sections and not self.command

    @property
    def _was_pausable(self) -> bool:
        control, delay = self.option("--control"), self.option("-D", "--delay") or ""
        is_controlled = control is not None and f"/{OWN_CONTROL_FOLDER}" not in control
        return is_controlled or bool(re.match(r"\d+-", delay))

    @property
    def has_unsampled_spells(self) -> bool:
        """Switch records go on while the other events wait for their turn."""
        return self._was_pausable or self.option("-D", "--delay") is not None

    @property
    def lost_events(self) -> int:
        # perf's closing totals count the buffers' losses again, and those after the last LOST.
        return max(self.lost_in_buffers, self.lost_by_total) + self.lost_in_hardware

    @property
    def has_times(self) -> bool:
        return any(event.attr.has(Sample.TIME) for event in self.events)

    @property
    def written_backward(self) -> bool:
        return any("write_backward" in event.attr.flags for event in self.events)

    @property
    def kernel_version(self) -> tuple[int, ...] | None:
        match = re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", self.kernel)
        return tuple(int(part or 0) for part in match.groups()) if match else None

    def tracepoint(self, name: str) -> Event | None:
        """The first event for this tracepoint whose payloads can be decoded."""
        for event in self.events:
            is_decodable = event.attr.has(Sample.RAW) and not event.is_injected
            if event.format and event.format.name == name and is_decodable:
                return event
        return None

    def on_every_pmu(self, number: int) -> tuple[int, ...]:
        """The event, and its like on the other kinds of core, as cpu_atom/cycles/ has."""
        found: dict[tuple[int, int], int] = {self.events[number].attr.pmu: number}
        _, slash, rest = self.events[number].name.partition("/")
        for other, event in enumerate(self.events):
            is_hardware = event.attr.type not in (EventType.SOFTWARE, EventType.TRACEPOINT)
            if slash and is_hardware and event.name.partition("/")[2] == rest:
                found.setdefault(event.attr.pmu, other)
        return tuple(sorted(found.values()))

    @property
    def is_distribution_kernel(self) -> bool:
        """As 4.19.0-27-amd64 is. Its version does not tell which later changes it has."""
        return bool(re.match(r"\d+\.\d+\.\d+-\d+[-.]", self.kernel))

    @property
    def may_have_wrong_states(self) -> bool:
        """From 4.14 until the fixes in 4.14.102, 4.19.9 and 4.20, prev_state was miscoded."""
        version = self.kernel_version or ()
        return (4, 14) <= version < (4, 14, 102) or (4, 15) <= version < (4, 19, 9)

    def add_event(self, event: Event) -> None:
        if len(self.events) >= MAX_EVENTS:
            raise FormatError(f"more than {MAX_EVENTS} events, which is the limit")
        if unknown := event.attr.sample_type & ~Sample.KNOWN:
            self.warn(f"Sample fields {unknown:#x} are newer than this perf-tui, and are skipped.")
        self.events.append(event)

    def add_formats(self, formats: list[TraceFormat], origin: str) -> None:
        by_id = {found.id: found for found in formats}
        for event in self.events:
            if event.attr.is_tracepoint and event.attr.config in by_id:
                event.format = by_id[event.attr.config]
                self.formats_from = origin

    def adopt_header(self, other: Self) -> bool:
        """Takes what a newer header of this recording says. False if it has other formats."""
        self.finished, self.damage = other.finished, self.damage or other.damage
        self.build_ids.update(other.build_ids)
        for name in _HEADER_FACTS:
            setattr(self, name, getattr(other, name) or getattr(self, name))
        formats_held = True
        for mine, theirs in zip(self.events, other.events, strict=False):
            mine.given_name = theirs.given_name or mine.given_name
            if mine.samples and mine.format and theirs.format:
                formats_held &= mine.format.agrees_with(theirs.format)
            mine.format = theirs.format or mine.format
        return formats_held

    def warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < 20:
            self.warnings.append(warning)

    def frozen(self) -> Self:
        """A copy that further reading leaves alone."""
        twin = copy.copy(self)
        twin.events = [copy.copy(event) for event in self.events]
        for name in ("placements", "build_ids", "aux_buffers", "records", "warnings"):
            setattr(twin, name, copy.copy(getattr(self, name)))
        return twin
