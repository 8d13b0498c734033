"""Times the first screen, keys, and explanations, in the real program on a pseudo-terminal.

Usage: python tests/bench/screen.py FOLDER [RECORDING ...]
"""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

from bench.inputs import recording
from perf_tui.analysis.explain.explanation import explain
from perf_tui.analysis.explain.stalls import stalls
from perf_tui.analysis.sched.history import History
from perf_tui.analysis.selection import Selection
from perf_tui.api import make_symbolizer
from perf_tui.loading.loader import load
from perf_tui.loading.options import LoadOptions
from support import PERF_TUI

BACK = "\x1b[27u"  # a bare Escape is held back, in case it starts a sequence
KEYS = {
    "move": [*"jjjjjjjjjjkkkkkkkkkk"],
    "sort": [*"sssssssssssssss"],
    "zoom": [*"++++++------"],
    "pan": [*"+++LLLHHH0"],
    "open": ["\r", BACK, "j"] * 4,
    "range": [*"vLvx++vLvxvHHvx0HHHlllvLLhhhvx"],
    "events": [*"5jjjLL", "\x1b[6~", "\x1b[F", "\x1b[H", "1"],
    "cpus": [*"4jjj+++LLgjjg0nn1"],
    "heat": [*"Mjjjlllnn+++LL0w1"],
    "explain": [*"ejjn+", BACK, "j", *"PbmllmP", BACK],
}
_REPEATS = 2
_FRAME_GAP_SECONDS = 0.004  # a frame is one write, and a pause this long ends it


class Terminal:
    def __init__(self, path):
        self.descriptor, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in ("PYTHONDONTWRITEBYTECODE", "COLUMNS", "LINES")
        }
        self.process = subprocess.Popen(
            [*PERF_TUI, path],
            stdin=inner,
            stdout=inner,
            stderr=inner,
            env=environment | {"TERM": "xterm-256color"},
        )
        os.close(inner)
        self.title = b""

    def frame(self, patience):
        """The next burst of output, and when it ended."""
        data, ended = b"", None
        while select.select([self.descriptor], [], [], _FRAME_GAP_SECONDS if data else patience)[0]:
            data, ended = data + os.read(self.descriptor, 1 << 20), time.perf_counter()
        if b"offcpu" in data:
            self.title = data
        return data, ended

    def press(self, key):
        """Milliseconds to the finished frame; None if the key changed nothing."""
        began = time.perf_counter()
        os.write(self.descriptor, key.encode())
        _, ended = self.frame(0.6)
        return ended and (ended - began) * 1000

    def rest(self, seconds):
        while self.frame(seconds)[0]:
            pass

    def close(self):
        os.write(self.descriptor, b"q")
        with suppress(OSError):  # it cannot end while its last frames are unread
            while os.read(self.descriptor, 1 << 20):
                pass
        self.process.wait()


def summary(times):
    times = [each for each in times if each]
    return "median {:4.0f}  p95 {:4.0f}  max {:4.0f} ms".format(
        *np.percentile(times, [50, 95, 100])
    )


def time_load(path):
    for _ in range(2):  # the first warms the page cache
        began = time.perf_counter()
        subprocess.run([*PERF_TUI, "explain", path], capture_output=True, check=True)
    print(f"  `explain`     {time.perf_counter() - began:.2f} s")
    began, terminal = time.perf_counter(), Terminal(path)
    while not terminal.title or b"loading" in terminal.title:
        _, shown = terminal.frame(5)
    print(f"  left alone    {shown - began:.2f} s")
    terminal.close()


def time_screen(path):
    began, terminal = time.perf_counter(), Terminal(path)
    while not terminal.title:
        _, shown = terminal.frame(5)
    print(f"  first screen  {shown - began:.2f} s")
    loading = []
    while b"loading" in terminal.title:
        loading.append(terminal.press("jk"[len(loading) % 2]))
    print(f"  loaded        {time.perf_counter() - began:.2f} s")
    if loading:
        print(f"  while loading {summary(loading)}")
    terminal.rest(1.5)
    every = []
    for name, keys in KEYS.items():
        times = []
        for key in keys * _REPEATS:
            times.append(terminal.press(key))
            terminal.rest(0.15)
        every += times
        print(f"  {name:<13} {summary(times)}", flush=True)
    print(f"  all keys      {summary(every)}")
    terminal.close()


def time_explanations(path):
    snapshot, symbolizer, times = load(str(path), LoadOptions()), make_symbolizer(str(path)), []
    for kinds in (["delay"], ["blocked", "sleep"]):
        for stall in stalls(snapshot, Selection(), kinds, 20):
            began = time.perf_counter()
            explain(snapshot, symbolizer, stall.absence)
            times.append((time.perf_counter() - began) * 1000)
    history = History(snapshot)  # and long sleeps, whose paths are the longest
    for thread in range(1, min(len(snapshot.threads), 400)):
        if absence := history.absence(thread, (snapshot.start + snapshot.end) // 2):
            began = time.perf_counter()
            explain(snapshot, symbolizer, absence)
            times.append((time.perf_counter() - began) * 1000)
    print(f"  explanation   {summary(times)}")


if __name__ == "__main__":
    for name in sys.argv[2:] or ("pipe", "wide-5000000-10000"):
        print(name)
        time_load(path := recording(Path(sys.argv[1]), name))
        time_screen(path)
        time_explanations(path)
