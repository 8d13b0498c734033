"""The cuts of branch and memory samples that the commands and the views show."""

from typing import Any, NamedTuple

from perf_parsers.model.capabilities import Capabilities
from perf_tui.analysis.hardware.tally import Tally
from perf_tui.present.sheet import Sheet
from perf_tui.present.text import plural
from perf_tui.present.units import DASH, percent

NO_BRANCHES = (
    "There are no branch stacks. Record them with: perf record -j any,save_type -- COMMAND"
)
NO_MEMORY = "No sample has a data source. Record them with: perf mem record -- COMMAND"
_NO_TYPES = "Branch types were not recorded. Record them with: perf record -j any,save_type"


class Cut(NamedTuple):
    key: str  # in JSON
    title: str
    labels: tuple[str, ...]
    hidden: tuple[str, ...] = ()  # labels that only JSON has


BRANCH_CUTS = (
    Cut("types", "By type", ("type",)),
    Cut("pairs", "Hottest branches", ("from", "to"), ("from_dso", "to_dso")),
    Cut("speculation", "By speculation", ("speculation",)),
    Cut("privilege", "By privilege", ("privilege",)),
    Cut("threads", "By thread", ("comm",)),
)
MEMORY_CUTS = (
    Cut("levels", "By level", ("level",), ("hops", "outcome")),
    Cut("functions", "By function", ("symbol", "dso")),
    Cut("threads", "By thread", ("comm", "tid")),
    Cut("operations", "By operation", ("operation",)),
    Cut("snoops", "By snoop", ("snoop",)),
    Cut("tlb", "By TLB", ("tlb",)),
)
_HEADINGS = {"comm": "Thread", "tid": "TID", "dso": "Binary", "symbol": "Function", "tlb": "TLB"}


def cut_rows(tally: Tally, cut: Cut, limit: int | None = None) -> list[dict[str, Any]]:
    rows = tally.by(cut.labels + cut.hidden, limit)
    for row in rows:
        name = "latency" if "latency" in row else "cycles"
        total, timed = row.pop(name), row.pop("timed")
        row[f"mean_{name}"] = round(total / timed, 2) if timed else None
        if "judged" in row and not row.pop("judged"):
            row["mispredicted"] = None
    return rows


def cut_columns(tally: Tally, cut: Cut) -> list[str]:
    """The keys of `cut_rows`."""
    mean = "latency" if "latency" in tally.sums else "cycles"
    sums = [name for name in tally.sums if name not in (mean, "timed", "judged")]
    return [*cut.labels, *cut.hidden, *sums, f"mean_{mean}"]


def cut_sheet(tally: Tally, cut: Cut, rows: list[dict[str, Any]]) -> Sheet:
    def mean(value: float | None) -> str:
        return DASH if value is None else f"{value:.1f}"

    count = next(iter(tally.sums))
    total, cells = max(tally.total(count), 1), []
    for row in rows:
        if count == "count":
            missed = DASH if row["mispredicted"] is None else str(row["mispredicted"])
            figures = [missed, mean(row["mean_cycles"])]
        else:
            remote = percent(100 * row["remote"] / row[count], 0)
            figures = [str(row["loads"]), str(row["stores"]), remote, mean(row["mean_latency"])]
        labels = [str(row[label]) for label in cut.labels]
        cells.append([percent(100 * row[count] / total), str(row[count]), *figures, *labels])
    headings = [">Branches", ">Mispredicted", ">Cycles"]
    if count != "count":
        headings = [">Samples", ">Loads", ">Stores", ">Remote", ">Latency"]
    names = [_HEADINGS.get(label, label.capitalize()) for label in cut.labels]
    return Sheet([">Share", *headings, *names], cells, cut.title)


def tally_summary(tally: Tally) -> str:
    if "count" in tally.sums:
        judged, missed = tally.total("judged"), tally.total("mispredicted")
        verdict = f"{missed:,} mispredicted ({percent(100 * missed / judged)})" if judged else ""
        return ", ".join(filter(None, [plural(tally.total("count"), "branch"), verdict]))
    count = tally.total("samples")
    remote = percent(100 * tally.total("remote") / count if count else None)
    kinds = f"{plural(tally.total('loads'), 'load')}, {plural(tally.total('stores'), 'store')}"
    return f"{plural(count, 'sample')}: {kinds}, {remote} remote"


def branch_hints(tally: Tally, can: Capabilities) -> list[str]:
    if not can.branches:
        return [NO_BRANCHES]
    return [_NO_TYPES] if tally.labels["type"].values == ["N/A"] else []
