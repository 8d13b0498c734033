"""The benchmark's recordings. Each is made once, and kept in the given folder."""

import shlex
import subprocess

import numpy as np

from perf_parsers.perf import abi
from writer import PLAIN, USER, Writer

PIPE = "taskset -c 0 perf bench sched pipe -l 1000000"
LOOP = "sh -c 'i=0; while [ $((i += 1)) -le {} ]; do {}; done'"
RECORDED = {
    "pipe": f"sched record -- {PIPE}",
    "pipe-zstd": f"sched record -z -- {PIPE}",
    "messaging": "sched record -- perf bench sched messaging -g 10 -l 6000",
    "messaging-long": "sched record -- perf bench sched messaging -g 10 -l 20000",
    "pipe-stacks": "record -a -g -m 64M -e sched:sched_switch -e sched:sched_waking "
    "-e cpu-clock -- taskset -c 0 perf bench sched pipe -l 1600000",
    "pipe-short": "sched record -- taskset -c 0 perf bench sched pipe -l 100000",
    # The events of `perf-tui record --call-graph fp`.
    "pipe-chains": "record -a -m 64M -k mono --no-bpf-event --buildid-mmap --all-cgroups "
    "-e sched:sched_switch/call-graph=fp/ -e sched:sched_waking/call-graph=fp/ "
    "-e sched:sched_wakeup_new -e sched:sched_migrate_task -e cpu-clock/freq=499,call-graph=fp/I "
    f"-- {PIPE}",
    "syscalls": "trace record -m 64M -- perf bench syscall basic -l 2500000",
    "forks": f"sched record -- {LOOP.format(20_000, '/bin/true')}",
    "tracepoints": "record -a -m 32M -e sched:*,kmem:*,irq:*,timer:*,block:*,ext4:*,filemap:* -- "
    + LOOP.format(12, "f=$(mktemp); ls -l /usr/bin >$f; sync $f; rm $f"),
    "dwarf-forks": "record -e cpu-clock -F 4000 -m 64M --call-graph dwarf -- "
    + LOOP.format(1500, "sort /etc/services >/dev/null"),
    # By size, as the kernel may drop most samples at this rate. One takes about 175 bytes.
    "stacks": "record -g -e cpu-clock -c 25000 -m 8M --realtime 1 --max-size 170M -- "
    "timeout 120 perf bench sched messaging -g 10 -l 1000000",
}
_CPUS, _ROUND = 256, 50_000


def recording(folder, name):
    path = folder / f"{name}.data"
    if path.exists():
        return path
    if name == "pipe-stream":
        with path.open("wb") as output:
            subprocess.run(
                f"perf sched record -q -o - -- {PIPE}".split(),
                stdout=output,
                stderr=subprocess.DEVNULL,
                check=True,
            )
    elif name in RECORDED:
        options, _, command = RECORDED[name].partition(" -- ")
        subprocess.run(
            ["perf", *options.split(), "-o", path, "--", *shlex.split(command)],
            capture_output=True,
        )
    else:
        kind, *numbers = name.split("-")
        path.write_bytes({"wide": wide, "deep": deep}[kind](*map(int, numbers)).file())
    return path


def _copies(writer, count, fields):
    """Takes the writer's last record as a pattern. `fields` has values by (offset, type)."""
    pattern = np.frombuffer(writer.records.pop(), np.uint8)
    records = np.tile(pattern, (count, 1))
    for (offset, dtype), values in fields.items():
        records[:, offset : offset + np.dtype(dtype).itemsize].view(dtype)[:, 0] = values
    return records


def wide(events, threads):
    """Each CPU takes turns among its own threads: one is woken, and the running one sleeps."""
    writer, rng = Writer(cpus=_CPUS), np.random.default_rng(1)
    for tid in range(1, threads + 1):
        writer.comm(tid, f"worker-{tid % 97}", pid=tid - (tid - 1) % 20)
    cpus = min(_CPUS, threads // 3)
    turns = _ROUND // 2 // cpus
    for first in range(0, events // 2 // cpus, turns):
        cpu, turn = (
            np.repeat(np.arange(cpus), turns),
            np.tile(np.arange(first, first + turns), cpus),
        )
        own = (threads - cpu + cpus - 1) // cpus
        leaving, entering = (1 + cpu + cpus * ((turn + step) % own) for step in (0, 1))
        time = 10**9 + turn * 400_000 + rng.integers(0, 100_000, len(turn))
        common = {
            (24, "i4"): leaving - (leaving - 1) % 20,
            (28, "i4"): leaving,
            (40, "u4"): cpu,
            (64, "i4"): leaving,
        }
        writer.wake(0, 0, 1, 2)
        wakes = _copies(
            writer, len(turn), common | {(32, "u8"): time, (84, "i4"): entering, (92, "i4"): cpu}
        )
        writer.switch(0, 0, 1, "S", 2)
        later = time + rng.integers(1000, 250_000, len(turn))
        switches = _copies(
            writer,
            len(turn),
            common | {(32, "u8"): later, (84, "i4"): leaving, (116, "i4"): entering},
        )
        writer.records.append(np.hstack([wakes, switches]).tobytes())
        writer.round()
    return writer


def deep(samples, stacks):
    """Samples of so many distinct stacks, each twelve frames deep."""
    writer, rng = Writer(()), np.random.default_rng(1)
    event = writer.event(fields=PLAIN | abi.PERF_SAMPLE_CALLCHAIN)
    writer.comm(5, "deep")
    writer.mmap(5, 0x1000, 0x100000, 0, "/nowhere/deep")
    frames = 0x1000 + 64 * rng.integers(0, 2000, (12, stacks))
    for first in range(0, samples, _ROUND):
        chosen = rng.integers(0, stacks, _ROUND)
        writer.sample(event, 0, 5, chain=[USER, *range(12)])
        fields = {
            (16, "u8"): frames[0, chosen],
            (32, "u8"): 10**9 + 1000 * np.arange(first, first + _ROUND),
        }
        fields |= {(72 + 8 * depth, "u8"): frames[depth, chosen] for depth in range(12)}
        writer.records.append(_copies(writer, _ROUND, fields).tobytes())
        writer.round()
    return writer
