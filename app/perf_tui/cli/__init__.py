"""The command line. Imports wait until a command needs them, so that --help is instant."""

import os
import signal
import sys
from importlib import import_module

from perf_tui.cli.arguments import parse_arguments
from perf_tui.errors import UserError


def main(argv: list[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads is all it would do
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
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
