"""The columns of each thread's sums."""

from perf_parsers.native import Constants
from perf_tui.index.states import Edge, State

NO_SWITCH = -2  # as a last CPU


class Sum(Constants):
    STATES = 0  # the time in each
    EDGES = STATES + State.COUNT  # the count of each
    DELAYS = EDGES + Edge.COUNT
    DELAY_TOTAL = DELAYS + 1
    ABSENCES = DELAYS + 2
    OPEN_WAIT = DELAYS + 3
    COUNT = DELAYS + 4
