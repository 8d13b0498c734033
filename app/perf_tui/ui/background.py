"""Works out slow results on another thread, so that keys never wait for them."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

_Result = TypeVar("_Result")
_FRAME_SECONDS = 0.03  # the frame that asks is painted first, with the interpreter to itself
_REST_FACTOR = 10  # while data keeps coming, a result is renewed so many times its cost apart


@dataclass
class _Job:
    question: Hashable
    compute: Callable[[], Any]
    not_before: float = 0


class Background:
    """One job for each name: a newer request replaces one that has not begun."""

    def __init__(
        self, on_result: Callable[[], object], on_error: Callable[[Exception], object]
    ) -> None:
        self._on_result, self._on_error = on_result, on_error
        self._asked: dict[str, tuple[Hashable, int]] = {}
        self._waiting: dict[str, _Job] = {}
        self._answers: dict[str, tuple[Hashable, Any, float]] = {}
        self._wake = threading.Condition()
        self._is_working = self._is_closed = False
        # A daemon, so that quitting does not wait for it.
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def is_idle(self) -> bool:
        return not self._waiting and not self._is_working

    def ask(
        self,
        name: str,
        question: Hashable,
        version: int,
        compute: Callable[[], _Result],
        may_rest: bool,
    ) -> _Result | None:
        """The answer to this question, if there is one yet. It may be from an older `version`."""
        answer = self._answers.get(name)
        is_answered = answer is not None and answer[0] == question
        if self._asked.get(name) != (question, version):
            self._asked[name] = question, version
            with self._wake:
                self._waiting.pop(name, None)
                rest = answer[2] if answer and is_answered and may_rest else 0
                rest = max(rest, time.monotonic() + _FRAME_SECONDS)
                self._waiting[name] = _Job(question, compute, rest)
                self._wake.notify()
        return cast(_Result, answer[1]) if answer and is_answered else None

    def close(self) -> None:
        with self._wake:
            self._is_closed = True
            self._wake.notify()

    def _work(self) -> None:
        while taken := self._take():
            (name, job), began = taken, time.monotonic()
            try:
                value, now = job.compute(), time.monotonic()
                self._answers[name] = job.question, value, now + (now - began) * _REST_FACTOR
            except Exception as error:
                self._on_error(error)
            self._is_working = False
            self._on_result()

    def _take(self) -> tuple[str, _Job] | None:
        with self._wake:
            while not self._is_closed:
                name = min(self._waiting, key=lambda n: self._waiting[n].not_before, default=None)
                wait = None if name is None else self._waiting[name].not_before - time.monotonic()
                if name is not None and wait is not None and wait <= 0:
                    self._is_working = True
                    return name, self._waiting.pop(name)
                self._wake.wait(wait)
            return None
