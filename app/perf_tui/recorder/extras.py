"""The events that `--with` adds, as far as this kernel has them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from perf_tui.families import FAMILIES
from perf_tui.families.rules import Recorded

_TRACEFS = (Path("/sys/kernel/tracing/events"), Path("/sys/kernel/debug/tracing/events"))
_NOT_THE_RECORDER = 'comm != "perf" && comm != "perf-tui"'


def _available(family: str) -> Iterator[Recorded]:
    for event in FAMILIES[family].RECORDED:
        if any(os.path.isdir(folder / event.tracepoint.replace(":", "/")) for folder in _TRACEFS):
            yield event


def extra_events(families: Sequence[str], with_stacks: bool) -> Iterator[str]:
    for event in (event for family in dict.fromkeys(families) for event in _available(family)):
        yield from ("-e", event.tracepoint + "/call-graph=fp/" * (event.has_stack and with_stacks))
        yield from ("--filter", _NOT_THE_RECORDER) * event.leaves_out_recorder


def left_out_text(families: Sequence[str], has_tracepoints: bool) -> str:
    lacking = [name for name in families if not (has_tracepoints and any(_available(name)))]
    reason = "this kernel lacks their events" if has_tracepoints else "they need tracepoints"
    return f"Not recorded, as {reason}: {', '.join(lacking)}." * bool(lacking)
