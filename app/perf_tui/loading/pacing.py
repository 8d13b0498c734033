"""When to tell a listener how a load stands, and how long to wait for more input."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from perf_tui.loading.feed import POLL_SECONDS, Feed, Step
from perf_tui.loading.options import Listener, Phase, Status

if TYPE_CHECKING:
    from perf_tui.index.snapshot import Snapshot

_UPDATE_SECONDS = 0.15
_UPDATE_COST_FACTOR = 3  # reading gets at least so many times the time that snapshots take
_FLOOD_EVENTS_PER_SECOND, _FLOOD_UPDATE_SECONDS = 100_000, 0.25  # reading needs the time
_LOADING_LOOK_FACTOR = 3
_STATUS_SECONDS = 3.0  # each costs a frame, which is most of what an idle tail does
_HORIZON_SECONDS = 0.5  # between the updates in which open intervals only grow
_DOZE_AFTER_SECONDS = 2  # of silence, after which looking less often keeps an idle tail cheap
_DOZE_FACTOR = 2
_PROGRESS_SECONDS = 1.0
_RATE_SECONDS = 3.0
_SMALL_PROGRESS = 0.02
_NEARLY_ALL = 0.7  # a look after so much would only delay the last

TakeSnapshot = Callable[[int], "Snapshot | None"]


class Pacer:
    def __init__(self, feed: Feed, cancelled: threading.Event) -> None:
        self._feed, self._cancelled = feed, cancelled
        self._counts: deque[tuple[float, int]] = deque()
        self._last_read = self._phase_began = self._next_look = time.monotonic()
        self._due = self._last_read + _UPDATE_SECONDS
        self._told_at = 0.0
        self._told_phase: Phase | None = None
        self._is_stale = False

    @property
    def complete_until(self) -> int:
        return self._feed.complete_until if self._feed.phase is Phase.LIVE else 0

    def after(self, step: Step, listener: Listener | None, snapshot: TakeSnapshot) -> None:
        now = time.monotonic()
        if step is Step.READ:
            self._last_read = now
        # Catching up brings held-back events into view.
        self._is_stale |= (
            step in (Step.READ, Step.CHANGED) or self._feed.phase is not self._told_phase
        )
        has_news = self._is_stale or now - self._told_at > self._tick_seconds()
        is_due = now >= self._due
        if not self._told_at and step is Step.READ and self._is_start_of_much():
            # A look at the threads' names alone would keep the screen empty until the next one.
            is_due = bool(self._feed.pipeline and self._feed.pipeline.reader.times[0])
        if listener and has_news and is_due:
            self._tell(now, listener, snapshot)
        if step is Step.IDLE:
            is_dozing = now - self._last_read > _DOZE_AFTER_SECONDS
            pause = POLL_SECONDS * (_DOZE_FACTOR if is_dozing else 1)
            is_awaited = self._is_stale and self._due > now
            self._cancelled.wait(min(pause, self._due - now) if is_awaited else pause)

    def _tell(self, now: float, listener: Listener, take_snapshot: TakeSnapshot) -> None:
        feed, snapshot, horizon = self._feed, None, self.complete_until
        is_nearly_done = self._told_at > 0 and (feed.progress or 0) > _NEARLY_ALL
        is_needless = now < self._next_look or is_nearly_done
        is_put_off = feed.is_rereading or (feed.phase is Phase.LOADING and is_needless)
        if self._told_phase is not feed.phase:
            self._phase_began = now - _UPDATE_SECONDS
        if (self._is_stale or horizon) and not is_put_off:
            snapshot = take_snapshot(horizon)
            # Each look redraws all that has been loaded, so they come ever more rarely.
            self._next_look = now + (now - self._phase_began) * _LOADING_LOOK_FACTOR
        listener(status := self.status(), snapshot)
        cost = time.monotonic() - now
        self._told_at, self._told_phase = now, feed.phase
        self._is_stale &= is_put_off
        is_flood = status.events_per_second > _FLOOD_EVENTS_PER_SECOND
        pause = _FLOOD_UPDATE_SECONDS if is_flood else _UPDATE_SECONDS
        self._due = now + max(pause, cost * _UPDATE_COST_FACTOR)

    def _is_start_of_much(self) -> bool:
        """A small file is not worth showing in part, but a large one is, from its first events."""
        return (self._feed.progress or 1) < _SMALL_PROGRESS

    def _tick_seconds(self) -> float:
        """How often there is something to tell although no record has come."""
        if self._feed.phase is Phase.LIVE:
            return _HORIZON_SECONDS if self.complete_until else _STATUS_SECONDS
        return math.inf if self._feed.phase in (Phase.ENDED, Phase.LOADED) else _PROGRESS_SECONDS

    def status(self) -> Status:
        feed, now, counts = self._feed, time.monotonic(), self._counts
        rate = 0.0
        if feed.pipeline and feed.phase is Phase.LIVE:
            counts.append((now, feed.pipeline.reader.record_count))
            while len(counts) > 2 and now - counts[0][0] > _RATE_SECONDS:
                counts.popleft()
            rate = (counts[-1][1] - counts[0][1]) / max(now - counts[0][0], _UPDATE_SECONDS)
        else:
            counts.clear()
        bytes_read = feed.pipeline.bytes_read if feed.pipeline else 0
        silence = now - self._last_read
        return Status(feed.phase, feed.progress, bytes_read, rate, silence, feed.generation)
