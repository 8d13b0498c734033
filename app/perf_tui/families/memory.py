"""The time that a thread spends on making memory free."""

from collections.abc import Iterator

from perf_tui.families.rules import Events, Namer, Recorded, Rule, pair
from perf_tui.index.series import Series

DIRECT_RECLAIM = Series("reclaim")
CGROUP_RECLAIM = Series("reclaim", name="cgroup")  # newer kernels label it with the cgroup
COMPACTION = Series("compaction")

_STEMS = {
    DIRECT_RECLAIM: "vmscan:mm_vmscan_direct_reclaim",
    CGROUP_RECLAIM: "vmscan:mm_vmscan_memcg_reclaim",
    COMPACTION: "compaction:mm_compaction",
}

RECORDED = [Recorded(f"{stem}_{side}") for stem in _STEMS.values() for side in ("begin", "end")]
NAMERS: dict[Series, Namer] = {
    DIRECT_RECLAIM: lambda *_: "direct reclaim",
    CGROUP_RECLAIM: lambda *_: "cgroup limit",
    COMPACTION: lambda *_: "compaction",
}


def rules(events: Events) -> Iterator[Rule]:
    for series, stem in _STEMS.items():
        yield from pair(events, series, f"{stem}_begin", f"{stem}_end", label="memcg_id")
