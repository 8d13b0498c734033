"""The columns of each thread's sums, and of those of its lane."""

from perf_tui.index.states import Edge, State

NO_SWITCH = -2  # as a last CPU


class Sum:
    STATES = 0  # the time in each
    EDGES = STATES + State.COUNT  # the count of each
    DELAYS = EDGES + Edge.COUNT
    DELAY_TOTAL = DELAYS + 1
    ABSENCES = DELAYS + 2
    OPEN_WAIT = DELAYS + 3
    COUNT = DELAYS + 4
    # These two follow the sums, and are rows of the segment, or -1.
    WORST_ROW = COUNT
    LAST_SWITCH_ROW = COUNT + 1
    WIDTH = COUNT + 2


class Figure:
    STATES = 0  # the time in each
    YIELDS = STATES + State.COUNT
    PREEMPTS = YIELDS + 1
    OTHER_OUTS = YIELDS + 2
    COUNT = YIELDS + 3
