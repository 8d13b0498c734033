"""The vocabulary of a thread's life. The numbers only tell one from another."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perf_parsers.columns import Column

IDLE = 0  # the thread number of every CPU's idle task


def is_any(codes: "Column", wanted: list[int]) -> "Column":
    """For a few values this is many times as fast as `np.isin`."""
    found: Column = codes == wanted[0] if wanted else codes != codes
    for code in wanted[1:]:
        found |= codes == code
    return found


def by_number(words: dict[int, str]) -> tuple[str, ...]:
    return tuple(words[number] for number in range(len(words)))


class State:
    RUNNING = 0
    PREEMPTED = 1
    WOKEN = 2
    SLEEPING = 3
    BLOCKED = 4
    UNKNOWN = 5
    COUNT = 6
    NAMES = by_number(
        {RUNNING: "running", PREEMPTED: "preempted", WOKEN: "woken"}
        | {SLEEPING: "sleeping", BLOCKED: "blocked", UNKNOWN: "unknown"}
    )

    RUNNABLE = [PREEMPTED, WOKEN]  # waiting for a CPU
    ASLEEP = [SLEEPING, BLOCKED]
    OFF_CPU = [*RUNNABLE, *ASLEEP]
    KNOWN = [RUNNING, *OFF_CPU]

    @staticmethod
    def is_runnable(states: "Column") -> "Column":
        return is_any(states, State.RUNNABLE)

    @staticmethod
    def is_off_cpu(states: "Column") -> "Column":
        return ~is_any(states, [State.RUNNING, State.UNKNOWN])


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

    INS = [IN, MIGRATED_IN]
    YIELDS = [SLEEP, BLOCK]
    LIVING_OUTS = [PREEMPT, *YIELDS, OUT]
    OUTS = [*LIVING_OUTS, DEATH]
    SWITCHES = [*INS, *OUTS]

    @staticmethod
    def is_out(edges: "Column") -> "Column":
        return is_any(edges, Edge.OUTS)

    @staticmethod
    def is_yield(edges: "Column") -> "Column":
        return is_any(edges, Edge.YIELDS)


class Closer:
    """What ends a thread's open intervals."""

    SWITCH_IN = 0
    SWITCH_OUT = 1  # or its exit
    SILENCE = 2  # the recording's end, with nothing unseen before it
    BLINDNESS = 3  # the same, but the thread may have switched unseen
