"""The vocabulary of a thread's life."""

from perf_parsers.columns import Column

IDLE = 0  # the thread number of every CPU's idle task


class State:
    RUNNING = 0
    PREEMPTED = 1
    WOKEN = 2
    SLEEPING = 3
    BLOCKED = 4
    UNKNOWN = 5
    NAMES = ("running", "preempted", "woken", "sleeping", "blocked", "unknown")
    COUNT = 6

    @staticmethod
    def is_runnable(states: Column) -> Column:
        """Waiting for a CPU."""
        return (states >= State.PREEMPTED) & (states <= State.WOKEN)

    @staticmethod
    def is_off_cpu(states: Column) -> Column:
        return (states >= State.PREEMPTED) & (states <= State.BLOCKED)


class Edge:
    """What began an interval."""

    IN = 0
    MIGRATED_IN = 1
    PREEMPT = 2
    SLEEP = 3
    BLOCK = 4
    OUT = 5  # of a kind that the recording does not tell
    DEATH = 6  # its interval is empty
    WAKE = 7
    NONE = 8  # no event: the recording began to cover the thread, or ceased to
    COUNT = 9

    @staticmethod
    def is_out(edges: Column) -> Column:
        return (edges >= Edge.PREEMPT) & (edges <= Edge.DEATH)

    @staticmethod
    def is_yield(edges: Column) -> Column:
        return (edges >= Edge.SLEEP) & (edges <= Edge.BLOCK)
