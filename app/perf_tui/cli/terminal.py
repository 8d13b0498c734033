"""Hands the terminal to a screen."""

import os
import sys
from argparse import Namespace

from perf_tui.errors import UserError
from perf_tui.loading.loader import Loader
from perf_tui.ui.app import BrowserApp
from perf_tui.ui.looks import Looks
from perf_tui.ui.session import Start

# Python's default of 5 ms lets a loading thread hold up each of a frame's many numpy calls.
_SWITCH_SECONDS = 0.0005


def looks_of(arguments: Namespace) -> Looks:
    return Looks(
        arguments.ascii or not sys.stdout.encoding.lower().startswith("utf"), arguments.theme
    )


def take_keyboard() -> None:
    """Textual reads keys from descriptor 0 and draws on 2, which may be a pipe and a log."""
    if not os.isatty(0):
        try:
            os.dup2(os.open("/dev/tty", os.O_RDONLY), 0)
        except OSError as error:
            raise UserError(
                "There is no terminal to read keys from. Try: perf-tui latency"
            ) from error
    if not os.isatty(2):
        os.dup2(1, 2)


def browse(loader: Loader, start: Start, arguments: Namespace) -> int:
    take_keyboard()
    sys.setswitchinterval(_SWITCH_SECONDS)
    app = BrowserApp(loader, start, looks_of(arguments))
    app.run()
    if app.failure:
        raise app.failure
    return app.return_code or 0
