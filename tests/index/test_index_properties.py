"""The batched index equals the event-by-event reference, however the bytes arrive."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perf_parsers.interning import group_rows
from perf_parsers.limits import MAX_TIME
from perf_parsers.perf import abi
from perf_tui.analysis.explain.stalls import _usual_sleeps, stalls
from perf_tui.analysis.sched import occupancy, timeline
from perf_tui.analysis.sched.cpus import cpu_load, holder_at
from perf_tui.analysis.sched.history import intervals_in, pieces
from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.analysis.sched.timeline import prepare_short_tracks, track_of
from perf_tui.analysis.selection import Selection
from perf_tui.index.states import State
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from schedules import reference, simulate, write
from snapshots import lives_of, rows_of
from support import DATA, SHOP, use_small_batches
from writer import MS, Writer


@pytest.fixture(autouse=True)
def tiny_batches(monkeypatch):
    use_small_batches(monkeypatch, 16)


def loaded(tmp_path, data, chunk=997):
    (tmp_path / "perf.data").write_bytes(data)
    return load(str(tmp_path / "perf.data"), LoadOptions(chunk_bytes=chunk))


@pytest.mark.parametrize("seed", range(25))
def test_index_equals_the_reference(tmp_path, seed):
    events = simulate(seed)
    snapshot, lives = loaded(tmp_path, write(events).file()), reference(events)
    assert snapshot.sealed > 5
    spans = [(life.tid, [each for each in life.intervals if each[2] > each[1]]) for life in lives]
    assert lives_of(snapshot) == sorted(each for each in spans if each[1])

    def figures(life):
        lengths = sorted(end - start for start, end in life.delays)
        ranked = [
            lengths[-(-len(lengths) * n // 100) - 1] if lengths else -1 for n in (50, 99, 100)
        ]
        worst_end = next((end for start, end in life.delays if end - start == ranked[2]), -1)
        counts = life.switches, life.yields, life.preempts, life.migrations, len(lengths)
        return life.tid, *counts, sum(lengths), *ranked, worst_end, life.cpu

    keys = "tid switches yields preempts migrations delays delay_total_ns delay_p50_ns delay_p99_ns"
    keys = [*keys.split(), "delay_max_ns", "delay_max_end_ns", "last_cpu"]
    got = [tuple(-1 if row[key] is None else row[key] for key in keys) for row in rows_of(snapshot)]
    assert sorted(got) == sorted(map(figures, lives))


@pytest.mark.parametrize("seed", range(6))
def test_any_container_and_chunking_gives_the_same_index(tmp_path, seed):
    events = simulate(seed, steps=150)
    lose = [(1, events[60].time, events[80].time)] * (seed % 2)
    little, big = write(events, lose), write(events, lose, order=">")
    expected = lives_of(loaded(tmp_path, little.file(), 1 << 20))
    for data, chunk in (
        (little.file(), 61),
        (little.file(finished=False), 5003),
        (little.pipe(), 4099),
        (little.file(compression=abi.PERF_RECORD_COMPRESSED), 333),
        (little.pipe(compression=abi.PERF_RECORD_COMPRESSED2), 8191),
        (big.file(), 1 << 20),
        (big.pipe(compression=abi.PERF_RECORD_COMPRESSED2), 777),
    ):
        assert lives_of(loaded(tmp_path, data, chunk)) == expected


REAL = [
    "shop-cpu-wide",
    "pid-namespace",
    "shop-own-tracepoints",
    "shop-pipe-zstd",
    "lost",
    "killed-6.12",
    "overwrite",
]


@pytest.mark.parametrize(
    "path", [SHOP, *(DATA / f"{name}.data" for name in REAL)], ids=lambda path: path.stem
)
def test_real_recordings_chunk_alike_and_states_fill_each_span(path, monkeypatch):
    use_small_batches(monkeypatch, 300)
    chunked = load(str(path), LoadOptions(chunk_bytes=9973))
    monkeypatch.undo()
    whole = load(str(path), LoadOptions())
    assert rows_of(chunked) == rows_of(whole)
    assert lives_of(chunked) == lives_of(whole) != []
    for _, spans in lives_of(whole):
        assert sum(end - start for _, start, end in spans) == spans[-1][2] - spans[0][1]


@pytest.mark.parametrize("seed", range(8))
def test_two_ranges_add_up_to_the_whole(tmp_path, seed):
    events = simulate(seed)
    snapshot, cut = loaded(tmp_path, write(events).file()), events[50 + 30 * seed].time + 350

    def sums(selection):
        table = LatencyTable(snapshot, selection)
        counts = [table.switches, table.preempts, table.delays, table.delay_total, table.migrations]
        return np.array([*table.states.sum(axis=0), *(column.sum() for column in counts)])

    assert list(sums(Selection(end=cut)) + sums(Selection(start=cut))) == list(sums(Selection()))
    trimmed = load(str(tmp_path / "perf.data"), LoadOptions(time_range=(cut, cut + 50_000_000)))
    middle = Selection(start=cut, end=cut + 50_000_000)
    assert rows_of(trimmed, middle) == rows_of(snapshot, middle)


def test_a_rows_own_p99_equals_the_tables(tmp_path):
    snapshot = loaded(tmp_path, write(simulate(1, steps=6000, threads=2)).file(), 1 << 14)
    for grouping in ("thread", "name"):
        table = LatencyTable(snapshot, Selection(), grouping)
        assert table.delays.max() > 100
        assert [table.p99_of(row) for row in range(len(table))] == table.p50_and_p99[1].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_a_lane_counts_every_switch_and_shows_the_worst_wait(tmp_path, seed):
    snapshot = loaded(tmp_path, write(simulate(seed, steps=1500, threads=3)).file(), 1 << 14)
    table, edges = (
        LatencyTable(snapshot, Selection()),
        np.linspace(snapshot.start, snapshot.end + 1, 9).astype(np.int64),
    )
    for row in np.flatnonzero(table.worst > np.maximum(table.open_wait, 0)):
        lane = track_of(snapshot, int(table.thread[row])).lane(edges)
        assert (lane.yields.sum(), lane.preempts.sum()) == (table.yields[row], table.preempts[row])
        assert lane.worst[1] - lane.worst[0] == table.worst[row]
        assert lane.times.sum(axis=0).tolist() == table.states[row].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_cpus_cells_add_up_to_the_threads_states_however_time_is_cut(tmp_path, seed):
    snapshot = loaded(tmp_path, write(simulate(seed, steps=600)).file(), 1 << 12)
    edges = np.linspace(snapshot.start, snapshot.end + 1, 24).astype(np.int64)
    fine, whole = cpu_load(snapshot, edges), cpu_load(snapshot, edges[[0, -1]])
    middle, states = cpu_load(snapshot, edges[7:12]), LatencyTable(snapshot, Selection()).states
    for name in ("busy", "idle", "unused", "preempted", "woken", "switches", "arrivals"):
        assert getattr(fine, name).sum(axis=1).tolist() == getattr(whole, name)[:, 0].tolist()
        assert getattr(fine, name)[:, 7:11].tolist() == getattr(middle, name).tolist()
    assert snapshot.sealed > 3 and (fine.unused <= fine.idle).all()
    assert whole.busy.sum() == states[:, State.RUNNING].sum()
    assert whole.preempted.sum() == states[:, State.PREEMPTED].sum()
    assert whole.woken.sum() == states[:, State.WOKEN].sum()
    for cpu, column in np.ndindex(fine.thread.shape):
        time = int(edges[column] + edges[column + 1]) // 2
        assert fine.thread[cpu, column] == holder_at(snapshot, cpu, time)


def test_what_rows_work_out_together_equals_what_each_does_alone(tmp_path):
    data = write(simulate(1, steps=4000, threads=4)).file()
    together, alone = (loaded(tmp_path, data, 1 << 14) for _ in range(2))
    for selection in (Selection(), Selection(start=alone.start + (alone.end - alone.start) // 4)):
        table = LatencyTable(together, selection)
        table.prepare_p99(rows := list(range(len(table))))
        assert len(table._p99_of) > 1
        expected = LatencyTable(alone, selection).p50_and_p99[1].tolist()
        assert list(map(table.p99_of, rows)) == expected
    threads, edges = table.thread.tolist(), np.linspace(alone.start, alone.end, 200).astype(int)
    prepare_short_tracks(together, threads)
    assert len(together.large_memos.values) == len(threads) and together.sealed > 3
    for thread in threads:
        np.testing.assert_equal(
            *(tuple(track_of(s, thread).lane(edges)) for s in (together, alone))
        )


def test_a_long_track_is_summed_alike_in_blocks_of_any_size(tmp_path, monkeypatch):
    data = write(simulate(2, steps=9000, threads=2)).file()
    whole, in_parts = (loaded(tmp_path, data, 1 << 14) for _ in range(2))
    edges = np.linspace(whole.start, whole.end, 200).astype(int)
    busiest = int((table := LatencyTable(whole, Selection())).thread[table.switches.argmax()])
    expected = track_of(whole, busiest).lane(edges)
    monkeypatch.setattr(timeline, "_LONG_BLOCK", 7)
    monkeypatch.setattr(timeline, "_LONG_TRACK", 100)
    np.testing.assert_equal(tuple(track_of(in_parts, busiest).lane(edges)), tuple(expected))
    assert expected.yields.sum() > 100


def test_the_longest_delays_of_many_segments_are_found(tmp_path):
    events = simulate(5, steps=4000)
    snapshot = loaded(tmp_path, write(events).file(), 1 << 14)
    lengths = sorted((end - start for _, start, end in true_delays(events)), reverse=True)
    assert snapshot.sealed > 3
    assert [each.length for each in stalls(snapshot, Selection(), ["delay"], 10)] == lengths[:10]


def true_delays(events):
    return {(life.tid, *delay) for life in reference(events) for delay in life.delays}


def shown_delays(snapshot):
    return {
        (snapshot.threads[thread].tid, each.start, each.end)
        for thread in range(1, len(snapshot.threads))
        for segment, rows in pieces(snapshot, thread, 0, MAX_TIME)
        for each in intervals_in(segment, thread, rows)
        if each.is_runnable and not each.is_open
    }


@pytest.mark.parametrize("seed", range(30))
def test_lost_events_invent_no_delay(tmp_path, seed):
    events = simulate(seed)
    start, end = events[100 + seed].time, events[160 + 2 * seed].time
    snapshot = loaded(tmp_path, write(events, [(seed % 3, start, end)]).file())
    shown = shown_delays(snapshot)
    assert shown <= true_delays(events)
    assert len(shown) > len(true_delays(events)) // 3
    unknown = [
        (a, b) for _, spans in lives_of(snapshot) for state, a, b in spans if state == "unknown"
    ]
    assert any(a < end and b > start for a, b in unknown)


@pytest.mark.parametrize("seed", range(15))
def test_some_cpus_invent_no_delay(tmp_path, seed):
    events = simulate(seed, threads=4)
    shown = shown_delays(loaded(tmp_path, write(events, cpus=3, recorded_cpus=[0, 1]).file()))
    assert shown and shown <= true_delays(events)


@settings(deadline=None, derandomize=True, max_examples=40, database=None)
@given(st.lists(st.lists(st.integers(0, 40) | st.integers(0, 2**64 - 1), max_size=80), max_size=5))
def test_interning_gives_each_key_one_number(batches):
    keys = [key for batch in batches for key in batch]
    known = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    groups, firsts = group_rows(np.array(keys, np.uint64))
    assert groups.tolist() == [known[key] for key in keys]
    assert firsts.tolist() == [keys.index(key) for key in known]


@pytest.mark.parametrize("seed", range(6))
def test_a_brief_time_has_the_holders_that_its_whole_segment_shows(tmp_path, monkeypatch, seed):
    use_small_batches(monkeypatch, 400)
    events = simulate(seed, steps=1500)
    snapshot = loaded(tmp_path, write(events, [(1, events[600].time, events[680].time)]).file())
    rng = np.random.default_rng(seed)
    firsts = rng.integers(0, len(events) - 30, 40).tolist()
    ranges = [(events[n].time + n % 2, events[n + 1 + n % 29].time + n % 3) for n in firsts]

    def holders(share):
        monkeypatch.setattr(occupancy, "_SHARE_WORTH_KEEPING", share)
        found = (occupancy.time_held(snapshot, *each).columns().values() for each in ranges)
        return [sorted(zip(*(own.tolist() for own in each), strict=True)) for each in found]

    assert holders(1) == holders(1 << 20) != [[]] * len(ranges)


@pytest.mark.parametrize("seed", range(4))
def test_a_usual_sleep_is_the_longest_of_nine_in_ten(tmp_path, seed):
    snapshot = loaded(tmp_path, write(simulate(seed, steps=1500)).file())
    listed = np.ones(snapshot.tasks.count, bool)
    usual = _usual_sleeps(snapshot, Selection(threads=(1,)), listed).tolist()
    for thread, found in enumerate(usual):
        life = (intervals_in(s, thread, s.rows_of(thread)) for s in snapshot.segments[:-1])
        sleeps = sorted(i.length for part in life for i in part if i.state == State.SLEEPING)
        assert found == (sleeps[-(-len(sleeps) * 9 // 10) - 1] if len(sleeps) >= 10 else 0)
    assert any(usual)


@pytest.mark.parametrize("seed", range(12))
def test_switch_records_in_no_sane_order_give_the_same_lives_in_any_batches(
    tmp_path, monkeypatch, seed
):
    """A tid of -1 stands for whoever has the CPU, so its interval needs room in that thread."""
    rng, writer = np.random.default_rng(seed), Writer(())
    writer.event()
    for step in range(1, 300):
        cpu, tid = int(rng.integers(2)), int(rng.choice([-1, -1, 0, 10, 11]))
        writer.switch_record(step * MS, cpu, tid, out=tid < 0 or rng.random() < 0.2, other=0)
        writer.round()
    in_small = lives_of(loaded(tmp_path, writer.file()))
    use_small_batches(monkeypatch, 10_000)
    assert lives_of(loaded(tmp_path, writer.file())) == in_small
    assert [tid for tid, _ in in_small] == [10, 11]
    assert all(a[2] == b[1] for _, own in in_small for a, b in pairwise(own))
