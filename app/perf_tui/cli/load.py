"""Loads a recording as the arguments say. It imports little, so that decoding starts soon."""

import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from perf_parsers.limits import MAX_TIME
from perf_tui.loading.loader import Loader
from perf_tui.loading.options import Detail, Follow, Listener, LoadOptions, Phase, Status
from perf_tui.present.text import safe
from perf_tui.present.units import size

if TYPE_CHECKING:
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
    )


def start_loading(path: str, options: LoadOptions) -> Callable[[], "Snapshot"]:
    """It goes on beside whatever this thread imports. Returns the function that finishes it."""
    loader, failures = Loader(path, options), list[BaseException]()

    def read() -> None:
        try:
            with _progress_bar(loader.name) as listener:
                loader.read(listener)
        except BaseException as error:
            failures.append(error)

    (reading := threading.Thread(target=read, daemon=True)).start()

    def finish() -> "Snapshot":
        try:
            reading.join()
        finally:
            loader.cancel()  # as on Ctrl-C
        if failures:
            raise failures[0]
        snapshot = loader.snapshot()
        assert snapshot
        return snapshot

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
