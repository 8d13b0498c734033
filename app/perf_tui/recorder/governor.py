"""Turns the costly stacks off while the machine switches too often for them, and on again."""

import re
import resource
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_BURST_SWITCHES = 4000  # so many more than its rate allows do not cost a tier its place
_FIRST_CALM_SECONDS = 1.0


class Tier(NamedTuple):
    """An event, or the leader of a group, that perf can turn off while the rest goes on."""

    event: str
    most_switches: int  # a second, on the whole machine, but for our own
    bytes_per_switch: int  # with the tiers below it
    without: str  # what its absence means


COPIES = Tier(
    "stack-copies", 10_000, 2300, "waits have callers only in programs with frame pointers"
)
STACKS = Tier("wait-stacks", 20_000, 800, "waits and wake-ups have no stacks; running code has")
BARE_BYTES_PER_SWITCH = 250


@dataclass
class _Standing:
    tier: Tier
    is_on: bool = True
    excess: float = 0  # switches beyond its rate
    calm_seconds: float = 0
    # Doubles each time, so that a load that comes and goes does not make it flap.
    calm_needed: float = _FIRST_CALM_SECONDS / 2


class Governor:
    def __init__(self, tiers: Sequence[Tier]) -> None:
        self._standings = [_Standing(tier) for tier in tiers]
        self._last: tuple[float, int] | None = None
        self.notices: dict[Tier, str] = {}  # of the first time that each was turned off

    @property
    def is_copying(self) -> bool:
        return any(each.is_on and each.tier is COPIES for each in self._standings)

    def poll(self) -> Iterator[str]:
        """The commands for perf's control pipe that are due."""
        if self._standings and (switches := _switches_since_boot()) is not None:
            yield from self.commands(time.monotonic(), switches - _own_switches())

    def commands(self, now: float, switches: int) -> Iterator[str]:
        (then, before), self._last = self._last or (now, switches), (now, switches)
        seconds, count = now - then, max(switches - before, 0)
        for each in self._standings if seconds > 0 else ():
            tier = each.tier
            if each.is_on:
                each.excess = max(each.excess + count - tier.most_switches * seconds, 0)
                if each.excess > _BURST_SWITCHES:
                    each.is_on, each.excess, each.calm_seconds = False, 0, 0
                    each.calm_needed *= 2
                    self.notices.setdefault(tier, _notice(tier, count / seconds))
                    yield f"disable {tier.event}"
            else:
                # A busy moment sets the count back, but only a busy spell undoes it.
                each.calm_seconds = max(
                    each.calm_seconds + seconds - 2 * count / tier.most_switches, 0
                )
                if each.calm_seconds * 2 >= each.calm_needed:
                    each.is_on = True
                    yield f"enable {tier.event}"


def _notice(tier: Tier, rate: float) -> str:
    return (
        f"Stepped down at {round(rate, -3):,.0f} switches a second: "
        f"while there are over {tier.most_switches:,}, {tier.without}."
    )


def _own_switches() -> int:
    """The live screen's threads switch a lot, which must not cost the target its stacks."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return 2 * usage.ru_nvcsw  # out, and in again


def _switches_since_boot() -> int | None:
    with suppress(OSError):
        if found := re.search(rb"^ctxt (\d+)", Path("/proc/stat").read_bytes(), re.MULTILINE):
            return int(found[1])
    return None
