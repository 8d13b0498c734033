"""Mutated and truncated copies of our own recordings, through every layer above the parser.

As a script: python tests/fuzzing.py COUNT [FIRST_SEED], under a cap on memory and time.
"""

import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from functools import cache
from pathlib import Path

from perf_parsers.perf import abi, format_finder
from perf_tui.analysis.diagnosis.findings import diagnose
from perf_tui.analysis.events.listing import EventList
from perf_tui.analysis.explain.explanation import explain
from perf_tui.analysis.explain.stalls import stalls
from perf_tui.analysis.hardware.branches import branches
from perf_tui.analysis.hardware.memory import memory_accesses
from perf_tui.analysis.profile.headline import headline, measure_of
from perf_tui.analysis.profile.histogram import Histogram
from perf_tui.analysis.profile.stacks import profile
from perf_tui.analysis.sched.activity import activity
from perf_tui.analysis.sched.cpus import cpu_tracks
from perf_tui.analysis.sched.latency import LatencyTable
from perf_tui.analysis.selection import Selection
from perf_tui.cli.inputs import make_symbolizer
from perf_tui.errors import UserError
from perf_tui.loading.loader import load
from perf_tui.loading.options import Detail, LoadOptions
from perf_tui.present.finding import advice, finding_verdict
from perf_tui.present.info import info_sheets, info_values
from perf_tui.present.verdict import verdict
from schedules import simulate, write
from support import DATA, SAMPLES
from writer import KERNEL, MS, USER, Writer

_EXTREMES = [
    bytes(8),
    b"\xff" * 8,
    b"\xff\xff\xff\x7f",
    b"\xff" * 7 + b"\x7f",
    b"\x08\0",
    b"\x01",
    b"\x80",
]


@cache
def originals():
    events = simulate(1, steps=25)
    rich = Writer(
        ("sched_switch", "sched_waking", "sched_migrate_task", "softirq_entry"),
        stacks=True,
        cgroups=True,
        cpus=2,
    )
    rich.comm(5, "five")
    rich.cgroup(7, "/a", 5)
    rich.mmap(5, 0x1000, 0x1000, 0, "/nowhere")
    rich.fork(MS, 5, 6)
    for n in range(2, 8):
        rich.switch(
            n * MS, 0, 5 + n % 2, "RS"[n % 2], 6 - n % 2, chain=[KERNEL, 1 << 63, USER, 0x1100]
        )
        rich.wake(n * MS + 9, 1, 0, 6)
        rich.switch_record(n * MS + 20, 1, 5, out=n % 2, other=6)
    rich.migrate(8 * MS, 6, 0, 1)
    rich.lost(9 * MS, 0)
    rich.exit(9 * MS, 6)
    plain = write(events, cpus=3)
    made = [
        plain.file(),
        plain.pipe(),
        plain.file(finished=False),
        plain.file(compression=abi.PERF_RECORD_COMPRESSED2),
        write(events, order=">").file(),
        rich.file(),
        rich.pipe(),
    ]
    real = [SAMPLES / f"{name}.data" for name in ("rfc-offcpu", "branches", "memory")]
    real += [DATA / f"{name}.data" for name in ("per-thread", "made-bpf-offcpu-raw")]
    cut = [(DATA / f"{name}.data").read_bytes()[:9000] for name in ("group-read", "pid-namespace")]
    return made + [path.read_bytes() for path in real] + cut


def mutated(seed):
    rng = random.Random(seed)
    data = bytearray(rng.choice(originals()))
    for _ in range(rng.choice((1, 1, 2, 6))):
        at, dice = rng.randrange(len(data)), rng.random()
        if dice < 0.08:
            del data[at + 1 :]
        elif dice < 0.14:
            del data[at + 1 : at + rng.choice((2, 9, 57))]
        elif dice < 0.55:
            data[at] ^= 1 << rng.randrange(8)
        else:
            word = rng.choice([*_EXTREMES, rng.randbytes(8)])
            data[at - at % 4 : at - at % 4 + len(word)] = word
    return bytes(data)


def exercise(path, seed):
    """True if it was read, and False if it was refused in good order."""
    path.write_bytes(mutated(seed))
    depth, every = seed % 4, Selection()
    try:
        snapshot = load(str(path), LoadOptions(Detail.RECORDS if depth else Detail.STATES))
    except UserError as error:
        assert str(error)
        return False
    table, symbolizer = LatencyTable(snapshot, every), make_symbolizer("-")
    assert (table.states >= 0).all() and (table.p50_and_p99[1] <= table.worst).all()
    if depth == 1:
        title = headline(snapshot, every, measure_of(snapshot, None))
        list(Histogram(profile(snapshot, every, title, symbolizer)).rows())
        activity(snapshot, every, title.measure)
    elif depth == 2:
        for stall in stalls(snapshot, every, limit=2):
            verdict(snapshot, explain(snapshot, symbolizer, stall.absence))
        for finding in diagnose(snapshot, every, symbolizer, least=1000).findings[:3]:
            assert finding_verdict(snapshot, finding) and advice(snapshot, finding)
        cpu_tracks(snapshot, snapshot.start, snapshot.end)
        info_sheets(snapshot, info_values(snapshot, []))
    elif depth == 3:
        events = EventList(snapshot, every)
        list(events.page(events.samples(0, 40)).rows())
        branches(snapshot, every, symbolizer)
        memory_accesses(snapshot, every, symbolizer)
    return True


def main(count, first=0):
    def give_up(*_):
        raise RuntimeError("took over 10 s")

    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    signal.signal(signal.SIGALRM, give_up)
    warnings.simplefilter("error", RuntimeWarning)
    format_finder._TRACEFS = ()  # reading it would take most of the time
    faults = set()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            signal.alarm(10)
            try:
                exercise(Path(folder, "perf.data"), seed)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                if (place.filename, place.lineno) not in faults:
                    faults.add((place.filename, place.lineno))
                    print(f"seed {seed}:", *traceback.format_exception(error, limit=-2), flush=True)
    print(f"{count} inputs, {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
