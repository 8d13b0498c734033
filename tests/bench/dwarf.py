"""Records with `--call-graph dwarf`, and compares our frames and our speed with perf's.

Needs perf, g++ and leave to record. Exits with 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from code_support import perf_frames, user_frames  # noqa: E402

LEAST_AGREEMENT = 0.99
WORKLOAD = r"""
#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>
#include <unistd.h>
#include <vector>
#define APART __attribute__((noinline))
volatile double sink;
APART int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
APART void sorting() {
  std::vector<int> v(3000);
  for (int &x : v) x = rand();
  qsort(v.data(), v.size(), sizeof(int), compare);
  for (int &x : v) x = rand();
  std::sort(v.begin(), v.end());
}
APART void mapping() {
  std::map<std::string, double> m;
  char key[32];
  for (int i = 0; i < 1000; i++) snprintf(key, sizeof key, "%g", sin(i)), m[key] += i;
  sink = m.size();
}
APART int recurse(int n) { return n < 2 ? sink : recurse(n - 1) ^ (recurse(n - 2) * 3); }
APART void calls() { for (int i = 0; i < 500; i++) sink = getppid(); }
APART void handler(int) { for (int i = 0; i < 30000; i++) sink = sink + i; }
int main(int, char **argv) {
  signal(SIGUSR1, handler);
  while (clock() < atof(argv[1]) * CLOCKS_PER_SEC)
    sorting(), mapping(), sink = recurse(22), calls(), raise(SIGUSR1);
}
"""


def best_time(command, runs=3):
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - began)
    return min(times)


def measure(folder, seconds):
    os.environ["PERF_BUILDID_DIR"] = str(folder / "cache")
    program, path = folder / "workload", folder / "perf.data"
    compiler = ["g++", "-O2", "-g", "-fomit-frame-pointer", "-xc++", "-", "-o", program]
    subprocess.run(compiler, input=WORKLOAD, text=True, check=True)
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "4000", "-m", "16M", "-o", path]
    subprocess.run([*record, "--call-graph", "dwarf", program, str(seconds)], check=True)

    theirs = list(perf_frames(path))
    ours = [[frame.offset for frame in stack if frame.is_code] for stack in user_frames(path)]
    pairs = list(zip(ours, theirs, strict=True))
    kinds = Counter(
        "same" if a == b else "ours go further" if a[: len(b)] == b else "other" for a, b in pairs
    )
    agreement = kinds["same"] / len(pairs)
    print(f"{len(pairs):,} samples, {path.stat().st_size / 1e6:.0f} MB")
    print(f"same user frames as perf script: {agreement:.2%} {dict(kinds)}")

    own = best_time([sys.executable, "-m", "perf_tui", "report", path])
    perf = best_time(["perf", "report", "--stdio", "-i", path], runs=2)
    bare = best_time(["perf", "report", "--stdio", "--no-inline", "-i", path], runs=2)
    print(f"perf-tui report {own:.2f} s, perf report --stdio {perf:.2f} s", end=" ")
    print(f"({bare:.2f} s with --no-inline)")
    return agreement >= LEAST_AGREEMENT and own <= perf


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="CPU time to record")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Path(scratch), parser.parse_args().seconds) else 1)
