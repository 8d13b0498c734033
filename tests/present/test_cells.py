"""Wording a whole column gives what wording each value does."""

import numpy as np
import pytest

from perf_tui import api
from perf_tui.present.cells import durations, moments, numbers
from perf_tui.present.event_fields import field_texts
from perf_tui.present.events import EventTable
from perf_tui.present.units import duration, seconds, time_of_day
from support import SHOP, run
from writer import Writer


def test_durations_at_and_around_every_rounding_boundary():
    rng = np.random.default_rng(1)
    steps = np.array([50, 50_000, 5_000_000, 500_000_000])
    bounds = (rng.integers(0, 21_000, (500, 1)) * steps).ravel()
    edges = [0, 1000, 999_950, 10**6, 999_950_000, 10**9, 10**12]
    values = (np.append(bounds, edges)[:, None] + [-1, 0, 1, 17]).ravel()
    assert durations(values) == list(map(duration, values.tolist()))


@pytest.mark.parametrize("offset", [None, 0, 1_700_000_000_999_999_700])
def test_moments(offset):
    times = np.append(np.random.default_rng(1).integers(0, 10**13, 300), [0, 299, 300, 10**9])
    word = seconds if offset is None else lambda time: time_of_day(time, offset)
    assert moments(np.append(times, -1), offset) == [*map(word, times.tolist()), "-"]


def test_a_negative_number_is_a_dash():
    assert numbers(np.array([3, -1, 0, -2, 3])) == ["3", "-", "0", "-", "3"]


def test_the_lines_of_events_have_what_their_rows_have():
    trace = api.open(str(SHOP))
    events = trace.events()
    page = events.page(events.samples(2000, 4000))
    lines = EventTable(trace.code(), None).lines(page).decode().splitlines()
    for line, row, text in zip(lines, page.rows(), field_texts(trace.code(), page), strict=True):
        assert line.split()[:3] == [seconds(row.time), str(row.cpu), row.comm.split()[0]]
        assert line.endswith(text) and line == line.rstrip()
        assert row.switch in line and (row.run is None or duration(row.run) in line)


def test_times_since_1970_are_not_cut(tmp_path):
    w = Writer()
    w.switch(1_700_000_000_123_456_789, 0, 5, "S", 6)
    heading, line = run("events", w.save(tmp_path / "perf.data"))[1].splitlines()
    assert line.startswith("1700000000.123456  ") and heading.index("Event") == line.index("sched:")
