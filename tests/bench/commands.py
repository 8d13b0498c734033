"""Times whole processes, ours beside perf's, interleaved.

Usage: python tests/bench/commands.py FOLDER [ROW ...]. It needs root, and 3 GB in FOLDER.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from bench.inputs import recording
from support import SAMPLES

RUNS = int(os.environ.get("RUNS", 7))
OURS = str(Path(sys.executable).with_name("perf-tui"))
LATENCY, REPORT = f"{OURS} latency {{}}", f"{OURS} report {{}}"
PERF_LATENCY = "perf sched latency -i {}"
# Each row has our command and its input, and then what it is set against.
ROWS = {
    "pipe": [(LATENCY, "pipe"), (PERF_LATENCY, "pipe"), ("cat {}", "pipe")],
    "messaging": [(LATENCY, "messaging"), (PERF_LATENCY, "messaging")],
    "zstd": [(LATENCY, "pipe-zstd"), (PERF_LATENCY, "pipe-zstd")],
    "stdin": [(f"cat {{}} | {OURS} latency -", "pipe-stream"), (LATENCY, "pipe")],
    "wide": [(LATENCY, "wide-5000000-10000"), (LATENCY, "pipe")],
    "report": [(REPORT, "stacks"), ("perf report --stdio -i {}", "stacks")],
    "start": [(f"{OURS} --help", ""), (LATENCY.format(SAMPLES / "shop.data"), "")],
    "events": [(LATENCY, "wide-5000000-10000"), (LATENCY, "wide-500000-10000")],
    "threads": [(LATENCY, "wide-5000000-10000"), (LATENCY, "wide-5000000-1000")],
    "stacks": [(REPORT, "deep-1000000-200000"), (REPORT, "deep-1000000-20000")],
}


def measure(command):
    """Seconds, and peak MiB. GNU time's own process is small, unlike a fork of this one."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("PYTHON")
    }
    began = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", "sh", "-c", command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=environment,
        check=True,
    )
    return time.perf_counter() - began, int(done.stderr.split()[-1]) / 1024


def main(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    for name in names or ROWS:
        commands = [
            command.format(source and recording(Path(folder), source))
            for command, source in ROWS[name]
        ]
        rounds = [[measure(command) for command in commands] for _ in range(RUNS + 1)][1:]
        medians = [
            [statistics.median(values) for values in zip(*own, strict=True)]
            for own in zip(*rounds, strict=True)
        ]
        print(name)
        for command, (seconds, memory) in zip(commands, medians, strict=True):
            ratios = f"{seconds / medians[0][0]:5.2f}x time {memory / medians[0][1]:5.2f}x memory"
            print(
                f"  {seconds:6.3f} s {memory:5.0f} MiB  {ratios} ",
                command.replace(OURS, "perf-tui"),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
