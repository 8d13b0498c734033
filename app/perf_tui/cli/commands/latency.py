from argparse import Namespace

from perf_tui.cli.load import load_options, start_loading
from perf_tui.loading.options import Detail


def run(arguments: Namespace) -> None:
    finish_loading = start_loading(arguments.file, load_options(arguments, Detail.STATES))
    from perf_tui.cli.latency_table import print_latency  # while the other core decodes

    print_latency(arguments, finish_loading)
