"""Finds tracepoint formats for a recording that does not hold its own yet."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from perf_parsers.errors import FormatError
from perf_parsers.model.events import IN_INTERRUPT
from perf_parsers.model.info import GUESSED_FORMATS
from perf_parsers.perf import abi
from perf_parsers.perf.description import Description
from perf_parsers.tracefs.formats import TraceFormat, read_format_folder
from perf_parsers.tracefs.known_formats import fits, neighbour_layouts, switch_layouts

FROM_TRACEFS = "this machine's tracefs"
_TRACEFS = (Path("/sys/kernel/tracing/events"), Path("/sys/kernel/debug/tracing/events"))


class FormatFinder:
    """Tries the given folder, then tracefs, then known layouts, each against real payloads."""

    def __init__(self, description: Description, folder: Path | None) -> None:
        self._description = description
        self._folder = folder
        self._payloads: dict[int, bytes] = {}  # the first of each tracepoint, by its id
        self._switch: TraceFormat | None = None
        self._direction = 0  # in which the kernel numbered sched_switch's neighbours
        self._patient = True

    def inspect(self, first_payloads: Callable[[], dict[int, bytes]]) -> bool:
        """Learns from a block. False if it has payloads that only a later block can explain."""
        lacking, known = self.lacking(), len(self._payloads)
        if self._is_told:
            return True
        for number, payload in first_payloads().items() if lacking else ():
            if number in lacking:
                self._payloads.setdefault(lacking[number], payload)
        if len(self._payloads) > known:
            self._switch = self._switch or self._recognise_switch()
            self._direction = self._direction or self._find_direction()
            if self._direction or not self._patient or self._payloads.keys() == self._ids:
                self._choose()
        return not (self._patient and self._payloads)

    def lacking(self) -> dict[int, int]:
        """By event, the ids of the tracepoints of which it still looks for a payload."""
        return {
            number: event.attr.config
            for number, event in enumerate(() if self._is_told else self._description.events)
            if event.attr.is_tracepoint
            and event.attr.has(abi.PERF_SAMPLE_RAW)
            and event.attr.config not in self._payloads
        }

    @property
    def _is_told(self) -> bool:
        return self._description.formats_from not in ("", GUESSED_FORMATS)

    def settle(self) -> None:
        """Decides with the payloads seen so far."""
        if self._patient and self._payloads:
            self._choose()

    @cached_property
    def _ids(self) -> set[int]:
        return {event.attr.config for event in self._description.events if event.attr.is_tracepoint}

    def _choose(self) -> None:
        self._patient = False
        description, switch = self._description, self._switch
        for origin, formats in self._stored_formats:
            names = {found.id: found.name for found in formats}
            # Ids are small numbers that every kernel uses, so each payload has to fit.
            if (
                (switch is None or names.get(switch.id) == switch.name)
                and self._payloads.keys() & names.keys()
                and all(map(self._fits, formats))
            ):
                description.add_formats(formats, origin)
                return
            if origin != FROM_TRACEFS:
                description.warn(f"The formats in {origin} do not fit this recording.")
        if switch:
            neighbours = self._neighbours(self._direction).values()
            description.add_formats([switch, *filter(None, neighbours)], GUESSED_FORMATS)

    def _fits(self, layout: TraceFormat) -> bool:
        payload = self._payloads.get(layout.id)
        return payload is None or fits(layout, payload, self._description.order)

    def _recognise_switch(self) -> TraceFormat | None:
        layouts = (layout for number in self._payloads for layout in switch_layouts(number))
        return next(filter(self._fits, layouts), None)

    def _neighbours(self, direction: int) -> dict[int, TraceFormat | None]:
        """The layout of each neighbour of sched_switch; None where none fits its payload."""
        found = {}
        for number in self._ids if self._switch else ():
            assert self._switch
            distance = (number - self._switch.id) * direction
            if layouts := list(neighbour_layouts(number, distance, self._switch)):
                found[number] = next(filter(self._fits, layouts), None)
        return found

    def _find_direction(self) -> int:
        def score(direction: int) -> int:
            neighbours = self._neighbours(direction)
            for number, layout in neighbours.items():
                # sched_process_exit mirrors sched_waking, but names the running task.
                if layout is None or self._names_running_task(number, layout):
                    return -1
            return len(neighbours)

        forwards, backwards = score(1), score(-1)
        return (forwards > backwards) - (forwards < backwards)

    def _names_running_task(self, number: int, layout: TraceFormat) -> bool:
        if number not in self._payloads or "target_cpu" not in layout.fields:
            return False
        pid, running, flags = (
            layout.fields[name].value(self._payloads[number], self._description.order)
            for name in ("pid", "common_pid", "common_flags")
        )
        return pid == running and not int(flags) & IN_INTERRUPT

    @cached_property
    def _stored_formats(self) -> list[tuple[str, list[TraceFormat]]]:
        found = []
        if self._folder:
            try:
                found.append((str(self._folder), read_format_folder(self._folder, self._ids)))
            except (OSError, FormatError) as error:
                self._description.warn(f"The formats in {self._folder} cannot be read: {error}.")
        for folder in _TRACEFS:
            with suppress(OSError, FormatError):  # tracefs is mostly for root alone
                formats = read_format_folder(folder, self._ids, "sched")
                # It has thousands, so the rest are read only if this can be the same kernel.
                if formats or not self._switch:
                    formats += read_format_folder(folder, self._ids - {f.id for f in formats})
                if formats:
                    return [*found, (FROM_TRACEFS, formats)]
        return found
