import sys

from perf_tui.cli import main

sys.exit(main())
