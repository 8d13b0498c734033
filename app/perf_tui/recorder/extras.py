"""The events that `--with` adds, as far as this kernel has them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from perf_parsers.tracefs.formats import TraceFormat, parse_format
from perf_tui.families import FAMILIES
from perf_tui.families.rules import Recorded
from perf_tui.lifetime import libc

_TRACEFS = (Path("/sys/kernel/tracing"), Path("/sys/kernel/debug/tracing"))
NOT_THE_RECORDER = 'comm != "perf-tui"'


@cache
def _events_folder() -> Path | None:
    """Where tracefs is not mounted yet, it is mounted as perf would."""
    if not any(os.path.isdir(each / "events") for each in _TRACEFS):
        libc.mount(b"nodev", bytes(_TRACEFS[0]), b"tracefs", 0, None)
    return next((each / "events" for each in _TRACEFS if os.path.isdir(each / "events")), None)


def format_of(tracepoint: str) -> TraceFormat | None:
    system, _, name = tracepoint.partition(":")
    with suppress(OSError):
        if folder := _events_folder():
            return parse_format(system, (folder / system / name / "format").read_text())
    return None


def formats(families: Sequence[str]) -> Iterator[tuple[Recorded, TraceFormat]]:
    for event in (each for name in dict.fromkeys(families) for each in FAMILIES[name].RECORDED):
        if layout := format_of(event.tracepoint):
            yield event, layout


def perf_options(families: Sequence[str], with_stacks: bool) -> Iterator[str]:
    for event, _ in formats(families):
        yield from ("-e", event.tracepoint + "/call-graph=fp/" * (event.has_stack and with_stacks))
        # perf goes by its pid, as its name may be any.
        yield from ("--filter", NOT_THE_RECORDER, "--exclude-perf") * event.leaves_out_recorder


def left_out_text(families: Sequence[str], has_tracepoints: bool) -> str:
    if not (
        lacking := [name for name in families if not (has_tracepoints and any(formats([name])))]
    ):
        return ""
    reason = "this kernel lacks their events" if _events_folder() else "tracefs cannot be read"
    reason = reason if has_tracepoints else "they need tracepoints"
    return f"Not recorded, as {reason}: {', '.join(lacking)}."
