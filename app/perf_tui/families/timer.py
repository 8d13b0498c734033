"""When each high-resolution timer was due, and when the kernel came to it."""

from collections.abc import Iterator

from perf_parsers.model.wishes import Role
from perf_tui.families.rules import Events, Namer, Recorded, Rule
from perf_tui.index.series import Series

# The key is the timer, and the label a time on its own clock.
ARMING = Series("timer arming")  # its amount has the flags that tell an interrupt's doing
FIRING = Series("timer firing")

_START, _EXPIRE = "timer:hrtimer_start", "timer:hrtimer_expire_entry"

RECORDED = list(map(Recorded, (_START, _EXPIRE)))
NAMERS: dict[Series, Namer] = {}


def rules(events: Events) -> Iterator[Rule]:
    if _START in events and _EXPIRE in events:
        yield Rule(ARMING, _START, Role.POINT, "hrtimer", "softexpires", "common_flags")
        yield Rule(FIRING, _EXPIRE, Role.POINT, "hrtimer", "now")
