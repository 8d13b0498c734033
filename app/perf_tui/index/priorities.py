"""A priority here is the kernel's less 100, so that real-time ones are negative."""

from perf_parsers.model.events import NO_PRIORITY

DEADLINE_PRIORITY = -101
NICE_0 = 20
DEADLINE, REAL_TIME, NORMAL = POLICIES = ("deadline", "real-time", "normal")


def policy_of(priority: int) -> str | None:
    """A priority does not tell SCHED_FIFO from SCHED_RR, or SCHED_OTHER from BATCH and IDLE."""
    if priority == NO_PRIORITY:
        return None
    return DEADLINE if priority <= DEADLINE_PRIORITY else REAL_TIME if priority < 0 else NORMAL


def priority_name(priority: int) -> str:
    """As in "real-time 80" or "nice 5"; empty if it is unknown."""
    if (policy := policy_of(priority)) in (None, DEADLINE):
        return policy or ""
    return f"{policy} {-1 - priority}" if policy == REAL_TIME else f"nice {priority - NICE_0}"
