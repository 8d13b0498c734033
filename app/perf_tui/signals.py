"""Signals that end a command, as exceptions, so that it tidies up first."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

ENDING = (signal.SIGTERM, signal.SIGHUP)


class Terminated(KeyboardInterrupt):
    """Whatever handles Ctrl-C handles this too."""

    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_ending_signals() -> None:
    """One that is ignored, as under nohup, stays so."""

    def terminate(number: int, _: object) -> None:
        raise Terminated(number)

    for number in ENDING:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, terminate)


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], object]) -> Iterator[None]:
    """Only on the main thread."""
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals take effect after the block. A mask would not do, as any thread may receive one."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # only it is interrupted
    try:
        with handling((signal.SIGINT, *ENDING) * is_main, received.append):
            yield
    finally:
        for number in received[:1]:
            signal.raise_signal(number)
