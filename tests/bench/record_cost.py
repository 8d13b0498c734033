"""What recording costs a saturated redis: its throughput, and the bytes written.

Usage: python tests/bench/record_cost.py FOLDER. It needs root, redis-server and redis-benchmark.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from perf_tui.families import FAMILIES

ROUNDS, REQUESTS = int(os.environ.get("RUNS", 21)), 200_000
OURS = str(Path(sys.executable).with_name("perf-tui"))
WAYS = {"bare": None, "default": [], "--light": ["--light"], "--call-graph fp": ["--call-graph=fp"]}
WAYS |= {f"--with {name}": ["--with", name] for name in FAMILIES}


def measure(folder, port, options):
    """Requests a second, MiB a second, and lost events."""
    load = ["redis-benchmark", "-p", str(port), "-t", "get", "-n", str(REQUESTS), "--csv"]
    path = folder / "redis.data"
    path.unlink(missing_ok=True)
    recorder = [] if options is None else [OURS, "record", "--no-tui", "-o", path, *options, "--"]
    printed = subprocess.run([*recorder, *load], capture_output=True, text=True, check=True).stdout
    rate = float(printed.splitlines()[1].split(",")[1].strip('"'))
    if options is None:
        return rate, 0, 0
    info = json.loads(subprocess.check_output([OURS, "info", path, "--json"]))
    return rate, path.stat().st_size / 2**20 * rate / REQUESTS, info["lost_events"]


def main(folder):
    Path(folder).mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(1)
            rounds = [
                {way: measure(Path(folder), port, options) for way, options in WAYS.items()}
                for _ in range(ROUNDS)
            ]
        finally:
            server.terminate()
    for way in WAYS:
        rates, sizes, losses = zip(*(each[way] for each in rounds), strict=True)
        # Against the bare run of the same round, as the machine's speed drifts.
        kept = [100 * each[way][0] / each["bare"][0] for each in rounds]
        low, median, high = statistics.quantiles(kept, n=4)
        print(
            f"{way:16} {statistics.median(rates):7.0f} requests/s  keeps {median:3.0f}% "
            f"(quartiles {low:.0f} to {high:.0f})  {statistics.median(sizes):5.1f} MiB/s  "
            f"{sum(losses)} lost"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
