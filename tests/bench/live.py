"""Measures live viewing, from outside, on a real terminal: python tests/bench/live.py [PART...]

An event has reached the screen when the new name that it gives a thread comes out of the terminal.
"""

import fcntl
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))
from writer import MS, Writer  # noqa: E402

RATE = 500_000
TICK_SECONDS = 0.02
PATIENCE_SECONDS = 15
TIME_OFFSET = 32  # in the writer's samples
NAMES = (f"mark{number:04}" for number in count())


class Viewer:
    def __init__(self, folder, *arguments):
        self._terminal, other = os.openpty()
        fcntl.ioctl(other, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        self._process = subprocess.Popen(
            [sys.executable, "-m", "perf_tui", *map(str, arguments)],
            stdin=other,
            stdout=other,
            stderr=other,
            cwd=folder,
            env={**os.environ, "TERM": "xterm-256color"},
            start_new_session=True,
        )
        os.close(other)
        self._awaited, self._delays, self._last = {}, {}, b""
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        with suppress(OSError):
            while output := os.read(self._terminal, 1 << 16):
                self._last = self._last[-300:] + output
                for text, since in list(self._awaited.items()):
                    if text.encode() in self._last:
                        self._delays.setdefault(text, time.monotonic() - since)

    def expect(self, text):
        self._awaited[text] = time.monotonic()
        return text

    def delay(self, text):
        """From `expect` until the text was drawn."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in self._delays:
            if time.monotonic() > deadline or self._process.poll() is not None:
                raise RuntimeError(f"{text} did not appear; the last output: {self._last[-300:]}")
            time.sleep(0.005)
        del self._awaited[text]
        return self._delays.pop(text)

    def core_share(self, work):
        def used():
            fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        before, began = used(), time.monotonic()
        work()
        return (used() - before) / (time.monotonic() - began)

    def megabytes(self):
        pages = int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        os.close(self._terminal)


class Machine:
    """Writes the switches and wake-ups of six threads on three CPUs, in real time."""

    def __init__(self, file, viewer):
        self._file, self._viewer, self._time, self.events = file, viewer, 1000 * MS, 0

    def run(self, rate, seconds):
        """Returns the names given meanwhile, one every 0.4 s."""
        writer, turns = Writer(), max(int(rate * TICK_SECONDS) // 24, 1) * 12
        for turn in range(turns):
            cpu = turn % 3
            leaving, entering = (100 + 2 * cpu + (turn // 3 + n) % 2 for n in (0, 1))
            writer.wake(0, cpu, leaving, entering)
            writer.switch(0, cpu, leaving, "S", entering)
        starts = np.cumsum([0, *map(len, writer.records[:-1])])
        writer.round()
        words = np.frombuffer(bytearray(b"".join(writer.records)), "<u8")
        step = int(TICK_SECONDS * 1e9)
        offsets = np.linspace(1000, step - 1, len(starts)).astype(np.uint64)
        began, names = time.monotonic(), []
        for tick in range(round(seconds / TICK_SECONDS)):
            words[(starts + TIME_OFFSET) // 8] = offsets + np.uint64(self._time)
            self._file.write(words)
            if tick % 20 == 19:
                names.append(self.mark())
            self._time += step
            self.events += len(starts)
            time.sleep(max(began + (tick + 1) * TICK_SECONDS - time.monotonic(), 0))
        self.achieved = (tick + 1) * len(starts) / (time.monotonic() - began)
        return names

    def mark(self):
        """Ten threads take the names in turn, so that a slow screen still shows each."""
        writer, name = Writer(), next(NAMES)
        tid = 200 + int(name[4:]) % 10
        writer.names[tid] = name
        writer.comm(tid, name, self._time)
        writer.switch(self._time + 1, 3, 0, "R", tid)
        writer.switch(self._time + 2, 3, tid, "S", 0)
        self._time += 3
        self._file.write(b"".join(writer.records))
        self._file.flush()
        return self._viewer.expect(name)


@contextmanager
def followed(folder, *options, is_pipe=False):
    path = folder / "followed.data"
    if is_pipe:
        os.mkfifo(path)
    with Viewer(folder, "-f", path, *options) as viewer, path.open("wb") as file:
        file.write(Writer().pipe() if is_pipe else Writer().file(finished=False))
        machine = Machine(file, viewer)
        viewer.delay(machine.run(1000, 0.4)[0])
        yield viewer, machine


def say(what, figure, target):
    print(f"{what:<52} {figure:<38} target: {target}", flush=True)


def spread(delays):
    return f"median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s"


def record(folder):
    os.mkfifo(folder / "names")
    workload = "while read -r name; do printf %s $name > /proc/self/comm; done < names"
    with (
        open(os.open(folder / "names", os.O_RDWR), "wb", buffering=0) as names,
        Viewer(folder, "record", "--", "sh", "-c", workload) as viewer,
    ):
        try:
            viewer.delay(viewer.expect("LIVE"))
        except RuntimeError as error:
            print(f"record: skipped, as nothing could be recorded. {error}")
            return
        delays = []
        for number in range(12):
            time.sleep(0.3 + 0.013 * number)  # out of step with every timer
            name = viewer.expect(next(NAMES))
            names.write(f"{name}\n".encode())
            delays.append(viewer.delay(name))
    say("record, quiet workload: event to screen", spread(delays), "0.5 s")


def follow(folder):
    with followed(folder) as (viewer, machine):
        delays = []
        for number in range(12):
            time.sleep(0.2 + 0.013 * number)
            delays.append(viewer.delay(machine.mark()))
        say("following, quiet: write to screen", spread(delays), "0.5 s")
        time.sleep(1)
        say("idle tail", f"{viewer.core_share(lambda: time.sleep(8)):.1%} of a core", "2%")


def history(folder):
    with followed(folder) as (viewer, machine):

        def trickle():
            share = viewer.core_share(lambda: list(map(viewer.delay, machine.run(1000, 3))))
            say(f"updates after {machine.events:,} events", f"{share:.0%} of a core", "no growth")

        for seconds in (1, 7):
            delays = list(map(viewer.delay, machine.run(RATE, seconds)))
            if seconds > 1:
                what = f"following {machine.achieved:,.0f} events a second: write to screen"
                say(what, spread(delays), "0.5 s")
            trickle()


def window(folder):
    with followed(folder, "--window", "1s", is_pipe=True) as (viewer, machine):
        sizes, rates = [], []
        for _ in range(6):
            names = machine.run(RATE, 2)
            sizes.append(viewer.megabytes())
            rates.append(machine.achieved)
        lag = viewer.delay(names[-1])
    say("a pipe", f"{statistics.mean(rates):,.0f} events a second, {lag:.2f} s behind", f"{RATE:,}")
    say("--window 1s: MiB after 2, 4 … 12 s", " ".join(f"{n:.0f}" for n in sizes), "flat")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (record, follow, history, window)}
    if set(sys.argv[1:]) - parts.keys():
        sys.exit(f"The parts are: {', '.join(parts)}")
    for wanted in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[wanted](Path(scratch))
