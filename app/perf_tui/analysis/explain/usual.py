"""Sets a stall beside a usual step of its thread, or a usual wait at the same place."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perf_parsers.columns import Column
from perf_tui.analysis.diagnosis.meanings import meanings_of
from perf_tui.analysis.diagnosis.rhythm import LEAST_VISITS, Rhythm
from perf_tui.analysis.diagnosis.rhythms import Rhythms
from perf_tui.analysis.explain.code import Code
from perf_tui.analysis.explain.critical_path import Path, critical_path
from perf_tui.index.snapshot import Snapshot
from perf_tui.index.states import IDLE


class Part(NamedTuple):
    """The time that falls to one thread in one state. Workers of one pool count as one."""

    thread: int
    state: int
    this: int
    usual: int


@dataclass(frozen=True)
class Comparison:
    is_step: bool  # else a wait
    peers: int  # of which the usual one is the median
    parts: list[Part]  # the greatest difference first

    @property
    def lengths(self) -> tuple[int, int]:
        return sum(part.this for part in self.parts), sum(part.usual for part in self.parts)


def beside_usual(code: Code, thread: int, start: int, end: int) -> Comparison | None:
    """For the step or the wait that has most of this time. None if it has too few like it."""
    snapshot, meanings = code.snapshot, meanings_of(code.snapshot, code.symbolizer)
    rhythms = Rhythms(snapshot, meanings)
    rhythms.moment = start
    rhythm = rhythms.of(thread)
    for is_step in (True, False):
        starts, ends, kinds, is_whole = _steps(rhythm) if is_step else _waits(rhythm)
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        if 2 * shared.max(initial=0) <= end - start:
            continue
        this = int(shared.argmax())
        peers = np.flatnonzero((kinds == kinds[this]) & is_whole)
        if len(peers) >= LEAST_VISITS:
            usual = peers[np.argsort((ends - starts)[peers])[(len(peers) - 1) // 2]]
            paths = (
                critical_path(snapshot, meanings, thread, int(starts[row]), int(ends[row]))
                for row in (this, usual)
            )
            return Comparison(is_step, len(peers), _parts(snapshot, *paths))
    return None


def _steps(rhythm: Rhythm) -> tuple[Column, Column, Column, Column]:
    """Their starts, ends and kinds, and whether each came to its end."""
    steps = rhythm.steps
    return steps.start, steps.end, steps.thread, ~steps.is_last


def _waits(rhythm: Rhythm) -> tuple[Column, Column, Column, Column]:
    waits = rhythm.waits
    is_joined = waits.ender > IDLE
    rows = np.flatnonzero(waits.ends_series | ~is_joined)
    starts = np.where(is_joined, waits.series_start, waits.start)
    return starts[rows], waits.end[rows], rhythm.habit_of[rows], ~waits.is_open[rows]


def _parts(snapshot: Snapshot, *paths: Path) -> list[Part]:
    times = [Counter[tuple[object, int]]() for _ in paths]
    examples: dict[tuple[object, int], int] = {}
    for own, path in zip(times, paths, strict=True):
        for hop in sorted((hop for hop in path.hops if hop.time), key=lambda hop: -hop.time):
            key = snapshot.threads[hop.thread].pool, hop.interval.state
            own[key] += hop.time
            examples.setdefault(key, hop.thread)
    parts = [Part(thread, key[1], times[0][key], times[1][key]) for key, thread in examples.items()]
    return sorted(parts, key=lambda part: part.usual - part.this)
