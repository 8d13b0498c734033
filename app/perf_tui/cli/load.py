"""Loads a recording as the arguments say. It imports little, so that decoding starts soon."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from perf_parsers.limits import MAX_TIME
from perf_tui.errors import IntervalsNeeded
from perf_tui.loading.loader import Loader
from perf_tui.loading.options import Detail, Follow, Listener, LoadOptions, Phase, Status
from perf_tui.present.text import safe
from perf_tui.present.units import size

if TYPE_CHECKING:
    from perf_tui.index.segment import Segment
    from perf_tui.index.snapshot import Snapshot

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
        prepare=partial(_sum_up, cpus=arguments.cpu),
    )


def _sum_up(segment: "Segment", cpus: tuple[int, ...]) -> None:
    from perf_tui.analysis.totals import whole_segment

    whole_segment(segment, cpus)


def start_loading(path: str, options: LoadOptions) -> Callable[[], "Snapshot"]:
    """Returns the function that finishes it."""
    loader = Loader(path, options, may_fork=True)

    def finish() -> "Snapshot":
        with _progress_bar(loader.name) as listener:
            snapshot = loader.run(listener, snapshots=False)
        assert snapshot
        return snapshot

    return finish


def start_loading_totals(arguments: Namespace) -> Callable[[], "Snapshot"]:
    """For the latency table alone, which needs no intervals unless it has to cut them."""
    options, path = load_options(arguments, Detail.STATES), arguments.file
    can_read_again = path != "-" and (os.path.isfile(path) or os.path.isdir(path))
    is_cut = arguments.time or arguments.cpu or arguments.window
    if is_cut or arguments.follow or not can_read_again:
        return start_loading(path, options)
    finish_hollow = start_loading(path, options._replace(drops_intervals=True))

    def finish() -> "Snapshot":
        with suppress(IntervalsNeeded):
            return finish_hollow()
        return start_loading(path, options)()

    return finish


@contextmanager
def _progress_bar(name: str) -> Iterator[Listener | None]:
    """One line on standard error, which appears only if the load is long."""
    if not sys.stderr.isatty():
        yield None
        return
    show, began = partial(print, end="", file=sys.stderr, flush=True), time.monotonic()

    def listener(status: Status, _: object) -> None:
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
