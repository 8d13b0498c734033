"""The command line. Imports wait until a command needs them, so that --help is instant."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from perf_tui.cli.arguments import parse_arguments
from perf_tui.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def main(argv: list[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads is all it would do
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    _keep_freed_memory()
    # Imports and loading make many objects and no garbage, so early collections find nothing.
    gc.set_threshold(500_000)
    try:
        status = import_module(f"perf_tui.cli.commands.{arguments.command}").run(arguments)
        sys.stdout.flush()
        return int(status or 0)
    except UserError as error:
        from perf_tui.present.text import safe

        print(f"perf-tui: {safe(str(error))}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:  # such as a full disk under the output
        print(f"perf-tui: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def run_and_exit() -> NoReturn:
    status = main()
    sys.stderr.flush()
    with suppress(OSError):  # a command that failed may have printed something first
        sys.stdout.flush()
    os._exit(status)  # or Python would take the whole index apart, piece by piece


def _keep_freed_memory() -> None:
    """glibc would return each batch's scratch arrays to the kernel, only to fault them in again."""
    import ctypes

    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
    mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    mallopt(_M_TRIM_THRESHOLD, 64 << 20)
