"""Hands the terminal to a screen."""

import asyncio
import gc
import os
import select
import signal
import stat
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from perf_tui.analysis.accumulate import leave_a_core
from perf_tui.api import Loader
from perf_tui.errors import UserError
from perf_tui.signals import ENDING, Terminated, handling
from perf_tui.ui.app import BrowserApp
from perf_tui.ui.looks import Looks
from perf_tui.ui.session import Start
from perf_tui.ui.shell import Shell

_STILL_WRITING = "The pipe's writer goes on until it next writes. Ctrl-C stops it now."


def looks_of(arguments: Namespace) -> Looks:
    return Looks(
        arguments.ascii or not sys.stdout.encoding.lower().startswith("utf"), arguments.theme
    )


def take_keyboard() -> None:
    """Textual reads keys from descriptor 0 and draws on 2, which may be a pipe and a log."""
    if not os.isatty(0):
        try:
            terminal = os.open("/dev/tty", os.O_RDONLY)
        except OSError as error:
            raise UserError(
                "There is no terminal to read keys from. Try: perf-tui latency"
            ) from error
        os.dup2(terminal, 0)
        os.close(terminal)
    if not os.isatty(2):
        os.dup2(1, 2)


def show(app: Shell) -> None:
    """A signal that ends the screen raises KeyboardInterrupt, once the terminal is restored."""
    with _leaving_on_signals(app):
        app.run()


def browse(loader: Loader, start: Start, arguments: Namespace) -> int:
    is_piped = loader.path is None and stat.S_ISFIFO(os.fstat(0).st_mode)
    pipe = os.dup(0) if is_piped else None
    take_keyboard()
    leave_a_core.set()
    gc.freeze()  # a screen does make garbage, and a collection must be too short to notice
    gc.set_threshold(2000, 5, 100)
    app = BrowserApp(loader, start, looks_of(arguments))
    show(app)
    if app.failure:
        raise app.failure
    if pipe is not None and _has_writer(pipe):  # the shell waits for it, and would seem to hang
        print(_STILL_WRITING, file=sys.stderr)
    return app.return_code or 0


@contextmanager
def _leaving_on_signals(app: Shell) -> Iterator[None]:
    received = []

    def leave(number: int) -> None:
        received.append(number)
        # Textual's writer thread would die of its first write to a terminal that has hung up.
        if not os.isatty(2):
            nowhere = os.open(os.devnull, os.O_WRONLY)
            for descriptor in (1, 2):
                os.dup2(nowhere, descriptor)
        try:
            asyncio.get_running_loop().call_soon_threadsafe(app.exit)
        except RuntimeError:  # the screen is not up yet, or no longer
            raise Terminated(number) from None

    with handling(ENDING, leave), _hanging_up_with_the_terminal():
        yield
    if received:
        raise Terminated(received[0])


@contextmanager
def _hanging_up_with_the_terminal() -> Iterator[None]:
    """No SIGHUP reaches a job that was disowned, and Textual would read end-of-file for ever."""
    done, doing = os.pipe()

    def watch() -> None:
        poll = select.poll()
        for descriptor in (0, done):
            poll.register(descriptor, select.POLLHUP)
        if done not in dict(poll.poll()):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGHUP)
        os.close(done)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        os.close(doing)
        watcher.join()


def _has_writer(pipe: int) -> bool:
    poll = select.poll()
    poll.register(pipe, select.POLLHUP)
    return not poll.poll(0)
