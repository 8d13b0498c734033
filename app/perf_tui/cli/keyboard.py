"""Single key presses, where there is no screen to read them."""

import os
import select
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def single_keys(is_wanted: bool) -> Iterator[Callable[[float], str | None]]:
    """Yields a function that waits so many seconds for a key."""
    if not (is_wanted and os.isatty(0)):
        yield time.sleep
        return
    settings = termios.tcgetattr(0)
    tty.setcbreak(0, termios.TCSANOW)
    try:
        yield _next_key
    finally:
        with suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(0, termios.TCSANOW, settings)


def _next_key(seconds: float) -> str | None:
    if not select.select([0], [], [], seconds)[0]:
        return None
    typed = os.read(0, 64)
    return chr(typed[0]) if typed else "q"
