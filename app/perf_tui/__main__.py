from perf_tui.cli import run_and_exit

run_and_exit()
