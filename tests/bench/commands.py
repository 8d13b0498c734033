"""Times whole processes, ours beside perf's, interleaved.

Usage: python tests/bench/commands.py FOLDER [ROW ...]. It needs root, and 6 GB in FOLDER.
"""

import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from bench.inputs import recording
from support import SAMPLES

RUNS = int(os.environ.get("RUNS", 7))
OURS = str(Path(sys.executable).with_name("perf-tui"))
LATENCY, REPORT = f"{OURS} latency {{}}", f"{OURS} report {{}}"
DIAGNOSE, EXPLAIN = f"{OURS} diagnose {{}}", f"{OURS} explain {{}}"
PERF_LATENCY = "perf sched latency -i {}"
WITHOUT = f"{sys.executable} {Path(__file__).with_name('without.py')}"
SUMS = "SELECT comm, state, sum(duration_ns) FROM intervals GROUP BY ALL"
# Each row has our command and its input, and then what it is set against.
ROWS = {
    "pipe": [(LATENCY, "pipe"), (PERF_LATENCY, "pipe"), ("cat {}", "pipe")],
    "explain": [(EXPLAIN, "pipe"), (PERF_LATENCY, "pipe")],
    "messaging": [(LATENCY, "messaging"), (PERF_LATENCY, "messaging"), ("cat {}", "messaging")],
    "chains": [(LATENCY, "pipe-chains"), (PERF_LATENCY, "pipe-chains")],
    "forks": [(LATENCY, "forks"), (PERF_LATENCY, "forks")],
    "listing": [
        (f"{OURS} events {{}}", "pipe-short"),
        ("perf sched script -G -i {}", "pipe-short"),
    ],
    "print-rules": [(f"{OURS} events {{}}", "tracepoints"), ("perf script -i {}", "tracepoints")],
    "dwarf": [(REPORT, "dwarf-forks"), ("perf report --stdio --no-inline -i {}", "dwarf-forks")],
    "spans": [
        (f"{OURS} spans {{}}", "syscalls"),
        (LATENCY, "pipe"),
        (EXPLAIN, "pipe"),
        ("perf trace -s -o /dev/null -i {}", "syscalls"),
    ],
    "zstd": [(LATENCY, "pipe-zstd"), (PERF_LATENCY, "pipe-zstd")],
    "stdin": [(f"cat {{}} | {OURS} latency -", "pipe-stream"), (LATENCY, "pipe")],
    "stdin-file": [(f"cat {{}} | {OURS} latency -", "pipe"), (LATENCY, "pipe")],
    "wide": [(LATENCY, "wide-5000000-10000"), (LATENCY, "pipe")],
    "report": [(REPORT, "stacks"), ("perf report --stdio -i {}", "stacks")],
    "diagnose": [(EXPLAIN, "pipe"), (DIAGNOSE, "pipe")],
    "diagnose-wide": [(EXPLAIN, "wide-5000000-10000"), (DIAGNOSE, "wide-5000000-10000")],
    "diagnose-messaging": [(EXPLAIN, "messaging-long"), (DIAGNOSE, "messaging-long")],
    "diagnose-stacks": [(EXPLAIN, "pipe-stacks"), (DIAGNOSE, "pipe-stacks")],
    "sql": [(EXPLAIN, "pipe"), (f"{OURS} sql '{SUMS}' {{}}", "pipe")],
    "parquet": [(EXPLAIN, "pipe"), (f"{OURS} export {{0}} -o {{0}}.parquet", "pipe")],
    "perfetto": [(EXPLAIN, "pipe-short"), (f"{OURS} export --format perfetto {{}}", "pipe-short")],
    "cut": [
        (EXPLAIN, "pipe-short"),
        (f"rm -f {{0}}.cut*; {OURS} cut {{0}} -o {{0}}.cut", "pipe-short"),
    ],
    "diff": [(EXPLAIN, "pipe"), (f"{OURS} diff {{0}} {{0}}", "pipe")],
    "start": [(f"{OURS} --help", ""), (LATENCY.format(SAMPLES / "shop.data"), "")],
    "events": [(LATENCY, "wide-5000000-10000"), (LATENCY, "wide-500000-10000")],
    "threads": [(LATENCY, "wide-5000000-10000"), (LATENCY, "wide-5000000-1000")],
    "stacks": [(REPORT, "deep-1000000-200000"), (REPORT, "deep-1000000-20000")],
}
for row in ("pipe", "explain", "chains"):
    (ours, source), perfs, *_ = ROWS[row]
    ROWS[f"{row}-bounds"] = [
        perfs,
        *((ours.replace(OURS, f"{WITHOUT} {stage}"), source) for stage in ("index", "decoding")),
    ]


def start(command):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTHON")
    }
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, shell=True, stdout=quiet, stderr=quiet, env=environment)


def seconds_for(command):
    began = time.perf_counter()
    assert start(command).wait() == 0, command
    return time.perf_counter() - began


def peak_mib(command):
    """The sum of each process's own peak."""
    process, peaks = start(command), {}
    while process.poll() is None:
        family = [process.pid]
        for pid in family:
            with suppress(OSError, IndexError):  # it has just ended
                family += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                status = Path(f"/proc/{pid}/status").read_text()
                peaks[pid] = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
        time.sleep(0.001)
    return sum(peaks.values()) / 1024


def main(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    for name in names or ROWS:
        commands = [
            command.format(source and recording(Path(folder), source))
            for command, source in ROWS[name]
        ]
        memories = list(map(peak_mib, commands))  # this also warms the page cache
        rounds = [list(map(seconds_for, commands)) for _ in range(RUNS)]
        times = [statistics.median(own) for own in zip(*rounds, strict=True)]
        print(name)
        for command, seconds, memory in zip(commands, times, memories, strict=True):
            ratios = f"{seconds / times[0]:5.2f}x time {memory / memories[0]:5.2f}x memory"
            print(
                f"  {seconds:6.3f} s {memory:5.0f} MiB  {ratios} ",
                command.replace(OURS, "perf-tui"),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
