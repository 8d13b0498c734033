from argparse import Namespace

from perf_tui.cli.load import start_loading_totals


def run(arguments: Namespace) -> None:
    finish_loading = start_loading_totals(arguments)
    from perf_tui.cli.latency_table import print_latency  # while the other core decodes

    print_latency(arguments, finish_loading)
