"""Requests to block devices: from the queue, by way of the driver, to their completion."""

from collections.abc import Iterator

from perf_parsers.model.wishes import Role
from perf_tui.families.rules import Events, Namer, Recorded, Rule
from perf_tui.index.series import Scope, Series

SECTOR_BYTES = 512
# A cache flush has no sectors. It is issued for sector 0, and completes for sector -1.
REQUEST = Series("block", Scope.MACHINE, empty_key=-1)

_ROLES = {
    "block:block_rq_insert": Role.BEGIN,
    "block:block_rq_issue": Role.SERVE,
    "block:block_rq_complete": Role.END,
    "block:block_rq_merge": Role.CANCEL,  # it has become a part of another
}
_MINOR_BITS = 20

RECORDED = list(map(Recorded, _ROLES))


def device_numbers(device: int) -> str:
    """As in lsblk's MAJ:MIN."""
    return f"{device >> _MINOR_BITS}:{device & (1 << _MINOR_BITS) - 1}"


NAMERS: dict[Series, Namer] = {REQUEST: lambda label, names: names.device(label)}


def rules(events: Events) -> Iterator[Rule]:
    if "block:block_rq_issue" in events and "block:block_rq_complete" in events:
        for name in filter(events.__contains__, _ROLES):
            yield Rule(REQUEST, name, _ROLES[name], "sector", "dev", "nr_sector")
