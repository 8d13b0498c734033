"""What recording costs a server, and what it sees beside a flood of switches.

Usage: python tests/bench/record_cost.py FOLDER [redis] [pipe] [flood] [ending]
It needs root, gcc, perf, redis-server and redis-benchmark. WAYS chooses among the ways to record,
by commas, and BASELINE names another perf-tui to compare with.
"""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from perf_tui.families import FAMILIES

ROUNDS, REQUESTS, TRIPS = int(os.environ.get("RUNS", 15)), 500_000, 200_000
OURS = str(Path(sys.executable).with_name("perf-tui"))
EVERY_WAY = {"bpf": [], "perf": ["--recorder=perf"], "--light": ["--light"], "-z": ["-z"]}
EVERY_WAY |= {name: ["--with", name] for name in FAMILIES}
WAYS = {
    name: [OURS, "record", *EVERY_WAY[name]] for name in os.environ.get("WAYS", "bpf").split(",")
}
WAYS |= {"baseline": [os.environ["BASELINE"], "record"]} if "BASELINE" in os.environ else {}
PIPE = ["taskset", "-c", str(max(os.sched_getaffinity(0))), "perf", "bench", "sched", "pipe", "-l"]
# Its two callers have frames of one size, so only a wait's own stack tells them apart.
NAPPER = """
#include <unistd.h>
#define FN __attribute__((noipa))
FN void in_library(int ms) { volatile char frames[8192]; frames[0] = usleep(1000 * ms); }
FN int long_nap(void) { in_library(20); return 0; }
FN int short_nap(void) { in_library(2); return 0; }
int main(void) { for (int i = 0; i < 200; i++) long_nap(), short_nap(); }
"""


def output_of(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@contextmanager
def background(*words):
    quiet = {"stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(words, **quiet) as process:
        try:
            time.sleep(1)
            yield process
        finally:
            os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def redis():
    """Yields the command that saturates it, less the number of requests."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with background("redis-server", "--port", port, "--bind", "127.0.0.1", "--save", ""):
        yield ["redis-benchmark", "-p", port, "-t", "get", "--csv", "-n"]


def recorded(way, path, *command):
    """What the command prints, the bytes written, and the events lost."""
    path.unlink(missing_ok=True)
    if way == "bare":
        return output_of(*command), 0, 0
    printed = output_of(*WAYS[way], "--no-tui", "-o", path, "--", *command)
    lost = json.loads(output_of(OURS, "info", path, "--json"))["lost_events"]
    return printed, path.stat().st_size, lost


def interleaved(path, command, figure):
    """By way: each round's figure, bytes and losses."""
    rounds = [
        {way: recorded(way, path, *command) for way in ("bare", *WAYS)} for _ in range(ROUNDS)
    ]
    runs = {way: list(zip(*(each[way] for each in rounds), strict=True)) for way in rounds[0]}
    return {way: (list(map(figure, printed)), *rest) for way, (printed, *rest) in runs.items()}


def spread(values, digits):
    low, median, high = statistics.quantiles(values, n=4)
    return f"{median:.{digits}f} (quartiles {low:.{digits}f} to {high:.{digits}f})"


def measure_redis(path):
    with redis() as load:
        runs = interleaved(path, [*load, str(REQUESTS)], lambda out: float(out.split('"')[19]))
    for way, (rates, sizes, losses) in runs.items():
        # Against the bare run of the same round, as the machine's speed drifts.
        kept = [100 * rate / bare for rate, bare in zip(rates, runs["bare"][0], strict=True)]
        print(
            f"redis  {way:9} {statistics.median(rates):7.0f} requests/s, keeps {spread(kept, 0)}%, "
            f"{statistics.median(sizes) / REQUESTS:.0f} bytes a request, {sum(losses)} lost"
        )


def measure_pipe(path):
    runs = interleaved(
        path, [*PIPE, str(TRIPS)], lambda out: float(out.split(" usecs")[0].split()[-1])
    )
    for way, (times, sizes, losses) in runs.items():
        added = [own - bare for own, bare in zip(times, runs["bare"][0], strict=True)]
        print(
            f"pipe   {way:9} {statistics.median(times):.2f} µs, adds {spread(added, 2)}, "
            f"{statistics.median(sizes) / TRIPS:.0f} bytes a round trip, {sum(losses)} lost"
        )


def measure_flood(path):
    program = path.with_name("napper")
    subprocess.run(["gcc", "-O2", "-xc", "-", "-o", program], input=NAPPER, text=True, check=True)
    query = """
        SELECT count(*) AS waits, count(*) FILTER (list_contains(stack, 'long_nap')) AS named,
          (SELECT count(*) * 1e9 / (max(time_ns) - min(time_ns)) FROM sched_switch) AS rate
        FROM waits WHERE comm = 'napper' AND state = 'sleeping' AND duration_ns >= 15e6"""
    for way in WAYS:
        with background(*PIPE, "1000000000"):
            lost = recorded(way, path, program)[2]
        (row,) = json.loads(output_of(OURS, "sql", query, path, "--json"))["rows"]
        print(
            f"flood  {way:9} {row['named']} of {row['waits']} waits of 20 ms have their caller, "
            f"beside {row['rate']:,.0f} switches a second, {lost} lost"
        )


def measure_ending(path):
    """The command prints the time as it ends, and the findings come last."""
    with redis() as load:
        work = f"timeout 60 {' '.join(load)} 1000000000 >/dev/null; date +%s.%N"
        for way in WAYS:
            path.unlink(missing_ok=True)
            ended = float(output_of(*WAYS[way], "--no-tui", "-o", path, "--", "sh", "-c", work))
            took, size = time.time() - ended, path.stat().st_size >> 20
            print(f"ending {way:9} {took:.1f} s until the findings and the pack, of {size} MiB")


def main(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    for name in names or ("redis", "pipe", "flood", "ending"):
        globals()[f"measure_{name}"](Path(folder, "cost.data"))


if __name__ == "__main__":
    main(*sys.argv[1:])
