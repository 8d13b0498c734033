"""perf-tui. Its public surface is the command line; the modules in this package are private."""

__version__ = "0.1.0"
