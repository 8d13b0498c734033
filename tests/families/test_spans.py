"""How events pair into spans, on constructed recordings."""

import random
from collections import defaultdict

import pytest

from perf_tui.families import syscall
from scenes import DISK, RECEIVE, Scene, loopback
from support import result, run, use_small_batches
from writer import MS, Writer

CALLS = ("sys_enter", "sys_exit")
BLOCK = tuple(f"block_rq_{step}" for step in ("insert", "issue", "complete", "merge"))
PROBES = ("probe_work", "probe_work__return")
READ, WRITE, FUTEX = 0, 1, 202
SDA, FLUSHED = 8 << 20, 2**64 - 1


def enter(w, time, tid, number, cpu=0, descriptor=3):
    w.tracepoint("sys_enter", time, cpu, tid, number, descriptor, 0, 0, 0, 0, 0)


def leave(w, time, tid, number, cpu=0, value=0):
    w.tracepoint("sys_exit", time, cpu, tid, number, value)


@pytest.fixture
def spans(tmp_path):
    """Each name's count and total in milliseconds."""

    def of(writer, *arguments):
        rows = result("spans", writer.save(tmp_path / "perf.data"), *arguments)["spans"]
        return {row["name"]: (row["count"], row["total_ns"] / MS) for row in rows}

    return of


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("seed", range(6))
def test_calls_equal_a_plain_count_however_they_are_batched(tmp_path, monkeypatch, seed, order):
    rng, w = random.Random(seed), Writer(CALLS, order=order)
    use_small_batches(monkeypatch, rng.choice([3, 40, 10_000]))
    inside, lengths, errors = {}, defaultdict(list), defaultdict(int)
    for step in range(1, 600):
        time, tid, cpu = step * 30_000 + rng.randrange(9000), rng.randrange(5, 9), step // 50 % 4
        if tid in inside:
            (began, number), value = inside.pop(tid), rng.choice([0, 7, -11, -5000, 1 << 46])
            leave(w, time, tid, number, cpu, value)
            lengths[number].append(time - began)
            errors[number] += value == -11
        else:
            inside[tid] = time, rng.choice([READ, WRITE, FUTEX])
            enter(w, time, tid, inside[tid][1], cpu)
        if step % 50 == 0:
            w.round()
    rows = result("spans", w.save(tmp_path / "perf.data"))["spans"]
    assert [row["total_ns"] for row in rows] == sorted(map(sum, lengths.values()), reverse=True)
    for row in rows:
        number = {"read": READ, "write": WRITE, "futex": FUTEX}[row["name"]]
        own = sorted(lengths[number])
        ranks = (-(-len(own) * percent // 100) - 1 for percent in (50, 99, 100))
        assert [row["p50_ns"], row["p99_ns"], row["max_ns"]] == [own[rank] for rank in ranks]
        assert (row["kind"], row["count"], row["errors"]) == ("syscall", len(own), errors[number])


def test_an_event_without_its_other_end_gives_no_span(tmp_path, spans):
    w = Writer(CALLS)
    leave(w, 1 * MS, 5, READ)
    enter(w, 2 * MS, 5, READ)  # the next entry shows that it has ended unseen
    enter(w, 4 * MS, 5, WRITE)
    leave(w, 5 * MS, 5, WRITE)
    leave(w, 6 * MS, 5, READ)
    enter(w, 7 * MS, 5, FUTEX)
    leave(w, 8 * MS, 5, WRITE)
    leave(w, 9 * MS, 5, FUTEX)
    enter(w, 10 * MS, 5, READ)
    leave(w, 11 * MS, 6, READ)
    assert spans(w) == {"write": (1, 1)}
    assert "give no span" in run("spans", tmp_path / "perf.data").err


@pytest.mark.parametrize("with_switches", [False, True])
def test_no_span_crosses_a_loss(spans, with_switches):
    w = Writer(CALLS + ("sched_switch",) * with_switches)
    enter(w, 1 * MS, 5, WRITE, cpu=1)
    leave(w, 2 * MS, 5, WRITE, cpu=1)
    if with_switches:
        w.switch(3 * MS, 1, 5, "S", 0)
    enter(w, 4 * MS, 5, READ)  # it ends on CPU 1, where the next begins
    w.lost(50 * MS, 1, 2)
    leave(w, 60 * MS, 5, READ)
    enter(w, 61 * MS, 5, READ)
    leave(w, 64 * MS, 5, READ)
    assert spans(w) == {"write": (1, 1), "read": (1, 3)}


def test_thinned_events_are_not_paired(tmp_path, spans):
    w = Writer(CALLS, flags=(10,), period=99)
    enter(w, 1 * MS, 5, READ)
    leave(w, 90 * MS, 5, READ)
    assert spans(w) == {}
    assert "cannot be paired" in run("spans", tmp_path / "perf.data").err


def test_a_span_belongs_to_the_range_and_the_thread_in_which_it_ends(spans):
    w = Writer(CALLS)
    for start, tid in ((1, 5), (11, 5), (21, 6)):
        enter(w, 10**9 + start * MS, tid, READ)
        leave(w, 10**9 + (start + 4) * MS, tid, READ)
    assert spans(w, "--time", "1.013,1.023") == {"read": (1, 4)}
    assert spans(w, "--tid", 5) == {"read": (2, 8)}
    assert spans(w, "--kind", "block") == spans(w, "--name", "w*") == {}


@pytest.mark.parametrize(
    ("arch", "name"), [("x86_64", "uname"), ("aarch64", "read"), ("s390x", "syscall 63")]
)
def test_calls_are_named_by_the_recorded_architecture(spans, arch, name):
    w = Writer(CALLS)
    w.features[6] = w.text(arch)
    enter(w, MS, 5, 63)
    leave(w, 2 * MS, 5, 63)
    assert list(spans(w)) == [name]


def test_the_tables_of_calls_give_each_number_and_name_once():
    for arch, count in (("x86_64", 380), ("aarch64", 320)):
        calls = syscall.calls_of(arch)
        assert len({call.name for call in calls.values()}) == len(calls) >= count
    assert syscall.takes_descriptor("fsync") and not syscall.takes_descriptor("futex")


def test_a_call_that_is_recorded_in_two_ways_counts_once(spans):
    for names, expected in ((CALLS, 4), ((), 2)):
        w = Writer((*names, "sys_enter_futex", "sys_exit_futex"))
        w.tracepoint("sys_enter_futex", 2 * MS, 0, 5, 0x1000)
        w.tracepoint("sys_exit_futex", 4 * MS, 0, 5, 0)
        if names:
            enter(w, 1 * MS, 5, FUTEX)
            leave(w, 5 * MS, 5, FUTEX)
        assert spans(w) == {"futex": (1, expected)}


def test_block_requests_have_their_queue_and_their_device(tmp_path):
    w = Writer(BLOCK)
    for time, step, sector, device, size in [
        (1, "insert", 100, SDA, 8),
        (2, "insert", 108, SDA, 8),
        (3, "merge", 108, SDA, 8),
        (4, "issue", 100, SDA + 16, 8),
        (5, "issue", 100, SDA, 16),
        (6, "issue", 0, SDA, 0),
        (7, "complete", 100, SDA, 16),
        (8, "complete", 0, SDA, 0),  # an empty write, which a flush completes
        (9, "complete", FLUSHED, SDA, 0),
        (20, "issue", 108, SDA, 8),  # which has nothing to do with the one that was merged
        (21, "complete", 108, SDA, 8),
        (24, "complete", 100, SDA + 16, 8),
    ]:
        w.tracepoint(f"block_rq_{step}", time * MS, time % 2, 5 * (time < 6), sector, device, size)
    found = result("spans", w.save(tmp_path / "perf.data"))
    rows = [(r["name"], r["count"], r["total_ns"], r["queued_ns"]) for r in found["spans"]]
    assert rows == [("8:16", 1, 20 * MS, 0), ("8:0", 3, 10 * MS, 4 * MS)]
    assert not found["hints"]


def test_interrupts_pair_on_their_cpu_and_may_nest_in_a_softirq(spans):
    w = Writer(("softirq_entry", "softirq_exit", "irq_handler_entry", "irq_handler_exit"))
    w.tracepoint("softirq_entry", 1 * MS, 0, 0, 3)
    w.tracepoint("softirq_entry", 2 * MS, 1, 0, 3)
    w.tracepoint("irq_handler_entry", 3 * MS, 0, 0, 40, b"eth0-rx")
    w.tracepoint("irq_handler_exit", 4 * MS, 0, 0, 40, 1)
    w.tracepoint("softirq_exit", 5 * MS, 1, 0, 3)
    w.tracepoint("softirq_exit", 9 * MS, 0, 0, 3)
    assert spans(w) == {"NET_RX": (2, 11), "eth0-rx": (1, 1)}


def test_probes_nest_as_a_function_calls_itself(tmp_path, spans):
    w = Writer(PROBES)
    for time, place in enumerate([0, 0, 1, 0, 1, 1], 1):
        w.tracepoint(PROBES[place], time * MS, 0, 5, 0)
    assert spans(w) == {"probe_work": (3, 7)}
    assert result("spans", tmp_path / "perf.data")["spans"][0]["max_ns"] == 5 * MS


def test_own_spans_pair_by_thread_by_cpu_or_by_a_field(tmp_path):
    w = Writer(PROBES)
    for time, place, cpu, tid, job in [
        (1, 0, 0, 5, 70),
        (2, 0, 1, 6, 80),
        (4, 1, 0, 6, 70),
        (9, 1, 1, 5, 80),
    ]:
        w.tracepoint(PROBES[place], time * MS, cpu, tid, job)
    rules = {"thread": "", "cpu": ",cpu", "job": ",job"}
    words = [f"--span={name}=probe:probe_work,*return{key}" for name, key in rules.items()]
    words.append("--span=gap=probe_work,probe_work,common_type")
    rows = result("spans", w.save(tmp_path / "perf.data"), "--kind", "custom", *words)["spans"]
    longest = {row["name"]: (row["count"], row["max_ns"] / MS) for row in rows}
    assert longest == {"thread": (2, 8), "cpu": (2, 7), "job": (2, 7), "gap": (1, 1)}


def test_of_spans_with_one_key_a_thread_ends_its_own(spans):
    w = Writer(PROBES)
    for time, place, tid in [(1, 0, 5), (2, 0, 6), (3, 1, 5), (9, 1, 6)]:
        w.tracepoint(PROBES[place], time * MS, 0, tid, 70)
    rule = "--span=job=probe_work,probe_work__return,job"
    assert spans(w, "--kind", "custom", rule, "--tid", 5) == {"job": (1, 2)}


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("job=probe_work", "NAME=BEGIN,END"),
        ("job=probe_work,finish", "no tracepoint finish was recorded"),
        ("job=probe_work,probe_work__return,id", "has no field id, only: job"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(tmp_path, rule, complaint):
    outcome = run("spans", Writer(PROBES).save(tmp_path / "perf.data"), "--span", rule)
    assert outcome.status == 2 and complaint in outcome.err


def test_a_recording_without_spans_says_what_to_record(tmp_path):
    path = Writer().save(tmp_path / "perf.data")
    assert "--with syscalls" in run("spans", path).err
    assert "--with disk" in run("spans", path, "--kind", "block").err


def slow_request(folder):
    scene = Scene(folder, more=PROBES)
    client, server = scene.thread("client").runs(1), scene.thread("server")
    for request in range(20):
        client.hits("probe_work", request).runs(0.2)
        server.waits_until(client.now, f"{RECEIVE} serve", loopback(client))
        server.runs(*((300, "| | scan") if request == 12 else (2, "| | serve")))
        client.runs(0.1).waits_until(server.now, f"{RECEIVE} ask", loopback(server))
        client.runs(0.1).hits("probe_work__return", request).runs(0.1).waits(3, "", DISK)
        server.runs(0.1)
    return scene


def test_a_slow_span_is_explained_like_a_stall(tmp_path):
    (row,) = slow_request(tmp_path).result("spans", "--slowest", 2)["spans"]
    slowest, next_slowest = row["slowest"]
    assert slowest["verdict"].endswith("it waited for server, which was busy in scan.")
    assert round(slowest["duration_ns"] / MS) == 300 and next_slowest["duration_ns"] < 3 * MS
