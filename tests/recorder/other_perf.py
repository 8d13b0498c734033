"""Stands in for an older perf, in front of the real one. Usage: other_perf.py VERSION PERF ARG...

Each refuses the options that its manual does not list. 5.10 knows only `enable` and `disable` on
its control pipe, whatever follows those words, and answers nothing else.
"""

import os
import sys
import tempfile

_LATER = {
    "5.4": ("--buildid-mmap", "--all-cgroups", "--control", "--max-size"),
    "5.10": ("--buildid-mmap",),
    "mute": (),  # knows every option, and still answers no ping
}


def relay(commands, onward):
    os.closerange(0, 3)
    with open(commands) as lines, open(os.open(onward, os.O_RDWR), "w", 1) as perf:
        for line in lines:
            for known in ("enable", "disable"):
                if line.startswith(known):
                    print(known, file=perf)
    os.unlink(onward)
    os._exit(0)


def main(version, perf, *words):
    words = list(words)
    for place, word in enumerate(words[: words.index("--") if "--" in words else None]):
        if word.partition("=")[0] in _LATER[version]:
            print(f"  Error: unknown option `{word[2:]}'\n\n Usage: perf record", file=sys.stderr)
            sys.exit(129)
        if word.startswith("--control=fifo:"):
            commands, acks = word.partition(":")[2].split(",")
            onward = tempfile.mktemp(prefix="perf-tui-", dir=os.path.dirname(commands))
            os.mkfifo(onward)
            words[place] = f"--control=fifo:{onward},{acks}"
            if not (child := os.fork()):
                os._exit(0) if os.fork() else relay(commands, onward)
            os.waitpid(child, 0)
    os.execv(perf, [perf, *words])


main(*sys.argv[1:])
