"""Runs a command with a stage of its load left out. No tuning of that stage can beat this time.

Usage: python tests/bench/without.py index|decoding COMMAND FILE. What it prints means nothing.
"""

import sys

from perf_parsers.perf.reader import Reader
from perf_tui.cli import run_and_exit
from perf_tui.index.builder import IndexBuilder


def only_once(owner, name):
    """The first call gives the command something to show."""
    method = getattr(owner, name)

    def first(*arguments):
        setattr(owner, name, lambda *_: None)
        method(*arguments)

    setattr(owner, name, first)


if __name__ == "__main__":
    if sys.argv.pop(1) == "index":
        only_once(IndexBuilder, "add")
    else:
        only_once(Reader, "wrote")
        Reader.pull = lambda *_: False
    run_and_exit()
